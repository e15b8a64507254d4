package differential

import (
	"context"
	"slices"
	"strings"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/stream"
)

// trueReading gives the statement with only its true rows, or nil if they are not among the readings that are left.
func trueReading(s *reading.Statement, truth logged) *reading.Statement {
	var owners []string // of each byte
	for _, r := range truth.runs {
		owners = append(owners, slices.Repeat([]string{r.table}, len(r.data))...)
	}
	only := *s
	only.Events, only.Notes = slices.Clone(s.Events), nil
	for i, e := range only.Events {
		only.Events[i].Readings = e.Readings.Keep(func(row reading.Row) bool { return owners[row.Start] == s.Tables[row.Table].Name.Name })
		if len(only.Events[i].Readings) == 0 {
			return nil
		}
		owners = owners[len(e.Rows.Data):]
	}
	return &only
}

// crossExamined first asks the product's evidence whether the true reading alone is possible. A false
// rule then shows at once, and not only in the rare statement where just one other reading is left.
type crossExamined struct {
	stream.Evidence
	replay *replay
}

func (c crossExamined) Narrow(ctx context.Context, s *reading.Statement) error {
	t := c.replay.t
	truth := c.replay.unjudged[slices.IndexFunc(c.replay.unjudged, func(l logged) bool { return l.start == s.Start })]
	only := trueReading(s, truth)
	if only == nil {
		t.Fatalf("the bytes rule out the true reading of the statement at %d: %v", s.Start, truth.runs)
	}
	for i, e := range only.Events { // each row twice, since keys are consulted only for rows in doubt
		only.Events[i].Readings = nil
		for _, row := range e.Readings {
			only.Events[i].Readings = append(only.Events[i].Readings, row, row)
		}
	}
	if err := c.Evidence.Narrow(ctx, only); err != nil {
		return err
	}
	if strings.Contains(strings.Join(only.Notes, ""), "allows none of the readings") {
		t.Errorf("the schema rules out the true reading of the statement at %d: %v", s.Start, truth.runs)
	}
	return c.Evidence.Narrow(ctx, s)
}
