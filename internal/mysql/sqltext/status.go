package sqltext

import (
	"slices"
	"strings"

	"binlogmend/internal/mysql/binlog"
)

// ModeOf gives the one in which a statement was logged.
func ModeOf(q binlog.Query) Mode {
	mode, collation := statusOf(q)
	if charset, tricky := trickyCharsets[collation]; tricky && Misleads(string(q.Text), charset) {
		mode.Foreign = true
	}
	return mode
}

// trickyCharsets has, by collation, those in which text may mislead.
var trickyCharsets = map[uint64]string{
	1: "big5", 84: "big5", 13: "sjis", 88: "sjis", 28: "gbk", 87: "gbk", 95: "cp932", 96: "cp932",
	248: "gb18030", 249: "gb18030", 250: "gb18030", 10: "swe7", 82: "swe7", 17: "filename",
	unknownCollation: "gbk", // as bad as any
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

// Misleads reports whether text in a character set may have bytes that read as ASCII, and are not.
func Misleads(text, charset string) bool {
	switch charset {
	case "big5", "sjis", "gbk", "cp932", "gb18030": // a character may end in the byte of \ or `
		return !ASCII(text)
	case "swe7": // it has letters in the place of these
		return strings.ContainsAny(text, "@[\\]^`{|}~")
	case "filename": // it spells other letters as @ and a code
		return strings.Contains(text, "@")
	}
	return false
}
