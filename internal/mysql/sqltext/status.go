package sqltext

import (
	"slices"

	"binlogmend/internal/mysql/binlog"
)

// ModeOf reads a logged statement's status variables, as far as its client's character set.
func ModeOf(q binlog.Query) (mode Mode) {
	const flags, sqlMode, autoIncrement, charset, catalog = 0, 1, 3, 4, 6
	const ansiQuotes, oracle, mssql, noBackslashEscapes = 1 << 2, 1 << 9, 1 << 10, 1 << 20
	hidesQuotes := []uint64{1, 84, 13, 88, 28, 87, 95, 96, 248, 249, 250} // the collations for which HidesQuotes holds
	nonASCII := !ASCII(string(q.Text))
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
			mode.Foreign = mode.Foreign || nonASCII && slices.Contains(hidesQuotes, c.Uint(2))
			return mode
		default:
			c.Rest()
		}
	}
	mode.Foreign = mode.Foreign || nonASCII
	return mode
}

// HidesQuotes reports whether a character of a character set may end in the byte of \ or `.
func HidesQuotes(charset string) bool {
	return slices.Contains([]string{"big5", "sjis", "gbk", "cp932", "gb18030"}, charset)
}
