package logfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"binlogmend/internal/mysql/binlog"
)

var (
	serverNumbered = regexp.MustCompile(`\.0\d{5}$`)
	sidecar        = regexp.MustCompile(`\.(md5|sha\d*)(sum)?$|\.(sig|idx|sql|txt)$`)
)

// stranger is an entry of a folder that does not read as a binlog.
type stranger struct {
	File
	name   string // of the binlog that it would be
	opaque bool   // its content could not be seen
	err    error  // why it cannot even be opened
}

// expandFolder goes by content, so that a whole data directory will do. What is named like
// a binlog that is not there is kept, so that its damage or its packing is reported.
func expandFolder(dir string) ([]File, error) {
	files, strangers, err := sortOut(dir)
	if err != nil {
		return nil, err
	}
	names, stems := map[string]bool{}, map[string]bool{}
	for _, f := range files {
		names[f.Name], stems[stemOf(origin(f.Name))] = true, true
	}
	for _, s := range strangers {
		likely := stems[stemOf(s.name)] || s.opaque && serverNumbered.MatchString(s.name) || errors.Is(s.err, fs.ErrPermission)
		if !likely || names[s.name] || numberOf(s.name) < 0 {
			continue
		}
		if s.err != nil {
			return nil, s.err
		}
		s.Name, s.Folder = s.name, dir
		names[s.name], files = true, append(files, s.File)
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("the folder %s holds no binlog and no relay log", dir)
	}
	return files, nil
}

func sortOut(dir string) (logs []File, strangers []stranger, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, nil, pathError(dir, err)
	}
	for _, entry := range entries {
		if entry.IsDir() {
			continue
		}
		var start []byte
		f, err := stat(filepath.Join(dir, entry.Name()))
		if err == nil {
			start, err = readStart(f, len(binlog.Magic))
		}
		name, opaque := strings.TrimSuffix(entry.Name(), ".gz"), err != nil || otherPackers[string(start)] != ""
		if f.Path != "" && !errors.Is(err, fs.ErrPermission) {
			err = nil // its own turn will report it
		}
		switch {
		case string(start) == binlog.Magic, string(start) == encryptedMagic:
			f.Folder = dir
			logs = append(logs, f)
		case !sidecar.MatchString(name):
			strangers = append(strangers, stranger{f, origin(name), opaque, err})
		}
	}
	return logs, strangers, nil
}
