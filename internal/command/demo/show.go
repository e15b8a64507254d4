package demo

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"binlogmend/internal/mysql/binlog"
)

// show prints each statement of two readings of one binlog side by side.
func show(w io.Writer, before, after []binlog.Event) error {
	was, is := units(before), units(after)
	if len(was) != len(is) {
		return fmt.Errorf("the primary sent %d transactions, and the proxy %d", len(was), len(is))
	}
	for i, unit := range was {
		at := fmt.Sprintf("%s:%d", origin.File, int(unit[0].LogPos())-len(unit[0]))
		outcome := "unchanged"
		if len(is[i]) > len(unit) {
			outcome = "renumbered and split"
		} else if !slices.EqualFunc(unit, is[i], func(a, b binlog.Event) bool { return bytes.Equal(a, b) }) {
			outcome = "renumbered"
		}
		if i == 0 || len(unit) > 1 || len(was[i-1]) > 1 {
			fmt.Fprintln(w)
		}
		if len(unit) == 1 {
			fmt.Fprintf(w, "%-22s %s  %s\n", at, outcome, describe(unit)[0])
		} else {
			fmt.Fprintf(w, "%-22s %s\n", at, outcome)
			sideBySide(w, unit, is[i])
		}
	}
	return nil
}

// sideBySide puts each event beside the first of its pieces. The last piece is the one with its log_pos.
func sideBySide(w io.Writer, before, after []binlog.Event) {
	const line = "  %-42s | %s\n"
	fmt.Fprintf(w, line, "from the primary", "from the proxy")
	left, next := describe(before), 0
	for i, right := range describe(after) {
		fmt.Fprintf(w, line, left[next], right)
		left[next] = ""
		if after[i].LogPos() == before[next].LogPos() {
			next = min(next+1, len(before)-1)
		}
	}
}

// units groups events into transactions and lone statements, and drops those about files.
func units(events []binlog.Event) (all [][]binlog.Event) {
	open := false
	for _, e := range events {
		role := e.Role(false)
		if role == binlog.RoleFile {
			continue
		}
		if !open {
			all = append(all, nil)
		}
		all[len(all)-1] = append(all[len(all)-1], e)
		open = role == binlog.RoleBegin || open && role != binlog.RoleEnd
	}
	return all
}

// describe gives a line for each event, with the tables that a replica could take its id for.
func describe(unit []binlog.Event) (lines []string) {
	tables := map[uint64][]string{}
	for _, e := range unit {
		var rows binlog.Rows
		line := "COMMIT"
		if m, err := binlog.ParseTableMap(e, false); e.Type() == binlog.TableMapEvent && err == nil {
			tables[m.ID] = append(tables[m.ID], m.Table.Name)
			line = fmt.Sprintf("map   id %d is %s", m.ID, m.Table.Name)
		} else if rows.Parse(e, false) == nil {
			names := tables[e.TableID()]
			line = fmt.Sprintf("rows  id %d: %d bytes for %s", e.TableID(), len(rows.Data), strings.Join(names, " or "))
			if len(names) > 1 {
				line += "?"
			}
		} else if q, err := binlog.ParseQuery(e, false); e.Type() == binlog.QueryEvent && err == nil {
			line = shorten(string(q.Text))
		}
		lines = append(lines, line)
	}
	return lines
}

func shorten(statement string) string {
	const width = 64
	statement = strings.Join(strings.Fields(statement), " ")
	if len(statement) > width {
		return statement[:width-3] + "..."
	}
	return statement
}
