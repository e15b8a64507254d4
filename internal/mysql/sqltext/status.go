package sqltext

import (
	"slices"

	"binlogmend/internal/mysql/binlog"
)

// ModeOf gives the one in which a statement was logged.
func ModeOf(q binlog.Query) Mode {
	hidesQuotes := []uint64{unknownCollation, 1, 84, 13, 88, 28, 87, 95, 96, 248, 249, 250} // those for which HidesQuotes holds
	mode, collation := statusOf(q)
	mode.Foreign = mode.Foreign || slices.Contains(hidesQuotes, collation) && !ASCII(string(q.Text))
	return mode
}

// InUTF8 reports whether a statement's client said that it sends UTF-8. If not, the server has converted its names.
func InUTF8(q binlog.Query) bool {
	_, collation := statusOf(q)
	return slices.Contains([]uint64{33, 45, 46, 83, 255}, collation) || 192 <= collation && collation <= 247
}

const unknownCollation = 0

// statusOf reads a statement's status variables, as far as its client's collation.
func statusOf(q binlog.Query) (mode Mode, collation uint64) {
	const flags, sqlMode, autoIncrement, charset, catalog = 0, 1, 3, 4, 6
	const ansiQuotes, oracle, mssql, noBackslashEscapes = 1 << 2, 1 << 9, 1 << 10, 1 << 20
	for c := binlog.NewCursor(q.Status); c.Offset() < len(q.Status); {
		switch c.Byte() {
		case flags, autoIncrement:
			c.Bytes(4)
		case catalog:
			c.Bytes(int(c.Byte()))
		case sqlMode:
			bits := c.Uint(8)
			mode = Mode{ANSIQuotes: bits&ansiQuotes != 0, NoBackslashEscapes: bits&noBackslashEscapes != 0, Foreign: bits&(oracle|mssql) != 0}
		case charset:
			return mode, c.Uint(2)
		default:
			c.Rest()
		}
	}
	return mode, unknownCollation
}

// HidesQuotes reports whether a character of a character set may end in the byte of \ or `.
func HidesQuotes(charset string) bool {
	return slices.Contains([]string{"big5", "sjis", "gbk", "cp932", "gb18030"}, charset)
}
