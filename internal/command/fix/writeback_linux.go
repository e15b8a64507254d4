package fix

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteback lets the disk work while the repair does, so that the last Sync finds little to do.
func startWriteback(file *os.File) {
	_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE) // Sync reports what fails
}
