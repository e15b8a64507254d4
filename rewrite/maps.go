package rewrite

import (
	"bytes"
	"encoding/binary"

	"binlogmend/internal/mysql/binlog"
)

// layoutCache keeps layouts by the bytes of their maps, so that a statement
// that has been seen before costs no parsing and no allocation.
type layoutCache struct {
	key     []byte // of the run being read: for each map, a size (4) and its body
	last    *layout
	layouts map[string]*layout
	size    int
}

const maxCachedKeys = 256 << 10 // bytes; a layout takes some tens of times its key

// get gives the layout of a run of maps.
func (c *layoutCache) get(run []byte, checksum bool) (*layout, error) {
	if c.last != nil && hasKey(run, checksum, c.last.key) {
		return c.last, nil
	}
	c.setKey(run, checksum)
	l := c.layouts[string(c.key)]
	if l == nil {
		l = newLayout()
		if err := l.addKey(c.key); err != nil {
			return nil, err
		}
		c.size += len(c.key)
		if c.layouts == nil || c.size > maxCachedKeys {
			c.layouts, c.size = map[string]*layout{}, len(c.key)
		}
		l.key = bytes.Clone(c.key)
		c.layouts[string(c.key)] = l
	}
	c.last = l
	return l, nil
}

func (c *layoutCache) setKey(run []byte, checksum bool) {
	c.key = c.key[:0]
	for _, e := range binlog.Events(run) {
		body := e.Body(checksum)
		c.key = append(binary.LittleEndian.AppendUint32(c.key, uint32(len(body))), body...)
	}
}

// hasKey reports whether setKey would make that key, and copies nothing.
func hasKey(run []byte, checksum bool, key []byte) bool {
	for _, e := range binlog.Events(run) {
		body := e.Body(checksum)
		end := 4 + len(body)
		if end > len(key) || int(binary.LittleEndian.Uint32(key)) != len(body) || !bytes.Equal(key[4:end], body) {
			return false
		}
		key = key[end:]
	}
	return len(key) == 0
}

// extend adds a run to the maps that are still in force.
func (c *layoutCache) extend(l *layout, run []byte, checksum bool) (*layout, error) {
	c.setKey(run, checksum)
	if cached := l.key; cached != nil {
		l = newLayout()
		if err := l.addKey(cached); err != nil {
			return nil, err
		}
	}
	return l, l.addKey(c.key)
}

func (l *layout) addKey(key []byte) error {
	var maps []binlog.TableMap
	for c := binlog.NewCursor(key); c.Offset() < len(key); {
		m, err := binlog.ParseTableMap(binlog.NewEvent(binlog.Header{}, c.Bytes(int(c.Uint(4))), false), false)
		if err != nil {
			return err
		}
		maps = append(maps, m)
	}
	return l.add(maps)
}

// mendMaps reads a whole run of Table_maps, since only then is it known who shares an id.
func (r *Rewriter) mendMaps(first binlog.Event) error {
	start := r.in.next
	run, timestamp, err := r.readMaps(first)
	if err != nil {
		return err
	}
	var l *layout
	inForce, hadRows := r.stmt.layout, r.stmt.hadRows
	if inForce == nil {
		l, err = r.layouts.get(run, r.tx.Checksum)
	} else {
		r.endStatement()
		l, err = r.layouts.extend(inForce, run, r.tx.Checksum)
	}
	if err != nil {
		return r.refusal(Corrupt, start, nil, err.Error())
	}
	s := &r.stmt
	s.layout, s.partial, s.hadRows = l, inForce != nil, hadRows
	s.finding.At, s.finding.Timestamp, s.finding.Bad = Position{File: r.tx.Start.File, Offset: start}, timestamp, l.bad
	if hadRows && len(l.fresh) > 0 {
		// A replica opens a statement's tables at its first rows, and ignores later maps.
		r.refuse(r.refusal(NoMap, start, l.names(l.fresh), "the map comes after the statement's first rows"))
	}
	r.in.next += uint64(len(run))
	s.firstRows = r.in.next
	changed, err := r.out.maps(run, l.mapIDs)
	r.verdict.Changed = r.verdict.Changed || changed
	return err
}

// readMaps gives the run of maps that comes next, in one piece, and the timestamp of its last.
func (r *Rewriter) readMaps(first binlog.Event) (run []byte, timestamp uint32, err error) {
	timestamp, end := first.Timestamp(), r.in.next+uint64(len(first))
	for end < r.in.end {
		e, role, err := r.event(end)
		if err != nil {
			return nil, 0, err
		}
		if role != binlog.RoleTableMap {
			break
		}
		timestamp, end = e.Timestamp(), end+uint64(len(e))
	}
	run, err = r.in.between(r.in.next, end)
	return run, timestamp, err
}

// send writes a Rows event whole, under an id.
func (r *Rewriter) send(e binlog.Event, id uint64) error {
	if e.TableID() == id {
		return r.out.copy(e)
	}
	r.verdict.Changed = true
	return r.out.renumbered(e, id)
}
