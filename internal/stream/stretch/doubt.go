package stretch

import (
	"cmp"
	"slices"

	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream"
)

// doubt takes in a statement that was refused for twins, from the original events that begin with it.
func (w *walker) doubt(original stream.Events, r *refusal, partial bool) error {
	d := &history.Doubt{Key: r.key, Timestamp: r.timestamp, Transaction: w.sharedTransaction(), Tables: r.Tables, Obstacle: r.obstacle}
	for _, earlier := range w.stretch.Doubts[max(len(w.stretch.Doubts)-8, 0):] {
		if slices.Equal(earlier.Tables, d.Tables) {
			d.Tables = earlier.Tables // there may be very many
		}
	}
	w.stretch.Doubts = append(w.stretch.Doubts, d)
	for _, table := range d.Tables {
		w.stretch.Track(table)
	}
	hadRows := false
	err := each(original, func(distance uint64, e binlog.Event) (more bool, err error) {
		switch e.Role(w.batch.Format.Checksum) {
		case binlog.RoleTableMap:
			partial = partial || hadRows
			if !partial {
				w.layout, err = w.layouts.with(w.layout, e, w.batch.Format.Checksum)
			}
			return !partial, err
		case binlog.RoleRows:
			hadRows = true
			w.doubtfulRows(d, r, distance, e)
			return !e.EndsStatement(), nil
		case binlog.RoleQuery, binlog.RoleBegin, binlog.RoleEnd:
			return false, nil
		}
		return true, nil
	})
	if err != nil {
		return err
	}
	d.Mapped = w.layout.names
	if partial {
		w.stretch.AddGap(d.At, "maps and rows are mixed in the statement")
	}
	return nil
}

func (w *walker) doubtfulRows(d *history.Doubt, r *refusal, distance uint64, e binlog.Event) {
	at := w.position(d.At.Offset + distance)
	readings := w.read(at, e, w.layout)
	if len(readings) == 0 {
		if len(w.rows.Data) > 0 {
			d.Obstacle = cmp.Or(d.Obstacle, history.Because(history.Gap, "the rows at %s cannot be read whole", at))
		}
		return
	}
	if narrowed := r.narrowed[at.Offset]; readings.Open() && len(narrowed) > 0 {
		readings = narrowed
		if !readings.Open() {
			d.Known = d.Known.Add(distance, readings)
		}
	}
	kept := w.keep(at, readings)
	switch {
	case !readings.Open():
	case kept != nil:
		d.Open = append(d.Open, kept)
	default: // its tables are not among those in doubt
		d.Obstacle = cmp.Or(d.Obstacle, history.Because(history.Gap, "a rule settles a part of this statement: remove the rule"))
	}
}
