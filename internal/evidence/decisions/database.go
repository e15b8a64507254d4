package decisions

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"binlogmend/internal/stop"
)

const (
	fileName      = "decisions.db"
	applicationID = 0x626d6463 // "bmdc"
	formatVersion = 1
)

// Grounds hold what many decisions have in common. The counts, of each kind and
// of all that were ever dropped, spare status a pass over the decisions.
const tables = `
CREATE TABLE grounds (
	id INTEGER PRIMARY KEY, tables TEXT NOT NULL, proof TEXT NOT NULL, series INTEGER NOT NULL,
	UNIQUE (series, tables, proof));
CREATE TABLE decisions (
	file TEXT NOT NULL, start INTEGER NOT NULL, hash BLOB NOT NULL,
	kind TEXT NOT NULL, grounds INTEGER NOT NULL, logged INTEGER NOT NULL, recorded INTEGER NOT NULL,
	certain_file TEXT NOT NULL, certain_offset INTEGER NOT NULL, choices BLOB NOT NULL,
	PRIMARY KEY (file, start, hash)) WITHOUT ROWID;
CREATE TABLE counts (name TEXT PRIMARY KEY, n INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO counts VALUES ('schema', 0), ('witness', 0), ('equivalent', 0), ('dropped', 0);
`

// ErrNoFolder is a write to a store that has no folder.
var ErrNoFolder = errors.New("decisions need a folder: set data_dir in the config, such as /var/lib/binlogmend")

// database is the file, and the connections to it.
type database struct {
	path string

	mu     sync.Mutex
	pool   *sql.DB
	opened fs.FileInfo // of the file that the pool has
}

// connect follows the name to another file, as after a restore from a backup.
func (f *database) connect() (*sql.DB, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	info, err := os.Stat(f.path)
	if f.pool != nil && (err != nil || !os.SameFile(info, f.opened)) {
		_ = f.pool.Close() // what it committed is on the disk
		f.pool = nil
	}
	if f.pool == nil && err == nil {
		f.opened = info
		f.pool, err = f.open("mode=rw&_txlock=immediate&_pragma=busy_timeout(1000)&_pragma=synchronous(full)" +
			"&_pragma=temp_store(memory)&_pragma=journal_size_limit(8388608)")
	}
	return f.pool, err
}

func (f *database) open(options string) (*sql.DB, error) {
	path, err := filepath.Abs(f.path)
	if err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: filepath.ToSlash(path), RawQuery: options}).String())
	if err == nil {
		db.SetMaxOpenConns(4) // each has a cache of 2 MB
		db.SetMaxIdleConns(4)
	}
	return db, err
}

func (f *database) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.pool != nil {
		_ = f.pool.Close() // what it committed is on the disk
		f.pool = nil
	}
}

// read calls look with one state of the store, perhaps twice, or never if nothing was ever written.
func (f *database) read(ctx context.Context, look func(*sql.Tx) error) error {
	if f.path == "" {
		return nil
	}
	db, err := f.connect()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = whileBusy(ctx, func() error { return readFrom(ctx, db, look) })
	}
	// Even a reader makes files beside the store, which a read-only folder or a full disk
	// refuses. With nothing in a write-ahead log, the store can be read without them.
	if hasCode(err, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR) && f.logIsEmpty() {
		db, err = f.open("mode=ro&immutable=1")
		if err == nil {
			err = errors.Join(readFrom(ctx, db, look), db.Close())
		}
	}
	return f.failure("read", err)
}

func (f *database) logIsEmpty() bool {
	info, err := os.Stat(f.path + "-wal")
	return errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0
}

func readFrom(ctx context.Context, db *sql.DB, look func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it has changed nothing
	blank, err := checkFormat(ctx, tx)
	if blank || err != nil {
		return err
	}
	return look(tx)
}

// write calls change once, and keeps all that it did or nothing.
func (f *database) write(ctx context.Context, change func(*sql.Tx) error) error {
	if f.path == "" {
		return ErrNoFolder
	}
	var tx *sql.Tx
	err := whileBusy(ctx, func() (err error) {
		tx, err = f.begin(ctx)
		return err
	})
	if err != nil {
		return f.failure("write", err)
	}
	defer func() { _ = tx.Rollback() }() // it does nothing after a commit
	blank, err := checkFormat(ctx, tx)
	if blank {
		_, err = tx.ExecContext(ctx, fmt.Sprintf("%sPRAGMA application_id = %d; PRAGMA user_version = %d", tables, applicationID, formatVersion))
	}
	if err == nil {
		err = change(tx)
	}
	if err == nil {
		err = tx.Commit()
	}
	return f.failure("write", err)
}

func (f *database) begin(ctx context.Context) (*sql.Tx, error) {
	db, err := f.connect()
	if errors.Is(err, fs.ErrNotExist) {
		if err = create(f.path); err == nil {
			db, err = f.connect()
		}
	}
	if err != nil {
		return nil, err
	}
	// With a write-ahead log, no reader waits for a writer.
	if _, err := db.ExecContext(ctx, "PRAGMA journal_mode = WAL"); err != nil {
		return nil, err
	}
	return db.BeginTx(ctx, nil)
}

// create makes an empty file for its owner alone. SQLite gives the files beside it the same owner and mode.
func create(path string) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// Closing a file drops the locks that this process has on it, so that is done under another name.
	file, err := os.CreateTemp(dir, fileName+".new-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }() // it is empty
	if err := errors.Join(giveToOwnerOf(dir, file), file.Close()); err != nil {
		return err
	}
	if err := os.Link(file.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// formatError is a file that this release must not use.
type formatError string

func (e formatError) Error() string { return string(e) }

func checkFormat(ctx context.Context, tx *sql.Tx) (blank bool, err error) {
	var application, version, objects int
	err = tx.QueryRowContext(ctx, "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version").
		Scan(&application, &version, &objects)
	switch {
	case err != nil:
		return false, err
	case application == 0 && objects == 0:
		return true, nil
	case application != applicationID:
		return false, formatError("it is another program's database: move it away, or set another data_dir")
	case version != formatVersion:
		return false, formatError(fmt.Sprintf("it has format %d, and this release knows %d: use the release that wrote it", version, formatVersion))
	}
	return false, nil
}

// whileBusy tries again for as long as another writer has the file. SQLite waits a second each time.
func whileBusy(ctx context.Context, try func() error) error {
	err := try()
	if hasCode(err, sqlite3.SQLITE_BUSY) {
		defer stop.Waiting(ctx, stop.ForDisk, "another process is writing decisions")()
	}
	for hasCode(err, sqlite3.SQLITE_BUSY) && ctx.Err() == nil {
		err = try()
	}
	return err
}

func hasCode(err error, codes ...int) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && slices.Contains(codes, failure.Code()&0xff)
}

// failure names the file and the fix in an error of the store. Any other error stays as it is.
func (f *database) failure(verb string, err error) error {
	_, ofFormat := errors.AsType[formatError](err)
	_, ofSQLite := errors.AsType[*sqlite.Error](err)
	_, ofPath := errors.AsType[*fs.PathError](err)
	_, ofLink := errors.AsType[*os.LinkError](err)
	fix := "; data_dir must be a folder with room that this user may " + verb
	switch {
	case ofFormat:
		fix = ""
	case hasCode(err, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
		fix = "; move it away, and import a backup or another proxy's decisions"
	case !ofSQLite && !ofPath && !ofLink:
		return err
	}
	return &stop.Transient{Cause: stop.ForDisk, Err: fmt.Errorf("cannot %s the decisions in %s: %w%s", verb, f.path, err, fix)}
}
