//go:build unix

package decisions

import (
	"os"
	"syscall"
)

// giveToOwnerOf keeps a command that root runs from making a file that the proxy's own user cannot open.
func giveToOwnerOf(dir string, file *os.File) error {
	info, err := os.Stat(dir)
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	if owner, ok := info.Sys().(*syscall.Stat_t); ok {
		return file.Chown(int(owner.Uid), int(owner.Gid))
	}
	return nil
}
