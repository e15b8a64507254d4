//go:build !linux

package main

import (
	"errors"
	"os"
)

// The soak runs only on Linux.
var freezeSignal, thawSignal os.Signal

func smallDisk(string) (root *os.File, path string, err error) { return nil, "", errors.ErrUnsupported }
