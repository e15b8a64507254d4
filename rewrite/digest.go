package rewrite

import (
	"encoding/binary"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	"binlogmend/internal/evidence/reading"
)

// digest sums up what, beyond its bytes, decided a transaction. It is part of a detour's name.
type digest struct {
	parts    map[string]bool // the rules and the doubts
	series   []uint32        // of the witnesses' decisions, ascending
	events   uint32          // that needed a choice, so far
	bySchema uint32          // a sum of what the schema left of them
}

func (d *digest) add(part string) {
	if d.parts == nil {
		d.parts = map[string]bool{}
	}
	d.parts[part] = true
}

// addEvent notes what the schema left of an event. That matters only beside a
// rule or a doubt, with which the event could go out in another way next time.
// Offsets stay out of it, so that transactions of one shape share a detour.
func (d *digest) addEvent(left reading.Graph, narrowed bool) {
	d.events++
	if !narrowed {
		return
	}
	text := binary.LittleEndian.AppendUint32(nil, d.events)
	for _, row := range left {
		text = binary.LittleEndian.AppendUint32(text, uint32(row.Table))
	}
	d.bySchema = crc32.Update(d.bySchema, crc32.IEEETable, text)
}

// addSeries notes a witness's decision. What it says stays out, so that a run of decided transactions shares a detour.
func (d *digest) addSeries(series uint32) {
	if i, found := slices.BinarySearch(d.series, series); !found {
		d.series = slices.Insert(d.series, i, series)
	}
}

func (d *digest) onlyWitnesses() bool { return len(d.series) > 0 && len(d.parts) == 0 }

func (d *digest) sum() uint32 {
	if len(d.parts) == 0 && len(d.series) == 0 {
		return 0
	}
	var sum uint32
	if len(d.parts) > 0 {
		text := strings.Join(slices.Sorted(maps.Keys(d.parts)), "\n")
		sum = crc32.Update(d.bySchema, crc32.IEEETable, []byte(text))
	}
	for _, series := range d.series {
		sum = crc32.Update(sum, crc32.IEEETable, binary.LittleEndian.AppendUint32(nil, series))
	}
	return max(sum, 1)
}
