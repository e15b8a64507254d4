package doctor

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"binlogmend/internal/terminal"
)

// quarantine is a folder that takes files under their own names, and overwrites none.
type quarantine struct{ dir string }

// openQuarantine makes the folder. If a name is taken there, it goes on to a numbered folder inside.
func openQuarantine(dir, dataDir string, paths []string) (quarantine, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return quarantine{}, err
	}
	if within(dir, dataDir) {
		return quarantine{}, fmt.Errorf("--quarantine %s lies in the data directory, where the server would find the files again: name a folder outside it", dir)
	}
	q := quarantine{dir}
	for n := 2; slices.ContainsFunc(paths, q.holds); n++ {
		q.dir = filepath.Join(dir, strconv.Itoa(n))
	}
	if err := os.MkdirAll(q.dir, 0o700); err != nil {
		return quarantine{}, fmt.Errorf("--quarantine: %w", err)
	}
	return q, nil
}

// within reports whether a path, which need not exist, lies in a folder, also by way of links.
func within(path, dir string) bool {
	folder, _ := os.Stat(dir)
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			path = resolved
		}
		if info, err := os.Stat(path); err == nil && os.SameFile(info, folder) {
			return true
		}
	}
	return false
}

func (q quarantine) place(path string) string { return filepath.Join(q.dir, filepath.Base(path)) }

func (q quarantine) holds(path string) bool {
	_, err := os.Lstat(q.place(path))
	return err == nil
}

func (q quarantine) recordPath() string { return filepath.Join(q.dir, "put-back.txt") }

// record comes before any move, so that no interruption leaves a file unexplained.
func (q quarantine) record(what string, paths []string) error {
	var text strings.Builder
	fmt.Fprintf(&text, "# %s: orphan files of %s.\n", time.Now().Format(time.RFC3339), terminal.Escape(what))
	text.WriteString("# To put them back, stop the server and run these lines. They overwrite nothing, so a table\n" +
		"# that has been created under the name since then must be renamed or dropped first.\n")
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		path, err = filepath.Abs(path)
		if err != nil {
			return err
		}
		fmt.Fprintf(&text, "test ! -e %[2]s && mv %[1]s %[2]s", terminal.ShellWord(q.place(path)), terminal.ShellWord(path))
		if user, group, known := owner(info); known {
			fmt.Fprintf(&text, " && chown %d:%d %s", user, group, terminal.ShellWord(path))
		}
		text.WriteString("\n")
	}
	f, err := os.OpenFile(q.recordPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text.String())
	return errors.Join(err, f.Sync(), f.Close())
}

// take moves a file in. Its old name goes only once the new one is safely on disk.
func (q quarantine) take(path string) error {
	// Unlike a rename, a link replaces nothing. It fails across file systems.
	if err := os.Link(path, q.place(path)); err != nil {
		if err := copyFile(path, q.place(path)); err != nil {
			return fmt.Errorf("%s stays where it is: %w", path, err)
		}
	}
	dir, err := os.Open(q.dir)
	if err == nil {
		err = errors.Join(dir.Sync(), dir.Close())
	}
	if err != nil {
		return fmt.Errorf("%s stays where it is: %w", path, err)
	}
	return os.Remove(path)
}

// copyFile makes a checked copy with the same mode and time, or leaves nothing.
func copyFile(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	out, err := os.OpenFile(to, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = errors.Join(fill(out, in), out.Close()); err != nil {
		_ = os.Remove(to) // the unfinished copy
	}
	return err
}

func fill(out, in *os.File) error {
	info, err := in.Stat()
	if err != nil {
		return err
	}
	read, written := sha256.New(), sha256.New()
	if _, err := io.Copy(out, io.TeeReader(in, read)); err != nil {
		return err
	}
	if _, err := io.Copy(written, io.NewSectionReader(out, 0, info.Size())); err != nil {
		return err
	}
	if !bytes.Equal(read.Sum(nil), written.Sum(nil)) {
		return errors.New("its copy differs from it")
	}
	if user, group, known := owner(info); known {
		_ = out.Chown(user, group) // only root may; the record has the owner in any case
	}
	return errors.Join(out.Chmod(info.Mode()&fs.ModePerm), os.Chtimes(out.Name(), time.Time{}, info.ModTime()), out.Sync())
}
