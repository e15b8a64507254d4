package proof

import (
	"encoding/binary"
	"hash/fnv"
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// chains knows what each row does to the values of its table's unique keys.
// Values are compared as bytes: those that are equal so are equal in any collation.
type chains struct {
	rows     *rows
	keys     [][][]int // for each table, the columns of each key that counts
	compared [][]int   // for each table, the columns in which a before image repeats the last after image

	// Tables with the same columns and keys find the same values in the same bytes, so they share a shape.
	shapes []*shape          // for each table
	last   map[uint64]uint32 // by the hash of a shape's value: the start of the last row that touches it
	name   []byte            // room to spell a value
}

// shape holds the touches of the latest row.
type shape struct {
	id      int
	start   uint32 // of that row, plus one
	touches []touch
}

// touch is a row's need for a key value to be taken or free, and how it leaves it.
type touch struct {
	hash          uint64
	until         uint32 // the start of the last row that may touch this value
	key           uint8  // a table has at most 64
	needs, leaves bool
}

// fact is a touch of a value that will be touched again.
type fact struct {
	row, table int32 // the row's index is one less, so that the zero value is no fact
	until      uint32
	key        uint8
	leaves     bool
}

// maxFacts bounds the touches that a state remembers. To forget one only rules less out.
const maxFacts = 6

// facts are the latest touch of each of some values, oldest first.
type facts [maxFacts]fact

func newChains(s *setting, r *rows) *chains {
	c := &chains{rows: r, keys: s.usableKeys(), compared: make([][]int, len(s.Tables)), last: map[uint64]uint32{}}
	for i, table := range s.Tables {
		for j, column := range table.Columns {
			if column.loggedExactly() {
				c.compared[i] = append(c.compared[i], j)
			}
		}
		c.shapes = append(c.shapes, c.shapeFor(i))
	}
	for row := range r.all() {
		if shape := c.shapes[row.table]; c.readTouches(shape, row) {
			for _, t := range shape.touches {
				c.last[t.hash] = row.start
			}
		}
	}
	for _, shape := range c.shapes {
		shape.start = 0
	}
	return c
}

func (c *chains) shapeFor(table int) *shape {
	tables := c.rows.statement.Tables
	for earlier, shape := range c.shapes {
		if slices.Equal(tables[earlier].Columns, tables[table].Columns) && slices.EqualFunc(c.keys[earlier], c.keys[table], slices.Equal) {
			return shape
		}
	}
	return &shape{id: table}
}

// readTouches gives a shape the touches of a row, but for their until. It reports whether they are new to it.
func (c *chains) readTouches(shape *shape, row row) bool {
	keys := c.keys[row.table]
	if len(keys) == 0 || shape.start == row.start+1 {
		return false
	}
	shape.start, shape.touches = row.start+1, shape.touches[:0]
	images := c.rows.images(row.index)
	for key, columns := range keys {
		before, after := holdsValue(images.before, columns), holdsValue(images.after, columns)
		stays := before && after && equalIn(columns, images.before, images.after)
		if before {
			shape.touches = append(shape.touches, touch{hash: c.hash(shape, key, columns, images.before), key: uint8(key), needs: true, leaves: stays})
		}
		if after && !stays {
			shape.touches = append(shape.touches, touch{hash: c.hash(shape, key, columns, images.after), key: uint8(key), leaves: true})
		}
	}
	return true
}

func (c *chains) touches(row row) []touch {
	shape := c.shapes[row.table]
	if c.readTouches(shape, row) {
		for i, t := range shape.touches {
			shape.touches[i].until = c.last[t.hash]
		}
	}
	return shape.touches
}

// hash only says how long a value is worth remembering. Two values with one hash are never taken for each other.
func (c *chains) hash(shape *shape, key int, columns []int, image []reading.Value) uint64 {
	c.name = binary.AppendUvarint(binary.AppendUvarint(c.name[:0], uint64(shape.id)), uint64(key))
	for _, i := range columns {
		c.name = append(binary.AppendUvarint(c.name, uint64(len(image[i].Bytes))), image[i].Bytes...)
	}
	hash := fnv.New64a()
	hash.Write(c.name)
	return hash.Sum64()
}

// holdsValue reports whether there is an image, and a key holds no NULL in it.
func holdsValue(image []reading.Value, key []int) bool {
	return image != nil && !slices.ContainsFunc(key, func(i int) bool { return image[i].Null })
}

func equalIn(columns []int, a, b []reading.Value) bool {
	return !slices.ContainsFunc(columns, func(i int) bool { return !a[i].Equal(b[i]) })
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
	for i, t := range s.Tables {
		if !inDoubt[i] {
			continue
		}
		for _, key := range s.enforcedKeys(t) {
			if !slices.ContainsFunc(key, func(column int) bool { return !t.Columns[column].loggedExactly() }) {
				keys[i] = append(keys[i], key)
			}
		}
	}
	return keys
}

// enforcedKeys gives the unique keys that the logged rows of a table have kept to.
func (s *setting) enforcedKeys(t *Table) [][]int {
	switch {
	case t.Cascades, !t.engine().unique:
		return nil
	case !t.transactional() && s.count((*Table).merges) > 0: // a MERGE table's rows are logged as its own, but stored in MyISAM tables
		return nil
	case !t.transactional():
		return t.Keys
	case s.mayUndo:
		return nil
	case !s.hasOption(relaxedUniqueChecks):
		return t.Keys
	case t.PrimaryKey: // with unique_checks = 0, InnoDB may let a duplicate into any other
		return t.Keys[:1]
	}
	return nil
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
func (c *chains) follow(known *facts, row row, limit int) (next facts, ok bool) {
	touches := c.touches(row)
	kept := make([]fact, 0, 2*maxFacts)
	for _, f := range known {
		if f.row == 0 {
			break
		}
		i := slices.IndexFunc(touches, func(t touch) bool { return c.sameValue(f, t, row) })
		switch {
		case i >= 0 && (f.leaves != touches[i].needs || f.leaves && !c.continues(f, row)):
			return next, false
		case i < 0 && f.until >= row.end:
			kept = append(kept, f)
		}
	}
	for _, t := range touches {
		if t.until >= row.end {
			kept = append(kept, fact{row: row.index + 1, table: row.table, until: t.until, key: t.key, leaves: t.leaves})
		}
	}
	copy(next[:], kept[max(0, len(kept)-limit):])
	return next, true
}

func (c *chains) sameValue(f fact, t touch, row row) bool {
	if f.table != row.table || f.key != t.key || f.until != t.until {
		return false
	}
	return equalIn(c.keys[row.table][t.key], c.touched(f.row-1, f.leaves), c.touched(row.index, t.leaves))
}

// touched gives the image in which a row has the value that it touches.
func (c *chains) touched(row int32, leaves bool) []reading.Value {
	if leaves {
		return c.rows.images(row).after
	}
	return c.rows.images(row).before
}

// continues reports whether a row starts from what an earlier one left.
func (c *chains) continues(earlier fact, row row) bool {
	return equalIn(c.compared[row.table], c.rows.images(earlier.row-1).after, c.rows.images(row.index).before)
}
