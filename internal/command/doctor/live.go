package doctor

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/wire"
)

// A CREATE that fails on a later partition leaves the earlier ones in the dictionary, each time that it is tried.
const (
	stillListed = "InnoDB's dictionary still lists the table or a partition, so moving files does not cure this, and they may hold data. "
	dropFirst   = "If the table is not needed, give it the .frm (and any .par) of a table made with the same statement in another database, and DROP it with sql_log_bin = 0. " +
		"Then run doctor again with --repair --quarantine DIR, BEFORE any START SLAVE, which would fail on the remaining files and list the table anew. " +
		"If doctor then finds no file in the way, START SLAVE."
)

// mayHoldData says why a table that cannot be read is not plainly absent, or gives "".
func (ex *examination) mayHoldData(ctx context.Context, l *leftovers, readErr error) string {
	unsure := fmt.Sprintf("reading it gives %v, which does not show that it is no table.", readErr)
	code := wire.Code(readErr)
	absent := code == mysql.ER_NO_SUCH_TABLE || code == errnoNotInEngine
	if !absent && code != mysql.ER_GET_ERRNO && code != mysql.ER_NOT_FORM_FILE && code != errnoBadPartitionFile {
		return unsure
	}
	if ex.replica.hidesDictionary() {
		switch t := ex.status.sql; {
		case !absent:
			return unsure
		case t.engineErrno() == errnoInDictionary, t.errno == mysql.ER_TABLE_EXISTS_ERROR && !l.listed:
			return stillListed + dropFirst
		}
		return ex.filledFile(l)
	}
	var err error
	l.entries, err = ex.replica.dictionary(ctx, l.dir+"/"+l.stem)
	if err != nil {
		return fmt.Sprintf("InnoDB's dictionary cannot be read (%v). That takes the PROCESS privilege.", err)
	} else if len(l.entries) > 0 {
		return stillListed + dropFirst
	}
	return ""
}

// dictionary gives the tables, partitions and data files that InnoDB has under a name such as shop/orders, with no folder or extension.
func (r *replica) dictionary(ctx context.Context, name string) ([]string, error) {
	names, err := r.Query(ctx, "SELECT NAME FROM information_schema.INNODB_SYS_TABLES")
	if wire.Code(err) == mysql.ER_UNKNOWN_TABLE {
		names, err = r.Query(ctx, "SELECT NAME FROM information_schema.INNODB_TABLES") // its name from MySQL 8.0 on
	}
	if err != nil {
		return nil, err
	} else if len(names.Rows) == 0 {
		return nil, errors.New("it looks empty")
	}
	// After a crash in RENAME TABLE, a file can serve a table of another name. Only MySQL 5.6 and 5.7 list the paths here.
	paths, err := r.Query(ctx, "SELECT PATH FROM information_schema.INNODB_SYS_DATAFILES")
	if err != nil && wire.Code(err) != mysql.ER_UNKNOWN_TABLE {
		return nil, err
	}
	var entries []string
	for _, entry := range slices.Concat(append(names.Rows, paths.Rows...)...) {
		if ofTable(strings.TrimPrefix(entry, "./")+".", name) {
			entries = append(entries, strings.TrimSuffix(filepath.Base(entry), ".ibd"))
		}
	}
	return entries, nil
}

// standing says what the dictionary knows of a file, if it lists any of the table's.
func (l *leftovers) standing(file string) string {
	stem, isData := strings.CutSuffix(file, ".ibd")
	switch {
	case len(l.entries) == 0 || !isData:
		return ""
	case slices.ContainsFunc(l.entries, func(entry string) bool { return strings.EqualFold(entry, stem) }): // #P# or #p#
		return ": in the dictionary"
	}
	return ": an orphan, which DROP will leave"
}

// strangers says which file no crash in an InnoDB CREATE TABLE can have left, or gives "".
func (l *leftovers) strangers() string {
	for _, f := range l.files {
		if !f.Mode().IsRegular() || !slices.Contains([]string{".ibd", ".frm", ".par"}, filepath.Ext(f.Name())) {
			return fmt.Sprintf("%s is not a plain .ibd, .frm or .par file, so this may be a damaged table with data.", f.Name())
		}
	}
	return ""
}

func (r *replica) hidesDictionary() bool { return r.version() < 50600 }

// filledFile says which .ibd may belong to a table that has only lost its .frm, or gives "".
func (ex *examination) filledFile(l *leftovers) string {
	for _, path := range ex.pathsOf(l) {
		if filepath.Ext(path) != ".ibd" {
			continue
		}
		f, err := os.Open(path)
		filled := false
		if err == nil {
			filled, err = holdsRows(f)
			_ = f.Close()
		}
		if err != nil {
			return fmt.Sprintf("they cannot be checked for rows (%v).", err)
		} else if filled {
			return fmt.Sprintf("%s holds rows, so it may belong to a table that has lost its .frm. If the rows are not needed, move it out of the data directory, and START SLAVE.", path)
		}
	}
	return ""
}

// holdsRows looks at page 3 of an .ibd from before MySQL 5.6, the root of the table's rows. All is big-endian.
//
//	page 0   54: flags (4), of which bits 1 to 4 give the size of compressed pages
//	page 3   24: type (2)   54: number of records (2)
func holdsRows(ibd io.ReaderAt) (bool, error) {
	const indexPage = 17855
	var head [58]byte
	_, err := ibd.ReadAt(head[:], 0)
	if err == nil {
		pageSize := int64(16 << 10)
		if shift := head[57] >> 1 & 15; shift != 0 {
			pageSize = 512 << shift
		}
		_, err = ibd.ReadAt(head[:], 3*pageSize)
	}
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return err == nil && binary.BigEndian.Uint16(head[24:]) == indexPage && binary.BigEndian.Uint16(head[54:]) > 0, err
}
