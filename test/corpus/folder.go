package corpus

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// Folder writes files to a new temporary folder, and returns its path.
func Folder(t testing.TB, files ...File) string {
	t.Helper()
	dir := t.TempDir()
	for _, f := range files {
		if err := os.WriteFile(filepath.Join(dir, f.Name), f.Data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// Series names the contents of files as a server does: STEM.000001 and on.
func Series(stem string, contents ...[]byte) (files []File) {
	for i, data := range contents {
		files = append(files, File{fmt.Sprintf("%s.%06d", stem, i+1), data})
	}
	return files
}
