package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"binlogmend/test/testbed"
)

// orphanage is a primary, and a replica on which files are left in the way of its CREATE TABLEs.
type orphanage struct {
	patient
	primary *testbed.Server
}

const orphanDatabase, orphanFolder = "`my-shop`", "my@002dshop"

func (o orphanage) path(name string) string { return filepath.Join(o.DataDir, orphanFolder, name) }

func (o orphanage) read(dir, pattern string) map[string]string {
	o.t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	testbed.Must(o.t, err)
	files := map[string]string{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		testbed.Must(o.t, err)
		files[filepath.Base(path)] = string(data)
	}
	return files
}

// leave stalls the replica on a table, of which it has just the files that match a pattern.
func (o orphanage) leave(table, options, pattern string) map[string]string {
	o.t.Helper()
	create := "CREATE TABLE " + orphanDatabase + "." + table + " (id INT PRIMARY KEY) ENGINE=InnoDB " + options
	o.MustExec(o.t, create)
	files := o.read(o.path(""), pattern)
	if len(files) == 0 {
		o.t.Fatalf("%s made no file like %s", create, pattern)
	}
	o.MustExec(o.t, "DROP TABLE "+orphanDatabase+"."+table)
	for name, data := range files {
		testbed.Must(o.t, os.WriteFile(o.path(name), []byte(data), 0o660))
	}
	o.stallOn(create, table)
	return files
}

func (o orphanage) stallOn(create, table string) {
	o.t.Helper()
	o.primary.MustExec(o.t, create, "INSERT INTO "+orphanDatabase+"."+table+" VALUES (1)")
	o.stalled()
}

func (o orphanage) mustKeep(dir, pattern string, want map[string]string) {
	o.t.Helper()
	if got := o.read(dir, pattern); !maps.Equal(got, want) {
		o.t.Fatalf("%s holds %v, want %v with their bytes", dir, slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
	}
}

func (o orphanage) mustBeWell() {
	o.t.Helper()
	o.MustCatchUp(o.t, o.primary)
	o.MustHold(o.t, o.primary.MustTables(o.t))
}

func TestDoctorOnOrphanFiles(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		// Unless it is strict, MariaDB replaces a table that is in the way of a replicated CREATE.
		o := orphanage{
			newPatient(t, testbed.Start(t, f, testbed.Options{Args: []string{"--innodb-file-per-table=1", "--loose-slave-ddl-exec-mode=STRICT", "--replicate-rewrite-db=there->hére"}})),
			testbed.Start(t, f, testbed.Options{Binlog: true}),
		}
		// This table's files have names much like the orphans'.
		o.primary.MustExec(t, "CREATE DATABASE "+orphanDatabase, "CREATE TABLE "+orphanDatabase+".`gift-cafè` (id INT) ENGINE=InnoDB",
			"INSERT INTO "+orphanDatabase+".`gift-cafè` VALUES (7)")
		testbed.Must(t, o.Follow(o.primary.Addr, testbed.Origin))
		o.mustBeWell()
		for _, step := range []func(){o.encodedName, o.partitions, o.laterPartition, o.rewrittenDatabase, o.outOfReach, o.frmToo, o.liveTable, o.otherFailures} {
			step()
			o.mustBeWell()
		}
	})
}

func (o orphanage) encodedName() {
	const name = "gift@002dcaf@0p.ibd"
	files, aside := o.leave("`gift-café`", "", name), o.t.TempDir()
	o.doctorChangesNothing("--quarantine "+aside, doctorDiagnosed, "Cause: an orphan file", o.path(name))
	o.doctorChangesNothing("--repair", doctorRefused, "--quarantine DIR")
	o.doctorChangesNothing("--repair --quarantine "+o.path("aside"), doctorRefused, "lies in the data directory")
	o.mustKeep(o.path(""), name, files)
	o.doctor("--repair --quarantine "+aside, doctorRunning, "Cured.")
	o.mustKeep(aside, "*.ibd", files)
	mustMention(o.t, o.read(aside, "*.txt")["put-back.txt"], "mv "+filepath.Join(aside, name)+" "+o.path(name))
}

// partitions also has the data directory mounted elsewhere.
func (o orphanage) partitions() {
	if o.Flavor == testbed.Legacy && o.MustValue(o.t, "SELECT @@have_partitioning") != "YES" {
		o.t.Log("this build has no partitioning")
		return
	}
	files, aside, mount := o.leave("parts", "PARTITION BY HASH (id) PARTITIONS 3", "parts#*.ibd"), o.t.TempDir(), filepath.Join(o.t.TempDir(), "mount")
	testbed.Must(o.t, os.Symlink(o.DataDir, mount))
	o.doctor("--repair --quarantine "+aside+" --datadir "+mount, doctorRunning, "Cured.", filepath.Join(mount, orphanFolder, "parts#P#p2.ibd"))
	o.mustKeep(aside, "*.ibd", files)
}

// laterPartition has MySQL 5.7 leave the first partition in its dictionary as it fails on the second.
func (o orphanage) laterPartition() {
	if o.Flavor == testbed.Legacy && o.MustValue(o.t, "SELECT @@have_partitioning") != "YES" {
		return
	}
	const options = "PARTITION BY HASH (id) PARTITIONS 3"
	files, aside := o.leave("later", options, "later#P#p1.ibd"), o.t.TempDir()
	repair := "--repair --quarantine " + aside
	if o.Flavor == testbed.MySQL57 {
		out := o.doctorChangesNothing(repair, doctorRefused, "BEFORE any START SLAVE")
		if !regexp.MustCompile(`p0\.ibd .*in the dictionary\n.*p1\.ibd .*an orphan`).MatchString(out) {
			o.t.Error("it does not tell the two files apart")
		}
		o.MustExec(o.t, "CREATE DATABASE spare", "CREATE TABLE spare.later (id INT PRIMARY KEY) ENGINE=InnoDB "+options)
		frm := o.read(filepath.Join(o.DataDir, "spare"), "later.frm")["later.frm"]
		testbed.Must(o.t, os.WriteFile(o.path("later.frm"), []byte(frm), 0o660))
		o.MustExec(o.t, "DROP TABLE "+orphanDatabase+".later", "DROP DATABASE spare")
	}
	o.doctor(repair, doctorRunning, "Cured.")
	o.mustKeep(aside, "*.ibd", files)
}

// rewrittenDatabase has an orphan under the primary's name for the database too, which blocks nothing.
func (o orphanage) rewrittenDatabase() {
	const create = "CREATE TABLE t (id INT PRIMARY KEY) ENGINE=InnoDB"
	o.primary.MustExec(o.t, "CREATE DATABASE there", "CREATE DATABASE `hére`")
	o.mustBeWell()
	o.MustExec(o.t, "CREATE DATABASE IF NOT EXISTS there")
	files, aside := map[string]string{"t.ibd": strings.Repeat("\x00", 1<<16)}, o.t.TempDir()
	there, here := filepath.Join(o.DataDir, "there"), filepath.Join(o.DataDir, "h@0pre")
	for _, dir := range []string{there, here} {
		testbed.Must(o.t, os.WriteFile(filepath.Join(dir, "t.ibd"), []byte(files["t.ibd"]), 0o660))
	}
	testbed.Must(o.t, o.primary.Script("USE there;\n"+create+";\n"))
	o.stalled()
	o.doctor("--repair --quarantine "+aside, doctorRunning, "Cured.", "CREATE TABLE hére.t", "mv "+filepath.Join(here, "t.ibd"))
	o.mustKeep(there, "t.*", files)
	o.mustKeep(aside, "*.ibd", files)
}

// outOfReach offers the primary's data directory, in which the table is live.
func (o orphanage) outOfReach() {
	files, aside := o.leave("con", "", "con@@@.ibd"), o.t.TempDir()
	out := o.doctorChangesNothing("--repair --quarantine "+aside+" --datadir "+o.primary.DataDir, doctorRefused, "out of reach")
	o.mustKeep(aside, "*", map[string]string{})
	o.obey(out)
	o.mustKeep(aside, "*", files)
}

func (o orphanage) frmToo() {
	files, aside := o.leave("both", "", "both.*"), o.t.TempDir()
	o.doctor("--repair --quarantine "+aside, doctorRunning, "Cured.", "both.frm", "both.ibd")
	o.mustKeep(aside, "both.*", files)
}

func (o orphanage) liveTable() {
	const table = orphanDatabase + ".replayed"
	create, aside := "CREATE TABLE "+table+" (id INT PRIMARY KEY) ENGINE=InnoDB", o.t.TempDir()
	before := o.primary.MustPosition(o.t)
	o.primary.MustExec(o.t, create, "INSERT INTO "+table+" VALUES (1)")
	o.mustBeWell()
	testbed.Must(o.t, o.Follow(o.primary.Addr, before))
	o.stalled()
	repair := "--repair --quarantine " + aside
	o.doctorChangesNothing(repair, doctorUnrelated, "error 1050", "that table is live", "replayed")

	// An account that may not read the table cannot show that it is none.
	blind := o.patient
	blind.login = "blind@" + o.Addr
	o.MustExec(o.t, "CREATE USER blind", "GRANT SUPER, PROCESS, REPLICATION CLIENT ON *.* TO blind")
	if o.Flavor == testbed.MariaDB {
		o.MustExec(o.t, "GRANT SLAVE MONITOR ON *.* TO blind")
	}
	blind.doctorChangesNothing(repair, doctorRefused, "does not show that it is no table")

	// Without its .frm it cannot be read, but its rows are still there.
	why := "moving files does not cure this"
	if o.Flavor == testbed.Legacy { // it hides its dictionary, so doctor looks in the file
		why = "replayed.ibd holds rows"
		testbed.Must(o.t, o.Restart("--skip-slave-start"))
	}
	frm := o.read(o.path(""), "replayed.frm")["replayed.frm"]
	testbed.Must(o.t, os.Remove(o.path("replayed.frm")))
	o.MustExec(o.t, "FLUSH TABLES", "START SLAVE")
	o.stalled()
	o.doctorChangesNothing(repair, doctorRefused, why)
	o.mustKeep(aside, "*", map[string]string{})
	testbed.Must(o.t, os.WriteFile(o.path("replayed.frm"), []byte(frm), 0o660))
	if got := o.MustValue(o.t, "SELECT id FROM "+table); got != "1" {
		o.t.Fatalf("the live table holds %s", got)
	}
	o.MustExec(o.t, "DROP TABLE "+table, "START SLAVE")
}

// otherFailures has a CREATE TABLE that fails with no file in its way, and then one that an orphan is not alone to block.
func (o orphanage) otherFailures() {
	const model, table = orphanDatabase + ".model", orphanDatabase + ".likeness"
	createModel, aside := "CREATE TABLE "+model+" (id INT) ENGINE=InnoDB", o.t.TempDir()
	testbed.Must(o.t, o.primary.Script("SET sql_log_bin = 0;\n"+createModel+";\n"))
	o.stallOn("CREATE TABLE "+table+" LIKE "+model, "likeness")
	repair := "--repair --quarantine " + aside
	o.doctorChangesNothing(repair, doctorUnrelated, "no file of that table is in the way")

	files := map[string]string{"likeness.ibd": strings.Repeat("\x00", 1<<16)}
	testbed.Must(o.t, os.WriteFile(o.path("likeness.ibd"), []byte(files["likeness.ibd"]), 0o660))
	o.doctor(repair, doctorNotCured, "did not cure it", "put-back.txt")
	o.mustKeep(aside, "*.ibd", files)
	o.MustExec(o.t, createModel, "START SLAVE")
}
