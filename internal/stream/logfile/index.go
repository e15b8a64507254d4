package logfile

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxIndex = 64 << 20 // room for a million files

// expandIndex lists the files of an index. Its server, or the archive, may purge one meanwhile, and then changes the index too.
func expandIndex(path string) ([]File, error) {
	const attempts = 5
	text, err := readIndex(path)
	for attempt := 1; err == nil; attempt++ {
		files, missing := listedIn(path, text)
		if missing == nil {
			return files, nil
		}
		before := text
		text, err = readIndex(path)
		if text == before || attempt == attempts {
			return nil, missing
		}
	}
	return nil, err
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func readIndex(path string) (string, error) {
	index, err := os.Open(path)
	if err != nil {
		return "", pathError(path, err)
	}
	defer func() { _ = index.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(index, unicode.BOMOverride(transform.Nop)), maxIndex+1))
	if err != nil {
		return "", pathError(path, err)
	}
	if len(text) > maxIndex {
		return "", fmt.Errorf("%s is no index: it is larger than %s", path, humanize.IBytes(maxIndex))
	}
	return lineEnds.Replace(string(text)), nil
}

func listedIn(path, text string) (files []File, err error) {
	for i, line := range strings.Split(text, "\n") {
		entry := strings.TrimSpace(line)
		if entry == "" {
			continue
		}
		f, found := findListed(filepath.Dir(path), entry)
		if !found {
			return nil, fmt.Errorf("%s, line %d: cannot find %.200q; name the files or their folder instead", path, i+1, entry)
		}
		files = append(files, f)
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("the index %s lists no file", path)
	}
	return files, nil
}

// findListed looks beside the index first: a copied index still holds the paths of the live files, which may be those of Windows.
func findListed(dir, entry string) (File, bool) {
	for _, listed := range []string{entry, strings.ReplaceAll(entry, `\`, "/")} {
		beside := filepath.Join(dir, filepath.Base(listed))
		if !filepath.IsAbs(listed) {
			listed = filepath.Join(dir, listed)
		}
		for _, path := range []string{beside, beside + ".gz", listed, listed + ".gz"} {
			if f, err := stat(path); err == nil {
				return f, true
			}
		}
	}
	return File{}, false
}
