package rewrite_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/rewrite"
	"binlogmend/test/corpus"
)

var update = flag.Bool("update", false, "write the transcripts in testdata anew")

// TestTranscripts shows each capture before and after, for a person to review.
// What is right is checked elsewhere, against rows.tsv.
func TestTranscripts(t *testing.T) {
	for _, c := range corpus.All(t) {
		t.Run(c.Name, func(t *testing.T) {
			about, _, _ := strings.Cut(c.Scenario, "\n")
			got, read := about+"\n", readCapture(t, c)
			for _, tx := range read.transactions {
				got += "\n" + transcript(t, read.parser(t), tx)
			}
			path := filepath.Join("testdata", "transcripts", c.Name+".txt")
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if want, err := os.ReadFile(path); err != nil || got != string(want) {
				t.Errorf("%s differs (%v); if this is right, run with -update:\n%s", path, err, got)
			}
		})
	}
}

func transcript(t *testing.T, parser *replication.BinlogParser, tx *rewrite.Transaction) string {
	verdict, out := repair(t, new(rewrite.Rewriter), tx)
	if len(verdict.Refusals) > 0 {
		return verdict.Refusals[0].Error() + "\n"
	}
	if !verdict.Changed {
		return fmt.Sprintf("%s is sound\n", tx.Start)
	}
	const maxLines = 12
	lines := []string{fmt.Sprintf("%s grows by %d bytes", tx.Start, len(out)-len(tx.Events))}
	for _, m := range align(t, tx, out) {
		var before string
		var after []string
		for _, piece := range m.pieces {
			rows := decode(t, parser, piece)
			if parsed, err := binlog.ParseTableMap(piece, false); err == nil && piece.Type() == binlog.TableMapEvent {
				before, after = "map", []string{fmt.Sprintf("id %-10d %s", parsed.ID, parsed.Table)}
			} else if len(rows) > 0 {
				before = (binlog.Insert + binlog.Change(piece.Type()-binlog.WriteRowsEvent)).String()
				after = append(after, describeRows(piece, rows))
			}
		}
		if before == "" {
			continue
		}
		if len(after) > 3 {
			after = slices.Replace(after, 2, len(after)-1, fmt.Sprintf("... %d more", len(after)-3))
		}
		logged := fmt.Sprintf("%8d  %-6s id %-10d => ", m.offset, before, m.original.TableID())
		lines = append(lines, logged+strings.Join(after, "\n"+strings.Repeat(" ", len(logged))))
	}
	if len(lines) > maxLines+1 {
		lines = slices.Replace(lines, maxLines-2, len(lines)-2, fmt.Sprintf("          ... %d more events", len(lines)-maxLines))
	}
	return strings.Join(lines, "\n") + "\n"
}

func describeRows(e binlog.Event, rows []string) string {
	text := fmt.Sprintf("id %-10d %s x%d, log_pos %d", e.TableID(), rows[0], len(rows), e.LogPos())
	if e.EndsStatement() {
		text += ", ends the statement"
	}
	return text
}
