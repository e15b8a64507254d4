package logfile

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"binlogmend/internal/mysql/binlog"
)

// withoutCopies leaves out each file that is all, or the start, of another of its
// name: a backup beside the live file, X.gz or X.bak beside X.
func withoutCopies(files []File) (kept []File) {
	namesakes := map[string][]int{}
next:
	for _, f := range files {
		name := origin(f.Name)
		for _, i := range namesakes[name] {
			other := &kept[i]
			switch inOther, holdsOther := compareContents(f, *other); {
			case inOther && (other.Name == f.Name || other.Name == name):
				other.Copies = append(other.Copies, f.Path)
				continue next
			case holdsOther && (other.Name == f.Name || f.Name == name):
				f.Copies = append(slices.Clip(other.Copies), other.Path)
				*other = f
				continue next
			}
		}
		namesakes[name], kept = append(namesakes[name], len(kept)), append(kept, f)
	}
	return kept
}

// compareContents reports whether g starts with all of f, and f with all of g.
// The flag that a server clears when it closes a file does not count.
func compareContents(f, g File) (fInG, gInF bool) {
	const flags = binlog.FirstOffset + binlog.HeaderSize - 2
	var contents [2]*content
	var blocks [2][]byte
	for i, file := range []File{f, g} {
		c, err := openContent(file)
		if err != nil {
			return false, false
		}
		defer c.close()
		contents[i], blocks[i] = c, make([]byte, windowSize)
	}
	for first := true; ; first = false {
		for i, c := range contents {
			n, err := io.ReadFull(c, blocks[i])
			if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
				return false, false
			}
			blocks[i] = blocks[i][:n]
			if first && n > flags {
				blocks[i][flags] &^= byte(binlog.FlagInUse)
			}
		}
		fInG, gInF = bytes.HasPrefix(blocks[1], blocks[0]), bytes.HasPrefix(blocks[0], blocks[1])
		if !fInG || !gInF || len(blocks[0]) < windowSize {
			return fInG, gInF
		}
	}
}
