package binlog

// Cursor reads untrusted bytes. A read past the end gives zeros and marks the
// cursor, so a parser reads all its fields and then asks Short once.
type Cursor struct {
	data  []byte
	at    int
	short bool
}

// NewCursor starts at the first byte of data.
func NewCursor(data []byte) Cursor { return Cursor{data: data} }

// Short reports whether any read went past the end.
func (c *Cursor) Short() bool { return c.short }

// Offset is the number of bytes read.
func (c *Cursor) Offset() int { return c.at }

// Bytes reads n bytes without copying them.
func (c *Cursor) Bytes(n int) []byte {
	if uint(n) > uint(len(c.data)-c.at) {
		c.short, c.at = true, len(c.data)
		return nil
	}
	c.at += n
	return c.data[c.at-n : c.at]
}

// Rest reads all that is left.
func (c *Cursor) Rest() []byte { return c.Bytes(len(c.data) - c.at) }

// Uint reads a little-endian number of n bytes, at most 8.
func (c *Cursor) Uint(n int) (v uint64) {
	for i, b := range c.Bytes(n) {
		v |= uint64(b) << (8 * uint(i) & 63)
	}
	return v
}

// Byte reads one byte.
func (c *Cursor) Byte() byte {
	if c.at >= len(c.data) {
		c.short = true
		return 0
	}
	c.at++
	return c.data[c.at-1]
}

// Count reads a length-encoded integer that counts things in an event, and so fits 31 bits.
func (c *Cursor) Count() int {
	n := uint64(c.Byte())
	switch n {
	case 0xfc:
		n = c.Uint(2)
	case 0xfd:
		n = c.Uint(3)
	case 0xfe:
		n = c.Uint(8)
	case 0xfb, 0xff:
		n = 1 << 31
	}
	if n >= 1<<31 {
		c.short, c.at = true, len(c.data)
		return 0
	}
	return int(n)
}
