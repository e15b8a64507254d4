package proof

import (
	"encoding/binary"
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// chains holds what each row does to the values of its table's unique keys.
// Values are compared as bytes: those that are equal so are equal in any collation.
type chains struct {
	rows     *rows
	touches  []touch
	first    []int32  // for each row and one more, where its touches start
	last     []uint32 // for each value, the start of the last row that touches it
	keys     [][][]int
	compared [][]int // for each table, the columns in which a before image repeats the last after image
}

// touch is a row's need for a key value to be taken or free, and how it leaves it.
type touch struct {
	value, row    int32
	needs, leaves bool
}

// maxFacts bounds the touches that a state remembers. To forget one only rules less out.
const maxFacts = 6

// facts are the latest touches of values that will be touched again: indexes plus one, oldest first.
type facts [maxFacts]int32

func newChains(s *setting, r *rows) *chains {
	c := &chains{rows: r, keys: s.usableKeys(), compared: make([][]int, len(s.Tables)), first: make([]int32, 1, len(r.list)+1)}
	for i, table := range s.Tables {
		for j, column := range table.Columns {
			if column.loggedExactly() {
				c.compared[i] = append(c.compared[i], j)
			}
		}
	}
	values := map[string]int32{}
	var name []byte
	value := func(row row, key int, image []reading.Value) int32 {
		name = keyName(name[:0], row.Table, key, c.keys[row.Table][key], image)
		if len(name) == 0 {
			return -1
		}
		id, known := values[string(name)]
		if !known {
			id = int32(len(c.last))
			values[string(name)], c.last = id, append(c.last, 0)
		}
		c.last[id] = row.start()
		return id
	}
	for i, row := range r.list {
		for key := range c.keys[row.Table] {
			images := r.images(int32(i))
			before, after := value(row, key, images.before), value(row, key, images.after)
			if before >= 0 {
				c.touches = append(c.touches, touch{before, int32(i), true, before == after})
			}
			if after >= 0 && after != before {
				c.touches = append(c.touches, touch{after, int32(i), false, true})
			}
		}
		c.first = append(c.first, int32(len(c.touches)))
	}
	return c
}

// keyName spells a key's value in an image. It is empty if there is no image or the key holds NULL.
func keyName(name []byte, table int32, key int, columns []int, image []reading.Value) []byte {
	if image == nil {
		return name
	}
	name = binary.AppendUvarint(binary.AppendUvarint(name, uint64(table)), uint64(key))
	for _, i := range columns {
		if image[i].Null {
			return name[:0]
		}
		name = append(binary.AppendUvarint(name, uint64(len(image[i].Bytes))), image[i].Bytes...)
	}
	return name
}

// usableKeys gives, for each table with a row in doubt, the keys whose every change is logged.
func (s *setting) usableKeys() [][][]int {
	keys := make([][][]int, len(s.Tables))
	inDoubt := make([]bool, len(s.Tables))
	for i := range s.statement.Events {
		e := &s.statement.Events[i]
		if !allPresent(e.Rows.Present, e.Rows.Width) || e.Rows.Change == binlog.Update && !allPresent(e.Rows.PresentAfter, e.Rows.Width) {
			return keys
		}
		e.Readings.InDoubt(func(r reading.Row) { inDoubt[r.Table] = true })
	}
	// A MERGE table's rows are logged as its own, but stored in MyISAM tables.
	merged := s.count((*Table).merges) > 0
	for i, t := range s.Tables {
		if !inDoubt[i] || t.Cascades || !t.engine().unique || merged && !t.engine().transactional || s.undoes && t.engine().transactional {
			continue
		}
		for _, key := range t.Keys {
			if !slices.ContainsFunc(key, func(column int) bool { return !t.Columns[column].loggedExactly() }) {
				keys[i] = append(keys[i], key)
			}
		}
	}
	return keys
}

func allPresent(bitmap []byte, width int) bool {
	for i := range width {
		if !binlog.Bit(bitmap, i) {
			return false
		}
	}
	return true
}

// follow gives the facts after a row, at most limit of them, unless the row breaks a chain.
func (c *chains) follow(known facts, row int32, limit int) (next facts, ok bool) {
	first, touches, end := c.first[row], c.touches[c.first[row]:c.first[row+1]], c.rows.list[row].end()
	kept := make([]int32, 0, 2*maxFacts)
	for _, fact := range known {
		if fact == 0 {
			break
		}
		last := c.touches[fact-1]
		i := slices.IndexFunc(touches, func(t touch) bool { return t.value == last.value })
		switch {
		case i >= 0 && (last.leaves != touches[i].needs || last.leaves && !c.continues(last.row, row)):
			return next, false
		case i < 0 && c.last[last.value] >= end:
			kept = append(kept, fact)
		}
	}
	for i, t := range touches {
		if c.last[t.value] >= end {
			kept = append(kept, first+int32(i)+1)
		}
	}
	copy(next[:], kept[max(0, len(kept)-limit):])
	return next, true
}

// continues reports whether a row starts from what an earlier one left.
func (c *chains) continues(earlier, row int32) bool {
	left, found := c.rows.images(earlier).after, c.rows.images(row).before
	return !slices.ContainsFunc(c.compared[c.rows.list[row].Table], func(i int) bool { return !left[i].Equal(found[i]) })
}
