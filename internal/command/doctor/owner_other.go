//go:build !unix

package doctor

import "io/fs"

func owner(fs.FileInfo) (user, group int, known bool) { return 0, 0, false }
