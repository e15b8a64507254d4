package history

import (
	"strings"
	"unicode/utf8"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

// Unspelled stands for a name that is not ASCII, in text that is not UTF-8. It may be any such name:
// even bytes that read as UTF-8 name another table if their client has called them latin1.
const Unspelled = "\ufffd"

// Unspell puts Unspelled in place of such names, and reports whether there were any.
func Unspell(tokens sqltext.Tokens, inUTF8 bool) (found bool) {
	for i, t := range tokens {
		if !sqltext.ASCII(t.Text) && (!inUTF8 || !utf8.ValidString(t.Text)) {
			tokens[i].Text, found = Unspelled, true
		}
	}
	return found
}

// MayMean reports whether a name in a statement may be the one that the server has.
func MayMean(written, own string) bool {
	return strings.EqualFold(written, own) || written == Unspelled && !sqltext.ASCII(own)
}

func mayBeUnspelled(name binlog.TableName) bool { return !sqltext.ASCII(name.Database + name.Name) }
