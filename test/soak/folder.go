package main

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// folder is a spill_dir or the place of an archive.
type folder struct {
	path string
	disk *os.File // the root of a small file system of its own; nil if this user may not make one
}

func newFolder(size string) (*folder, error) {
	if disk, path, err := smallDisk(size); err == nil {
		return &folder{path, disk}, nil
	}
	path, err := os.MkdirTemp("", "soak-folder-")
	return &folder{path: path}, err
}

// fill leaves no room for a large transaction. A folder on a shared disk cannot be filled, so it is moved away.
func (s *folder) fill() (empty func() error, err error) {
	if s.disk == nil {
		return func() error { return os.Rename(s.path+".away", s.path) }, os.Rename(s.path, s.path+".away")
	}
	return func() error { return os.Remove(s.ballast()) }, s.topUp()
}

func (s *folder) ballast() string { return filepath.Join(s.path, "ballast") }

// topUp takes the room that has come free since fill.
func (s *folder) topUp() error {
	if s.disk == nil {
		return nil
	}
	file, err := os.OpenFile(s.ballast(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	if errors.Is(err, syscall.ENOSPC) {
		err = nil
	}
	return errors.Join(err, file.Close())
}

// symptom is what a proxy logs when the folder is full.
func (s *folder) symptom() string {
	if s.disk == nil {
		return syscall.ENOENT.Error()
	}
	return syscall.ENOSPC.Error()
}

func (s *folder) Close() {
	if s.disk != nil {
		_ = s.disk.Close()
		return
	}
	_, _ = os.RemoveAll(s.path), os.RemoveAll(s.path+".away")
}
