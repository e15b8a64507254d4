package schema

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
	"binlogmend/test/testbed"
)

// liveScene has a trusted reader that has settled one statement.
func liveScene(t *testing.T) (*scene, *reader) {
	s := newScene(t, testbed.Borrow(t, testbed.MariaDB))
	s.catalog.TrustReaders()
	r := s.reader(testbed.Origin)
	s.play("twins")
	r.mustFind("ab")
	s.Heard()
	return s, r
}

func TestASnapshotServesUntilDDLOnItsTable(t *testing.T) {
	s, r := liveScene(t)
	s.play("twins | CREATE TABLE c (id INT) | ALTER TABLE c ADD UNIQUE (id) | ALTER TABLE a COMMENT 'x' | twins")
	r.mustFind("ab", "ab")
	s.reader(testbed.Origin).mustFind("ab", "ab", "ab")
	s.mustHearNothing()

	for _, c := range []struct{ ddl, opened string }{
		{"ALTER TABLE b ADD UNIQUE u (id)", "b"},
		{"DROP INDEX u ON b", "b"},
		{"CREATE TRIGGER y BEFORE DELETE ON a FOR EACH ROW SET @a = 1", "a"},
		{"DROP TRIGGER y", "a"},
		{relogs, "s"},
	} {
		s.play(c.ddl + " | twins")
		r.mustFind("ab")
		queries, _ := s.Heard()
		queries = slices.DeleteFunc(queries, func(sql string) bool { return !strings.HasPrefix(sql, "SHOW CREATE TABLE") })
		if want := []string{"SHOW CREATE TABLE `shop`.`" + c.opened + "`"}; !slices.Equal(queries, want) {
			t.Errorf("after %s: got %q, want %q", c.ddl, queries, want)
		}
	}
	s.play("CREATE FUNCTION f() RETURNS INT BEGIN DECLARE EXIT HANDLER FOR 1062 RETURN 0; DELETE FROM a; RETURN 1; END | twins")
	r.mustFind("handled an error")
}

// As for a replica that reconnects in a detour.
func TestAStatementIsSettledAgainAfterAnALTER(t *testing.T) {
	s, r := liveScene(t)
	s.play("twins | " + swaps + " | " + addsKey + " | twins")
	r.mustFind("ab", "ba")
	s.play("DROP TABLE a, b")
	s.SetFull(true)
	s.reader(testbed.Origin).mustFind("ab", "ab", "ba")
}

func TestASnapshotIsRenewedInEachFileIfThePrimaryIsThere(t *testing.T) {
	s, r := liveScene(t)
	s.play("unlogged: DROP TRIGGER x | unlogged: " + fillsBA + " | rotate | twins")
	r.mustFind("ba")
	s.SetFull(true)
	s.play("rotate | twins | twins")
	r.mustFind("ba", "ba")
}

func TestAnAbsentPrimaryIsAWait(t *testing.T) {
	s, r := liveScene(t)
	s.play(addsKey + " | twins")
	s.SetFull(true)
	err := r.read(t.Context())
	if passing, ok := errors.AsType[*stop.Transient](err); !ok || passing.Cause != stop.ForSchema || !strings.Contains(err.Error(), "Too many connections") || stop.Is(err) {
		t.Fatalf("got %v", err)
	}
}

func TestABlockedQueryIsReported(t *testing.T) {
	s := newScene(t, testbed.Borrow(t, testbed.MariaDB))
	s.play("twins")
	release, r := s.BlockTables(), s.reader(testbed.Origin)
	var waits stop.Waits
	ctx, cancel := context.WithCancel(waits.Watch(t.Context()))
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- r.read(ctx) }()
	testbed.Eventually(t, "a wait that names the query", func() bool {
		wait, _ := waits.Current()
		return wait.Cause == stop.ForSchema && strings.Contains(wait.Detail, "SHOW CREATE TABLE `shop`.`s`")
	})
	release()
	testbed.Must(t, <-done)
	if wait, waiting := waits.Current(); waiting || !slices.Equal(r.outcomes, []string{"ab"}) {
		t.Errorf("got %q, and still %v", r.outcomes, wait)
	}
}

// The new binlog has the same names and positions, and another trigger.
func TestSnapshotsDoNotOutliveTheirBinlog(t *testing.T) {
	s, old := liveScene(t)
	s.play("unlogged: DROP TRIGGER x | unlogged: " + fillsBA)
	s.serve(logBegunAt(s.log.Timestamp + 1))
	s.server.SetTarget(s.target())
	s.play("tick | twins")
	s.reader(testbed.Origin).mustFind("ba")

	// A reader that still has the old one's events gets no evidence from the new one's schema.
	s.twins()
	events := s.log.Take()
	s.files.Append(s.file, events)
	for _, e := range binlog.Events(events) {
		testbed.Must(t, old.driver.Add(t.Context(), e))
	}
	if len(old.outcomes) != 1 || !strings.Contains(old.outcomes[0], "another file of that name") {
		t.Errorf("got %q", old.outcomes)
	}
}

func TestOnlyTheStatementsTablesAreOpened(t *testing.T) {
	s := newScene(t, testbed.Borrow(t, testbed.MariaDB))
	s.play("twins")
	s.reader(testbed.Origin).mustFind("ab")
	queries, _ := s.Heard()
	for _, sql := range queries {
		namesOne := strings.Contains(sql, "_SCHEMA = 'shop' AND ") && (strings.Contains(sql, "_NAME = '") || strings.Contains(sql, "_TABLE = '"))
		if strings.Contains(sql, "information_schema") && !strings.Contains(sql, ".ROUTINES") && !namesOne {
			t.Errorf("%s may open any table", sql)
		}
	}
}

func TestReadingATable(t *testing.T) {
	for _, flavor := range []testbed.Flavor{testbed.MariaDB, testbed.MySQL57, testbed.Legacy} {
		t.Run(string(flavor), func(t *testing.T) {
			server := testbed.Borrow(t, flavor)
			server.MustExec(t, "CREATE DATABASE d", "CREATE TABLE d.`it's` (id INT PRIMARY KEY) ENGINE=InnoDB",
				"CREATE TABLE d.`a\\'b` (u INT, id INT, v INT, UNIQUE A (u, v), PRIMARY KEY (id), FOREIGN KEY (v) REFERENCES `it's` (id) ON DELETE CASCADE) ENGINE=InnoDB")
			c := session{sessionOf(t, server)}
			got, err := c.table(t.Context(), binlog.TableName{Database: "d", Name: `a\'b`}, false)
			testbed.Must(t, err)
			if !slices.EqualFunc(got.Keys, [][]int{{1}, {0, 2}}, slices.Equal) || !got.PrimaryKey || !got.Cascades || got.Engine != "InnoDB" {
				t.Errorf("got %+v", got)
			}
			if _, err := c.table(t.Context(), binlog.TableName{Database: "d", Name: "none"}, false); !isUnavailable(err) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestOurClockStandsInForThePrimarys(t *testing.T) {
	now := time.Now()
	const shown = 1_300_000_000
	h := &history{clock: clock{asked: now, shown: time.Unix(shown, 0)}}
	for _, c := range []struct {
		seen   time.Duration // before now
		second uint32
		want   bool
	}{
		{time.Second, shown, true},
		{time.Second - time.Millisecond, shown, false}, // the clock may have been about to tick
		{time.Minute, shown - 59, true},
		{time.Minute, shown - 60, false},
		{time.Minute, shown + 3600, false},
		{2 * time.Hour, shown, false},
	} {
		if got := h.loggedBefore(span{seenBy: now.Add(-c.seen)}, c.second); got != c.want {
			t.Errorf("%+v gave %v", c, got)
		}
	}
}
