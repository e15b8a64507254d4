package heal

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
	"binlogmend/internal/stop"
)

// watch follows the binlog from its present end, whatever the replicas do, until ctx ends.
func (h *Healer) watch(ctx context.Context) {
	const firstPause, longestPause = 250 * time.Millisecond, 5 * time.Second
	w := watcher{Healer: h, serverID: 1<<31 | rand.Uint32()}
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		from := w.next
		err := w.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		h.log.Warn("heal cannot watch the binlog, and will try again", "cause", err)
		if w.next != from {
			pause = firstPause
		}
		if stop.Is(err) { // a table that it misses is seen again at its next write
			w.next = binlog.Position{}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

type watcher struct {
	*Healer
	serverID  uint32
	next      binlog.Position // where to go on; zero for the end of the binlog
	foldsCase bool            // the primary has lower_case_table_names
}

func (w *watcher) follow(ctx context.Context) error {
	facts, err := w.server.FreshFacts(ctx)
	if err != nil {
		return err
	}
	if facts.Position.File == "" {
		return errors.New("the primary's account cannot see where the binlog ends: GRANT REPLICATION CLIENT")
	}
	if w.next.File == "" {
		w.next = facts.Position
	}
	folding := facts.Variables["lower_case_table_names"]
	w.foldsCase = folding == "1" || folding == "2"
	dump, err := w.binlog.Dump(ctx, w.next, w.serverID)
	if err != nil {
		return err
	}
	defer dump.Close()
	for {
		e, err := dump.Next()
		if err != nil {
			return err
		}
		w.next = dump.At()
		w.look(e, dump.Format().Checksum)
		if e.Type() != binlog.FormatEvent {
			w.next.Offset += uint64(len(e))
		}
	}
}

// look ignores an event that it cannot read: the replicas' path reports those.
func (w *watcher) look(e binlog.Event, checksum bool) {
	switch e.Type() {
	case binlog.TableMapEvent:
		if len(e) < binlog.TableHeadSize || e.TableID() != 0 {
			return
		}
		if m, err := binlog.ParseTableMap(e, checksum); err == nil {
			w.agenda.sawZero(m.Table, w.next)
		}
	case binlog.QueryEvent:
		if q, err := binlog.ParseQuery(e, checksum); err == nil && string(q.Text) != "BEGIN" {
			w.lookAtStatement(q)
		}
	default:
	}
}

func (w *watcher) lookAtStatement(q binlog.Query) {
	const longestHead, mostTokens = 16 << 10, 24
	head := sqltext.Decode(string(q.Text[:min(len(q.Text), longestHead)]))
	tokens := sqltext.Leading(head, sqltext.ModeOf(q), mostTokens)
	if tokens.Is(0, "FLUSH") {
		w.agenda.sawFlush()
	}
	table, altered := alteredTable(tokens, string(q.Database))
	if !altered {
		return
	}
	if w.foldsCase {
		table = binlog.TableName{Database: strings.ToLower(table.Database), Name: strings.ToLower(table.Name)}
	}
	w.agenda.sawAlter(table, w.next)
}

// alteredTable knows the statements that the server runs as an ALTER TABLE.
//
//	ALTER [ONLINE] [IGNORE] TABLE name    CREATE [UNIQUE] INDEX ... ON name    DROP INDEX ... ON name
func alteredTable(tokens sqltext.Tokens, database string) (table binlog.TableName, found bool) {
	i := 1
	for tokens.Is(i, "ONLINE", "OFFLINE", "IGNORE", "UNIQUE", "FULLTEXT", "SPATIAL") {
		i++
	}
	switch {
	case tokens.Is(0, "ALTER") && tokens.Is(i, "TABLE"):
		i = tokens.Skip(i+1, "IF", "EXISTS")
	case tokens.Is(0, "CREATE", "DROP") && tokens.Is(i, "INDEX") && tokens.Index("ON") > i:
		i = tokens.Index("ON") + 1
	default:
		return table, false
	}
	database, name, next := tokens.Qualified(i, database)
	return binlog.TableName{Database: database, Name: name}, next > i && database != ""
}
