package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/terminal"
)

// Errors that go-mysql has no name for.
const (
	errnoBadPartitionFile = 1696
	errnoTablespaceExists = 1813
	errnoNotInEngine      = 1932
)

const errnoInDictionary = "121" // InnoDB knows the table's name, or that of a foreign key

var numberInBrackets = regexp.MustCompile(`\([^()]*?[: ] ?(-?\d+)\b`)

// engineErrno is the number that error 1005 has in brackets, in any language. A server with no message file gives none.
func (t thread) engineErrno() string {
	message := t.message
	if query := queryInError.FindStringIndex(message); query != nil {
		message = message[:query[0]]
	}
	all := numberInBrackets.FindAllStringSubmatch(message, -1)
	if len(all) == 0 {
		return ""
	}
	return all[len(all)-1][1]
}

// blockedByFile reports whether a CREATE TABLE's error can come from a leftover.
func (t thread) blockedByFile() bool {
	switch t.errno {
	case mysql.ER_CANT_CREATE_TABLE:
		return slices.Contains([]string{"", "-1", "1", "17", "184", errnoInDictionary}, t.engineErrno())
	case mysql.ER_TABLE_EXISTS_ERROR, errnoTablespaceExists, mysql.ER_NO_SUCH_TABLE, errnoNotInEngine,
		mysql.ER_GET_ERRNO, mysql.ER_NOT_FORM_FILE, errnoBadPartitionFile:
		return true
	}
	return false
}

// leftovers is what is known of the files under a table's name.
type leftovers struct {
	table     binlog.TableName
	dir, stem string        // the database's folder within the data directory, and the table's encoded name
	listed    bool          // SHOW TABLES has it, so there is a .frm
	files     []fs.FileInfo // in that folder
	unseen    error         // why the folder could not be read
	entries   []string      // what InnoDB's dictionary lists of the table, once it has been asked
}

// orphan deals with a replica that failed on a CREATE TABLE.
func (ex *examination) orphan(ctx context.Context, table binlog.TableName) (Outcome, error) {
	if !ex.status.sql.blockedByFile() {
		return ex.unrelated("CREATE TABLE %s failed, but not as it does when a file is in the way.", table), nil
	}
	_, readErr := ex.replica.Query(ctx, "SELECT 1 FROM "+table.Quoted()+" LIMIT 1")
	if readErr == nil {
		return ex.liveTable(table), nil
	} else if wire.Code(readErr) == 0 {
		return Failed, readErr
	}
	l := ex.findLeftovers(ctx, table)
	if !ex.suspectsFile(l) {
		return ex.unrelated("CREATE TABLE %s failed, but no file of that table is in the way.", table), nil
	}
	if doubt := cmp.Or(l.strangers(), ex.mayHoldData(ctx, l, readErr)); doubt != "" {
		ex.say("Cause: CREATE TABLE %s failed on what is left of a table of that name, and doctor will not move its files: %s", table, doubt)
		ex.listFiles(l)
		return ex.notRepaired(), nil
	}
	ex.say("Cause: an orphan file, as a crash in CREATE TABLE leaves it. It blocks CREATE TABLE %s. No table of that name can be read.", table)
	ex.listFiles(l)
	switch o := ex.checkStart(); {
	case o != nil:
		ex.item("NO", "%s", o.text)
	case l.unseen != nil:
		ex.adviseMove(l)
	case !ex.Repair || ex.Quarantine == "":
		ex.say("Cure: run doctor again with --repair --quarantine DIR. It will move what is listed to DIR, and start the replica.")
	default:
		return ex.moveAside(ctx, l)
	}
	return ex.notRepaired(), nil
}

func (ex *examination) listFiles(l *leftovers) {
	for i, f := range l.files {
		ex.item("-", "%s (%s, written %s)%s", ex.pathsOf(l)[i], humanize.IBytes(uint64(f.Size())), f.ModTime().Format("2006-01-02 15:04:05"), l.standing(f.Name()))
	}
}

func (ex *examination) liveTable(table binlog.TableName) Outcome {
	ex.unrelated("CREATE TABLE %s failed, but that table is live: it can be read, so its files are no orphans and stay where they are.", table)
	if ex.status.sql.errno == mysql.ER_TABLE_EXISTS_ERROR {
		ex.say("Either the table was made on the replica, or the event is being replayed because a crash set the position back. " +
			"In that case the events after it may have been applied too, so find the true position before you skip any.")
	}
	return Unrelated
}

func (ex *examination) findLeftovers(ctx context.Context, table binlog.TableName) *leftovers {
	l := &leftovers{table: table, dir: fileName(table.Database), stem: fileName(table.Name)}
	names, _ := ex.replica.Query(ctx, "SHOW TABLES FROM "+binlog.QuoteName(table.Database)) // none, if the database is missing
	l.listed = slices.Contains(slices.Concat(names.Rows...), table.Name)
	l.unseen = ex.checkDataDir()
	if l.unseen != nil {
		return l
	}
	entries, err := os.ReadDir(filepath.Join(ex.dataDir(), l.dir))
	for _, entry := range entries {
		if ofTable(entry.Name(), l.stem) && err == nil {
			var info fs.FileInfo
			info, err = entry.Info()
			l.files = append(l.files, info)
		}
	}
	if err != nil {
		l.files, l.unseen = nil, err
	}
	return l
}

func (ex *examination) pathsOf(l *leftovers) []string {
	paths := make([]string, len(l.files))
	for i, f := range l.files {
		paths[i] = filepath.Join(ex.dataDir(), l.dir, f.Name())
	}
	return paths
}

// suspectsFile goes by the server's word where the files are out of sight.
func (ex *examination) suspectsFile(l *leftovers) bool {
	switch errno := ex.status.sql.errno; {
	case l.unseen == nil:
		return len(l.files) > 0
	case errno == mysql.ER_CANT_CREATE_TABLE:
		engineErrno := ex.status.sql.engineErrno()
		return l.listed || engineErrno != errnoInDictionary && engineErrno != ""
	default:
		return l.listed || errno == errnoTablespaceExists || errno == mysql.ER_TABLE_EXISTS_ERROR
	}
}

// afterMove makes the server forget a .frm that it has read, which would still block the statement.
func (ex *examination) afterMove(l *leftovers) []string {
	if !l.listed {
		return []string{ex.startSlave()}
	}
	return []string{"FLUSH LOCAL TABLES " + l.table.Quoted(), ex.startSlave()}
}

// adviseMove leaves the search to find, since only the files tell which partitions were made.
func (ex *examination) adviseMove(l *leftovers) {
	dir, aside := filepath.Join(ex.replica.variables["datadir"], l.dir), cmp.Or(ex.Quarantine, "/var/tmp/orphan-"+l.stem)
	ex.say("Cure: the files are out of reach from here (%v). Give --datadir, or run this on the replica's machine:", l.unseen)
	ex.commands("mkdir -p "+terminal.ShellWord(aside), fmt.Sprintf(
		`find %s/ -maxdepth 1 -type f \( -name %[2]s.ibd -o -name %[2]s.frm -o -name %[2]s.par -o -name '%[2]s#[Pp]#*.ibd' \) -exec mv -nv {} %[3]s/ \;`,
		terminal.ShellWord(dir), l.stem, terminal.ShellWord(aside)))
	ex.say("Then, on the replica:")
	ex.statements(ex.afterMove(l)...)
	if ex.replica.hidesDictionary() {
		ex.say("Look first: this version gives the same error for a table that has lost its .frm. An empty table's .ibd takes about 100 KiB.")
	}
}

// moveAside is the cure for orphan files.
func (ex *examination) moveAside(ctx context.Context, l *leftovers) (Outcome, error) {
	paths := ex.pathsOf(l)
	q, err := openQuarantine(ex.Quarantine, ex.dataDir(), paths)
	if err != nil {
		return Refused, err
	}
	ex.say("Repairing:")
	if err := ex.hold(ctx); err != nil {
		return Refused, err
	}
	read := "SELECT 1 FROM " + l.table.Quoted() + " LIMIT 1"
	if _, err := ex.replica.Query(ctx, read); wire.Code(err) == 0 {
		return Refused, cmp.Or(err, errors.New("the table has been created meanwhile, so no file was moved"))
	}
	if err := q.record(fmt.Sprintf("%s on %s, stalled at %s", l.table, ex.Replica.Address, ex.status.executed), paths); err != nil {
		return Refused, err
	}
	defer ex.say("The files are kept in %s. %s says how to put them back.", q.dir, q.recordPath())
	for _, path := range paths {
		ex.commands("mv " + terminal.ShellWord(path) + " " + terminal.ShellWord(q.dir+"/"))
		if err := q.take(path); err != nil {
			return NotCured, err
		}
	}
	if err := ex.run(ctx, ex.afterMove(l)...); err != nil {
		return NotCured, err
	}
	now, err := ex.await(ctx, binlog.Position{File: ex.status.executed.File, Offset: ex.status.executed.Offset + 1})
	if err != nil {
		ex.say("Moving the files did not cure it: %v.", err)
		if now.sql.errno == mysql.ER_TABLE_EXISTS_ERROR || now.sql.engineErrno() == errnoInDictionary {
			ex.say("The server still knows the table, so the files may hold its data. If that is needed, put them back. If not, restart the server, and run doctor again.")
		}
		return NotCured, nil
	}
	return ex.cured(now, "The replica has applied CREATE TABLE "+l.table.String()+"."), nil
}
