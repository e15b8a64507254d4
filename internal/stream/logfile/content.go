package logfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/klauspost/compress/gzip"
)

const gzipMagic = "\x1f\x8b"

// content is a file's bytes, unpacked if need be. It ends where the file ended
// when it was listed, so that a busy server cannot keep a reader going.
type content struct {
	io.Reader
	file   *os.File
	disk   *io.SectionReader
	packed bool
	torn   bool // its gzip stream ended early
}

func openContent(f File) (*content, error) {
	file, err := os.Open(f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; it was purged after it was listed, so run the command again", pathError(f.Path, err))
	} else if err != nil {
		return nil, pathError(f.Path, err)
	}
	c := &content{file: file, disk: io.NewSectionReader(file, 0, f.Size)}
	c.Reader = c.disk
	var start [len(gzipMagic)]byte
	if n, _ := c.disk.ReadAt(start[:], 0); string(start[:n]) == gzipMagic {
		c.packed = true
		c.Reader, err = gzip.NewReader(c.disk)
		if err != nil {
			c.close()
			return nil, &Error{Place{f.Path, 0}, fmt.Sprintf("it cannot be unpacked: %v", err)}
		}
	}
	return c, nil
}

// Read takes a gzip stream that ends early for a file that was cut short.
func (c *content) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		c.torn, err = true, io.EOF
	}
	return n, err
}

// consumed is how much has been read from the disk.
func (c *content) consumed() int64 {
	n, _ := c.disk.Seek(0, io.SeekCurrent) // which cannot fail
	return n
}

func (c *content) close() { _ = c.file.Close() }
