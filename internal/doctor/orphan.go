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
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/binlog"
	"binlogmend/internal/wire"
)

// Errors that go-mysql has no name for.
const (
	errnoBadPartitionFile = 1696
	errnoTablespaceExists = 1813
	errnoNotInEngine      = 1932
)

// engineErrno finds the numbers with which error 1005 reports a file or a dictionary entry in the way.
var engineErrno = regexp.MustCompile(`errno: (-1|17|121|184)\b`)

// blockedByFile reports whether a CREATE TABLE's error can come from a leftover.
func (t thread) blockedByFile() bool {
	switch t.errno {
	case mysql.ER_CANT_CREATE_TABLE:
		return engineErrno.MatchString(t.message)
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
}

// orphan deals with a replica that failed on a CREATE TABLE.
func (v *visit) orphan(ctx context.Context, table binlog.TableName) (Outcome, error) {
	if !v.status.sql.blockedByFile() {
		return v.unrelated("CREATE TABLE %s failed, but not as it does when a file is in the way.", table), nil
	}
	_, readErr := v.replica.Query(ctx, "SELECT 1 FROM "+table.Quoted()+" LIMIT 1")
	if readErr == nil {
		return v.liveTable(table), nil
	} else if wire.Code(readErr) == 0 {
		return Failed, readErr
	}
	l := v.findLeftovers(ctx, table)
	if !v.suspectsFile(l) {
		return v.unrelated("CREATE TABLE %s failed, but no file of that table is in the way.", table), nil
	}
	if doubt := cmp.Or(v.mayHoldData(ctx, l, readErr), l.strangers()); doubt != "" {
		v.say("Cause: CREATE TABLE %s failed on what is left of a table of that name, and doctor will not move its files: %s", table, doubt)
		return v.notRepaired(), nil
	}
	v.say("Cause: an orphan file, as a crash in CREATE TABLE leaves it. It blocks CREATE TABLE %s. No table of that name can be read.", table)
	for _, f := range l.files {
		v.item("-", "%s (%s, written %s)", filepath.Join(v.dataDir(), l.dir, f.Name()), humanize.IBytes(uint64(f.Size())), f.ModTime().Format("2006-01-02 15:04:05"))
	}
	switch o := v.checkStart(); {
	case o != nil:
		v.item("NO", "%s", o.text)
	case l.unseen != nil:
		v.adviseMove(l)
	case !v.Repair || v.Quarantine == "":
		v.say("Cure: run doctor again with --repair --quarantine DIR. It will move what is listed to DIR, and start the replica.")
	default:
		return v.moveAside(ctx, l)
	}
	return v.notRepaired(), nil
}

func (v *visit) liveTable(table binlog.TableName) Outcome {
	v.unrelated("CREATE TABLE %s failed, but that table is live: it can be read, so its files are no orphans and stay where they are.", table)
	if v.status.sql.errno == mysql.ER_TABLE_EXISTS_ERROR {
		v.say("Either the table was made on the replica, or the event is being replayed because a crash set the position back. " +
			"In that case the events after it may have been applied too, so find the true position before you skip any.")
	}
	return Unrelated
}

func (v *visit) findLeftovers(ctx context.Context, table binlog.TableName) *leftovers {
	l := &leftovers{table: table, dir: fileName(table.Database), stem: fileName(table.Name)}
	names, _ := v.replica.Query(ctx, "SHOW TABLES FROM "+binlog.QuoteName(table.Database)) // none, if the database is missing
	l.listed = slices.Contains(slices.Concat(names.Rows...), table.Name)
	if l.unseen = v.checkDataDir(); l.unseen != nil {
		return l
	}
	entries, err := os.ReadDir(filepath.Join(v.dataDir(), l.dir))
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

// suspectsFile goes by the server's word where the files are out of sight.
func (v *visit) suspectsFile(l *leftovers) bool {
	switch errno := v.status.sql.errno; {
	case l.unseen == nil:
		return len(l.files) > 0
	case errno == mysql.ER_CANT_CREATE_TABLE:
		return l.listed || !strings.Contains(v.status.sql.message, "errno: 121") // also a foreign key's name that is taken
	default:
		return l.listed || errno == errnoTablespaceExists || errno == mysql.ER_TABLE_EXISTS_ERROR
	}
}

// mayHoldData says why a table that cannot be read is not plainly absent, or gives "".
func (v *visit) mayHoldData(ctx context.Context, l *leftovers, readErr error) string {
	const known = "InnoDB's dictionary still lists the table, so moving files does not cure this, and they may hold data. " +
		"If the table is not needed, give it the .frm of a table made with the same statement in another database, DROP it with sql_log_bin = 0, and START SLAVE."
	unsure := fmt.Sprintf("reading it gives %v, which does not show that it is no table.", readErr)
	code := wire.Code(readErr)
	absent := code == mysql.ER_NO_SUCH_TABLE || code == errnoNotInEngine
	if !absent && code != mysql.ER_GET_ERRNO && code != mysql.ER_NOT_FORM_FILE && code != errnoBadPartitionFile {
		return unsure
	}
	if series, _ := v.replica.release(); series == "5.1" || series == "5.5" { // they do not show their dictionary
		switch t := v.status.sql; {
		case !absent:
			return unsure
		case strings.Contains(t.message, "errno: 121"), t.errno == mysql.ER_TABLE_EXISTS_ERROR && !l.listed:
			return known
		}
		return ""
	}
	inUse, err := v.replica.inDictionary(ctx, l.dir+"/"+l.stem)
	if err != nil {
		return fmt.Sprintf("InnoDB's dictionary cannot be read (%v). That takes the PROCESS privilege.", err)
	} else if inUse {
		return known
	}
	return ""
}

// inDictionary reports whether InnoDB has a table, a partition or a data file under a name such as shop/orders.
func (r *replica) inDictionary(ctx context.Context, name string) (bool, error) {
	names, err := r.Query(ctx, "SELECT NAME FROM information_schema.INNODB_SYS_TABLES")
	if wire.Code(err) == mysql.ER_UNKNOWN_TABLE {
		names, err = r.Query(ctx, "SELECT NAME FROM information_schema.INNODB_TABLES") // its name from MySQL 8.0 on
	}
	if err != nil {
		return false, err
	} else if len(names.Rows) == 0 {
		return false, errors.New("it looks empty")
	}
	// After a crash in RENAME TABLE, a file can serve a table of another name. Only MySQL 5.6 and 5.7 list the paths here.
	paths, err := r.Query(ctx, "SELECT PATH FROM information_schema.INNODB_SYS_DATAFILES")
	if err != nil && wire.Code(err) != mysql.ER_UNKNOWN_TABLE {
		return false, err
	}
	return slices.ContainsFunc(slices.Concat(append(names.Rows, paths.Rows...)...), func(entry string) bool {
		return ofTable(strings.TrimPrefix(entry, "./")+".", name)
	}), nil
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

// afterMove makes the server forget a .frm that it has read, which would still block the statement.
func (v *visit) afterMove(l *leftovers) []string {
	if !l.listed {
		return []string{v.startSlave()}
	}
	return []string{"FLUSH LOCAL TABLES " + l.table.Quoted(), v.startSlave()}
}

// adviseMove leaves the search to find, since only the files tell which partitions were made.
func (v *visit) adviseMove(l *leftovers) {
	dir, aside := filepath.Join(v.replica.variables["datadir"], l.dir), cmp.Or(v.Quarantine, "/var/tmp/orphan-"+l.stem)
	v.say("Cure: the files are out of reach from here (%v). Give --datadir, or run this on the replica's machine:", l.unseen)
	v.commands("mkdir -p "+shellWord(aside), fmt.Sprintf(
		`find %s/ -maxdepth 1 -type f \( -name %[2]s.ibd -o -name %[2]s.frm -o -name %[2]s.par -o -name '%[2]s#[Pp]#*.ibd' \) -exec mv -nv {} %[3]s/ \;`,
		shellWord(dir), l.stem, shellWord(aside)))
	v.say("Then, on the replica:")
	v.commands(terminated(v.afterMove(l))...)
}

// moveAside is the cure for orphan files.
func (v *visit) moveAside(ctx context.Context, l *leftovers) (Outcome, error) {
	paths := make([]string, len(l.files))
	for i, f := range l.files {
		paths[i] = filepath.Join(v.dataDir(), l.dir, f.Name())
	}
	q, err := openQuarantine(v.Quarantine, v.dataDir(), paths)
	if err != nil {
		return Refused, err
	}
	v.say("Repairing:")
	if err := v.hold(ctx); err != nil {
		return Refused, err
	}
	read := "SELECT 1 FROM " + l.table.Quoted() + " LIMIT 1"
	if _, err := v.replica.Query(ctx, read); wire.Code(err) == 0 {
		return Refused, cmp.Or(err, errors.New("the table has been created meanwhile, so no file was moved"))
	}
	if err := q.record(fmt.Sprintf("%s on %s, stalled at %s", l.table, v.Replica.Address, v.status.executed), paths); err != nil {
		return Refused, err
	}
	defer v.say("The files are kept in %s. %s says how to put them back.", q.dir, q.recordPath())
	for _, path := range paths {
		v.commands("mv " + shellWord(path) + " " + shellWord(q.dir+"/"))
		if err := q.take(path); err != nil {
			return NotCured, err
		}
	}
	if err := v.run(ctx, v.afterMove(l)...); err != nil {
		return NotCured, err
	}
	now, err := v.await(ctx, binlog.Position{File: v.status.executed.File, Offset: v.status.executed.Offset + 1})
	if err != nil {
		v.say("Moving the files did not cure it: %v.", err)
		v.say("If the error is the same, the server still remembers the table: restart it, and run doctor again.")
		return NotCured, nil
	}
	return v.cured(now, "The replica has applied CREATE TABLE "+l.table.String()+"."), nil
}
