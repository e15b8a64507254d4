package archive

import (
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
)

// chunkSize is where a chunk or a block is full: small enough to stay in the processor's cache.
const chunkSize = 128 << 10

// chunk is whole events of one file, laid end to end. An empty one only tells the file's format.
type chunk struct {
	start  binlog.Position
	format *binlog.Format
	data   []byte

	last      binlog.Type // of its last event, if it came from the primary
	rotatesTo string      // the file that its last event names, if that is a Rotate
}

func (c *chunk) end() binlog.Position {
	return binlog.Position{File: c.start.File, Offset: c.start.Offset + uint64(len(c.data))}
}

// after is where the binlog goes on.
func (c *chunk) after() binlog.Position {
	if c.rotatesTo != "" {
		return startOf(c.rotatesTo)
	}
	return c.end()
}

// from leaves out the events before an offset. It reports whether one starts there.
func (c *chunk) from(offset uint64) (chunk, bool) {
	rest := *c
	for rest.start.Offset < offset {
		size := binlog.Event(rest.data).Size()
		rest.data, rest.start.Offset = rest.data[size:], rest.start.Offset+uint64(size)
	}
	return rest, rest.start.Offset == offset
}

// gatherer makes chunks of a dump. They stay valid, and never change.
type gatherer struct {
	dump primary.Dump
	slab []byte       // chunks are cut from its free end
	held binlog.Event // the dump's latest event, if it belongs to the next chunk
	err  error        // to give after the chunk before it
}

// next gives what has arrived. Unless it may wait, that can be nothing, which has no format.
func (g *gatherer) next(wait bool) (chunk, error) {
	e := g.read(wait)
	if e == nil {
		return chunk{}, g.err
	}
	c := chunk{start: g.dump.At(), format: g.dump.Format()}
	if isRepeated(e) {
		return c, nil
	}
	if len(e) > cap(g.slab) {
		g.slab = make([]byte, 0, max(chunkSize, len(e)))
	}
	for c.data = g.slab; e != nil; e = g.read(false) {
		if len(c.data) > 0 && (e.Type() == binlog.FormatEvent || len(c.data)+len(e) > cap(c.data)) {
			g.held = e
			break
		}
		clearInUse(e)
		c.data, c.last = append(c.data, e...), e.Type()
		if c.last == binlog.RotateEvent {
			next, _ := binlog.ParseRotate(e, c.format.Checksum) // the next file names itself too
			c.rotatesTo = next.File
			break
		}
	}
	g.slab = nil // an empty rest would keep a large event alive
	if len(c.data) < cap(c.data) {
		g.slab = c.data[len(c.data):]
	}
	return c, nil
}

func (g *gatherer) read(wait bool) (e binlog.Event) {
	switch {
	case g.held != nil:
		e, g.held = g.held, nil
	case g.err != nil:
	case wait:
		e, g.err = g.dump.Next()
	default:
		e, g.err = g.dump.Arrived()
	}
	if g.err != nil {
		return nil
	}
	return e
}

// isRepeated reports whether e is the Format_description of a dump that starts later in its file.
func isRepeated(e binlog.Event) bool { return e.Type() == binlog.FormatEvent && e.LogPos() == 0 }

// clearInUse undoes the one change that a file's bytes ever undergo, so that sums and comparisons hold.
func clearInUse(e binlog.Event) {
	if e.Type() == binlog.FormatEvent {
		e.SetFlags(e.Flags() &^ binlog.FlagInUse)
	}
}
