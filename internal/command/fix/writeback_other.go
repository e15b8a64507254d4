//go:build !linux

package fix

import "os"

func startWriteback(*os.File) {}
