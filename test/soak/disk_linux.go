package main

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const freezeSignal, thawSignal = unix.SIGSTOP, unix.SIGCONT

// smallDisk makes a tmpfs that is mounted nowhere, and so goes away with this process. It needs root.
func smallDisk(size string) (root *os.File, path string, err error) {
	fs, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, "", err
	}
	defer func() { _ = unix.Close(fs) }()
	if err := errors.Join(unix.FsconfigSetString(fs, "size", size), unix.FsconfigCreate(fs)); err != nil {
		return nil, "", err
	}
	fd, err := unix.Fsmount(fs, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return nil, "", err
	}
	return os.NewFile(uintptr(fd), "tmpfs"), fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd), nil
}
