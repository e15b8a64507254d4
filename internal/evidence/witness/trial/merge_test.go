package trial

import (
	"strings"
	"testing"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/evidence/witness/stored"
	"binlogmend/internal/mysql/binlog"
)

func inD(name string) binlog.TableName { return binlog.TableName{Database: "d", Name: name} }

// mergeTrial has the tables a, p and q, and m, which merges p and q and inserts into q.
// A statement such as "am+1" maps a and m, and inserts a 1 into either.
func mergeTrial(t *testing.T, statements string, before, after holds, oldServers bool) *Trial {
	stretch := history.New(at(0), []binlog.TableName{inD("a"), inD("m"), inD("p"), inD("q")})
	for n, text := range strings.Fields(statements) {
		sign := strings.IndexAny(text, "+-")
		e := history.Event{At: at(n), Transaction: &history.Transaction{Start: at(n).Offset, End: at(n + 1).Offset}, Change: binlog.Insert, Data: []byte{0xfe, text[sign+1] - '0'}}
		if text[sign] == '-' {
			e.Change = binlog.Delete
		}
		doubt := &history.Doubt{Key: reading.Key{At: e.At}, Transaction: e.Transaction}
		for i, name := range strings.Split(text[:sign], "") {
			e.Tables = append(e.Tables, reading.NewTable(inD(name), []binlog.Column{{Type: binlog.TypeTiny, Size: 1}}))
			e.Readings = append(e.Readings, reading.Row{End: 2, Table: int32(i)})
			doubt.Tables = append(doubt.Tables, inD(name))
		}
		doubt.Open = []*history.Event{stretch.Add(e)}
		if len(e.Tables) > 1 {
			stretch.Doubts = append(stretch.Doubts, doubt)
		}
	}
	trial := New(stretch, false, inD("m"), inD("p"), inD("q"))
	for _, twin := range trial.Twins {
		twin.Before = &stored.Table{Name: twin.Name, Columns: []stored.Column{stored.NewColumn("n", "tinyint(4)", "", "NO", "")}}
		options := "ENGINE=MyISAM"
		if twin.Name == inD("m") {
			options = "ENGINE=MRG_MyISAM INSERT_METHOD=LAST UNION=(`p`,`q`)"
		}
		if err := twin.Before.Define("CREATE TABLE t (n tinyint) " + options); err != nil {
			t.Fatal(err)
		}
		twin.After = twin.Before
	}
	if !trial.FollowMerge(inD("m")) {
		t.Fatal("the MERGE table is not followed")
	}
	trial.OldServers = oldServers
	trial.Begin()
	before.answer(trial.Before())
	after.answer(trial.After())
	return trial
}

func TestMergeTables(t *testing.T) {
	for _, c := range []struct {
		name, statements string
		before, after    holds
		want             string // for each statement in doubt, the table that gets its row, or why none does
	}{
		{"an insert goes to the last part", "am+1 am+2", "", "q1 a2", "m a"},
		{"and to no other", "am+1", "", "p1", "drift"},
		{"a delete is from any part", "am-1 am-2 am-3", "p1 q2 a3 p3", "p3", "m m a"},
		{"even if the log does not tell which", "ma-1 ma-1", "p1 q1", "", "m m"},
		{"a part loses a row with no event of its own", "aq+1 m-1", "", "", "q"},
		{"the part is safer to delete from", "mq-1", "q1", "", "q"},
		{"a table that is mapped before it may lose its rows", "qm+1", "", "q1", "m"},
		{"so a delete may have no safe reading", "qm-1", "q1", "", "table"},
		{"nor may a row that came and went elsewhere", "apm+1 apm-1", "", "", "table table"},
		{"a row came and went", "pa+1 pa-1 m-2", "q2", "", "p p"},
		{"while a replica might have found it by its key", "pa+1 m-2 pa-1", "q2", "", "table table"},
		{"what is left depends on the part that the replica picks", "m-1 pq-1", "p1 q1", "", "table"},
	} {
		t.Run(c.name, func(t *testing.T) {
			mustGiveRowsTo(t, mergeTrial(t, c.statements, c.before, c.after, false), c.want)
		})
	}
}

func TestOldServersDropNoRowsBesideAMergeTable(t *testing.T) {
	mustGiveRowsTo(t, mergeTrial(t, "qm+1 qm-2", "q2", "q1", true), "m q")
}

func mustGiveRowsTo(t *testing.T, trial *Trial, want string) {
	t.Helper()
	result, err := trial.Decide(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, v := range result.Verdicts {
		if v.Obstacle != nil {
			got = append(got, string(v.Obstacle.Cause))
		} else {
			got = append(got, v.Tables[result.reading(v.Open[0])[0].Table].Name)
		}
	}
	if strings.Join(got, " ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
