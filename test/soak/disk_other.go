//go:build !linux

package main

import (
	"errors"
	"os"
)

func smallDisk() (root *os.File, path string, err error) { return nil, "", errors.ErrUnsupported }
