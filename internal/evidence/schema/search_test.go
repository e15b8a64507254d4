package schema

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/testbed"
)

const (
	overtaken = "from another connection"
	changed   = "may have changed shop.b since"
	unshown   = "does not show what it was"
	purged    = "cannot show its mysql-bin.000001"

	addsKey = "ALTER TABLE b ADD UNIQUE (id)"
	swaps   = "DROP TRIGGER x | " + fillsBA
	relogs  = "DROP TRIGGER x | " + fillsAB // so that the binlog shows the trigger
)

type story struct {
	name, script string
	want         string // for each statement, divided by " | "
}

func (s story) String() string { return s.name }

var stories = []story{
	{"no DDL", "twins", "ab"},

	{"own DDL in the same second", "ALTER TABLE b ADD UNIQUE (id) | twins", "ab"},
	{"DDL that was over before it began", "other: " + addsKey + " | tick | twins", "ab"},
	{"DDL in the second in which it began", "other: " + addsKey + " | twins", overtaken},
	{"DDL that overtook it, in the file before", "tick | other: " + addsKey + " | rotate | untick | twins", overtaken},
	{"DDL that overtook it, three files before", "other: " + addsKey + " | rotate | rotate | rotate | twins", overtaken},
	{"a new trigger that overtook it", "other: CREATE TRIGGER y BEFORE DELETE ON a FOR EACH ROW DO 1 | twins", overtaken},
	{"DDL on another table that overtook it", "other: CREATE TABLE c (id INT) | other: ALTER TABLE c ADD UNIQUE (id) | twins", "ab"},
	{"DDL before some of its own connection", "other: " + addsKey + " | ALTER TABLE a ADD UNIQUE (id) | twins", "ab"},

	{"a later key", "twins | " + addsKey + " | twins", changed + " | ab"},
	{"a later key in the next file", "twins | rotate | " + addsKey, changed},
	{"a later comment, default and index", "twins | ALTER TABLE b COMMENT 'x', ALTER id SET DEFAULT 1, ADD INDEX (id)", "ab"},
	{"a later RENAME", "twins | RENAME TABLE b TO c | CREATE TABLE b LIKE a", changed},
	{"later DDL that cannot be read", "twins | only-logged: ALTER TABLE c COMMENT 'open", "may have changed"},

	{"a trigger that is replaced again and again", relogs + " | twins | twins | " + swaps + " | twins | rotate | " + relogs + " | twins | " + swaps, "ab | ab | ba | ab"},
	{"a trigger from an earlier file", relogs + " | rotate | rotate | twins | " + swaps, "ab"},
	{"a trigger that the binlog never showed", "twins | " + swaps + " | twins", unshown + " | ba"},
	{"a trigger under a new name", relogs + " | twins | DROP TRIGGER x | " + strings.Replace(fillsBA, " x ", " y ", 1) + " | twins", "ab | ba"},
	{"a trigger that came later", "DROP TRIGGER x | twins | " + fillsAB + " | twins", "the unique keys | ab"},
	{"a trigger whose table was swapped", relogs + " | CREATE TABLE c LIKE s | RENAME TABLE s TO d, c TO s | twins | DROP TRIGGER x", unshown},
	{"a trigger in another spelling", "twins | only-logged: CREATE TRIGGER X AFTER DELETE ON a FOR EACH ROW DO 1", unshown},
	{"a function that is gone", "CREATE FUNCTION f() RETURNS INT RETURN 1 | twins | DROP FUNCTION f | twins", "handled an error | ab"},
}

// Each is read once it is over, by a reader that is not trusted and by one that is.
func TestDDLAroundAStatement(t *testing.T) {
	eachScene(t, stories, func(s *scene, c story) {
		s.play(c.script)
		s.reader(testbed.Origin).mustFind(strings.Split(c.want, " | ")...)
		s.catalog = New(s.server, s.server)
		s.catalog.TrustReaders()
		s.reader(testbed.Origin).mustFind(strings.Split(c.want, " | ")...)
	})
}

// A new catalog and a new reader start at the first file that is left.
func TestAPurgedFileThatNoOneHasRead(t *testing.T) {
	eachScene(t, []story{
		{"the file was begun earlier", "rotate | purge | tick | twins", "ab"},
		{"it was begun in the same second", "rotate | purge | twins", purged},
		{"it was begun while the transaction was open", "tick | rotate | purge | untick | twins", purged},
		{"its own connection has logged DDL since", "rotate | purge | " + addsKey + " | twins", "ab"},
	}, func(s *scene, c story) {
		s.play(c.script)
		s.reader(binlog.Position{File: s.file, Offset: binlog.FirstOffset}).mustFind(c.want)
	})
}

func TestAPurgedFileThatAReaderHasSeen(t *testing.T) {
	eachScene(t, []story{
		{"with no DDL", "rotate | purge | twins", "ab"},
		{"with DDL that was over", "other: " + addsKey + " | tick | rotate | purge | twins", "ab"},
		{"with DDL that overtook the statement", "other: " + addsKey + " | rotate | purge | twins", overtaken},
	}, func(s *scene, c story) {
		s.catalog.TrustReaders()
		s.play(c.script)
		s.reader(testbed.Origin).mustFind(c.want)
	})
}

// timing is a transaction that another connection's DDL may have overtaken. All times are seconds after that DDL.
type timing struct {
	name                     string
	statement, commit, clock int // the session's timestamp at each, and the server's clock at the commit
	want                     string
}

func (c timing) String() string { return c.name }

func TestATimestampAheadOfTheClock(t *testing.T) {
	eachScene(t, []timing{
		{"the true time", 1, 2, 2, "ab"},
		{"a slow statement", 1, 1, 30, "ab"},
		{"the coarse clock is a tick behind", 2, 3, 2, "ab"},
		{"ahead by a second", 1, 1, 0, overtaken},
		{"ahead", 5, 5, 1, "ahead of the clock"},
		{"ahead, and set back before the commit", 5, 1, 1, "ahead of the clock"},
		{"ahead, and set further ahead", 1, 9, 2, "ahead of the clock"},
		{"behind", -100, -100, 5, overtaken},
	}, func(s *scene, c timing) {
		s.play("other: " + addsKey)
		ended := int(s.log.Timestamp)
		s.log.Thread, s.log.Timestamp = ownThread, uint32(ended+c.commit)
		s.log.Begin()
		binary.LittleEndian.PutUint32(s.log.Bytes[binlog.HeaderSize+4:], uint32(c.clock-c.commit))
		s.log.Timestamp = uint32(ended + c.statement)
		s.twinsAfterBegin()
		s.flush()
		s.reader(testbed.Origin).mustFind(c.want)
	})
}

// laterDDL logs so many statements, each followed by DDL that leaves their tables alone.
func laterDDL(s *scene, statements int) {
	for i := range statements {
		s.twins()
		s.log.Query("shop", []string{
			fmt.Sprintf("ALTER TABLE other%d ADD UNIQUE (id)", i),
			fmt.Sprintf("DROP TABLE other%d", i),
			fmt.Sprintf("CREATE TRIGGER t%d AFTER INSERT ON other FOR EACH ROW DO 1", i),
			fmt.Sprintf("DROP TRIGGER t%d", i-1),
		}[i%4])
		if i%1000 == 999 {
			s.rotate()
		}
	}
	s.flush()
}

// The time for each statement must not grow with the DDL that follows it.
func BenchmarkLaterDDL(b *testing.B) {
	tables := testbed.Borrow(b, testbed.MariaDB)
	for _, statements := range []int{2000, 20_000} {
		b.Run(fmt.Sprint(statements, " statements"), func(b *testing.B) {
			s := newScene(b, tables)
			laterDDL(s, statements)
			want := strings.Fields(strings.Repeat("ab ", statements))
			b.ReportAllocs()
			for b.Loop() {
				s.catalog = New(s.server, s.server)
				s.catalog.TrustReaders()
				s.reader(testbed.Origin).mustFind(want...)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*statements), "ns/statement")
			b.ReportMetric(float64(s.catalog.history.size)/1e6, "MB-kept")
		})
	}
}
