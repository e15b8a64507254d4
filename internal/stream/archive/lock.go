package archive

import (
	"errors"
	"fmt"
	"os"
	"time"
)

// ErrInUse is a data_dir that another proxy has locked.
var ErrInUse = errors.New("another binlogmend serves from it: give each proxy a data_dir of its own")

// Lock keeps other proxies from a data_dir. It lies on the folder itself, so it needs no room and ends with the process.
type Lock struct {
	dataDir string
	folder  *os.File
}

// LockDataDir makes the folder if need be. It fails only with ErrInUse: a folder that cannot be had now is locked when it can.
func LockDataDir(dataDir string) (*Lock, error) {
	const tries, between = 20, 50 * time.Millisecond // for a proxy that has just been killed
	l := &Lock{dataDir: dataDir}
	err := l.hold()
	for try := 0; try < tries && errors.Is(err, ErrInUse); try++ {
		time.Sleep(between)
		err = l.hold()
	}
	if errors.Is(err, ErrInUse) {
		return nil, err
	}
	return l, nil
}

// hold takes the lock, unless it lies on the folder that has that name now.
func (l *Lock) hold() error {
	if err := os.MkdirAll(l.dataDir, 0o700); err != nil {
		return err
	}
	folder, err := os.Open(l.dataDir)
	if err != nil {
		return err
	}
	if l.folder != nil && sameFile(l.folder, folder) {
		return folder.Close()
	}
	if err := lockFile(folder); err != nil {
		_ = folder.Close()
		return fmt.Errorf("data_dir %s: %w", l.dataDir, err)
	}
	l.Release()
	l.folder = folder
	return nil
}

func sameFile(a, b *os.File) bool {
	first, err := a.Stat()
	second, failure := b.Stat()
	return err == nil && failure == nil && os.SameFile(first, second)
}

// Release is called after Run has returned.
func (l *Lock) Release() {
	if l.folder != nil {
		_ = l.folder.Close() // it was only locked
		l.folder = nil
	}
}
