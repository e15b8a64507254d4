package rewrite

import (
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

func (c *layoutCache) get() (*layout, error) {
	if c.last != nil && c.last.key == string(c.key) {
		return c.last, nil
	}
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
		l.key = string(c.key)
		c.layouts[l.key] = l
	}
	c.last = l
	return l, nil
}

// extend adds the run being read to the maps that are still in force.
func (c *layoutCache) extend(l *layout) (*layout, error) {
	if cached := l.key; cached != "" {
		l = newLayout()
		if err := l.addKey([]byte(cached)); err != nil {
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
func (r *Rewriter) mendMaps() error {
	start := r.in.next
	timestamp, err := r.readMaps()
	if err != nil {
		return err
	}
	var l *layout
	inForce, hadRows := r.stmt.layout, r.stmt.hadRows
	if inForce == nil {
		l, err = r.layouts.get()
	} else {
		r.endStatement()
		l, err = r.layouts.extend(inForce)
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
	for _, id := range l.mapIDs {
		e, err := r.in.at(r.in.next)
		if err != nil {
			return err
		}
		r.in.next += uint64(len(e))
		if err := r.send(e, id); err != nil {
			return err
		}
	}
	s.firstRows = r.in.next
	return nil
}

// readMaps makes the cache's key from the run of maps that comes next.
func (r *Rewriter) readMaps() (timestamp uint32, err error) {
	key := r.layouts.key[:0]
	for offset := r.in.next; offset < r.in.end; {
		e, role, err := r.event(offset)
		if err != nil {
			return 0, err
		}
		if role != binlog.RoleTableMap {
			break
		}
		body := e.Body(r.tx.Checksum)
		key = append(binary.LittleEndian.AppendUint32(key, uint32(len(body))), body...)
		timestamp, offset = e.Timestamp(), offset+uint64(len(e))
	}
	r.layouts.key = key
	return timestamp, nil
}

// send writes a Table_map or Rows event whole, under an id.
func (r *Rewriter) send(e binlog.Event, id uint64) error {
	if e.TableID() == id {
		return r.out.copy(e)
	}
	r.verdict.Changed = true
	return r.out.renumbered(e, id)
}
