//go:build !unix

package archive

import (
	"errors"
	"os"
)

func lockFile(*os.File) error         { return errors.ErrUnsupported }
func freeSpace(string) (int64, error) { return 0, errors.ErrUnsupported }
