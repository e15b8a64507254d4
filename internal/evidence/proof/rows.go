package proof

import (
	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// rows lists each row of each reading of a statement. Offsets run on from one event to the next.
type rows struct {
	statement *reading.Statement
	list      []row // by start
	end       uint32
	recent    [32]images
}

type row struct {
	reading.Row
	event int32
	base  uint32 // the offset of its event
}

func (r row) start() uint32 { return r.base + r.Start }
func (r row) end() uint32   { return r.base + r.End }

type images struct {
	row           int32 // its index, plus one
	before, after []reading.Value
}

func newRows(s *reading.Statement) *rows {
	r := &rows{statement: s}
	for i := range s.Events {
		for _, candidate := range s.Events[i].Readings {
			r.list = append(r.list, row{candidate, int32(i), r.end})
		}
		r.end += uint32(len(s.Events[i].Rows.Data))
	}
	return r
}

func (r *rows) change(i int32) binlog.Change { return r.statement.Events[r.list[i].event].Rows.Change }

func (r *rows) bytes(i int32) []byte {
	row := r.list[i]
	return r.statement.Events[row.event].Rows.Data[row.Start:row.End]
}

func (r *rows) images(i int32) images {
	known := &r.recent[int(i)%len(r.recent)]
	if known.row != i+1 {
		known.row = i + 1
		known.before, known.after = r.statement.Images(&r.statement.Events[r.list[i].event], r.list[i].Row)
	}
	return *known
}

// agrees reports whether a row passes a check against an earlier one.
func (r *rows) agrees(c check, earlier, row int32) bool {
	source, target := r.images(earlier), r.images(row)
	if c.isSource {
		source, target = target, source
	}
	for _, column := range c.copies {
		image := source.after
		if column.old {
			image = source.before
		}
		v, w := image[column.source], target.after[column.target]
		if !v.Equal(w) && !v.Absent && !w.Absent && (column.nullsAgree || !v.Null && !w.Null) {
			return false
		}
	}
	return true
}
