//go:build !unix

package decisions

import "os"

func giveToOwnerOf(string, *os.File) error { return nil }
