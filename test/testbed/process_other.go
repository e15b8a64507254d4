//go:build !linux

package testbed

import (
	"os"
	"syscall"
)

func dieWithParent() *syscall.SysProcAttr { return nil }

func scratchDir() string { return os.TempDir() }
