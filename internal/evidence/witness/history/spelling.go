package history

import (
	"slices"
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

// keysFor picks, from a map whose keys are under Fold, those that may be the same table's as a name.
func keysFor[V any](byName map[binlog.TableName]V, name binlog.TableName) (keys []binlog.TableName) {
	if !mayBeUnspelled(name) {
		if _, found := byName[Fold(name)]; found {
			keys = append(keys, Fold(name))
		}
		return keys
	}
	alike := func(a, b string) bool { return MayMean(a, b) || MayMean(b, a) }
	for key := range byName {
		if alike(key.Database, name.Database) && alike(key.Name, name.Name) {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, CompareNames)
	return keys
}
