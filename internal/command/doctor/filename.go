package doctor

import (
	_ "embed"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"
)

// letters lists each letter that has a short code in file names, followed by that code.
// MySQL 5.7 cannot be asked, so TestLettersAreTheServers records MariaDB's answers here.
//
//go:embed letters.txt
var letters string

var shortCodes = sync.OnceValue(func() map[rune]string {
	codes := map[rune]string{}
	for entry := range strings.FieldsSeq(letters) {
		letter, size := utf8.DecodeRuneInString(entry)
		codes[letter] = entry[size:]
	}
	return codes
})

// deviceName matches the names that Windows reserves, which servers avoid on every system.
var deviceName = regexp.MustCompile(`^(?i:CON|PRN|AUX|NUL|COM[1-9]|LPT[1-9])$`)

// fileName encodes the name of a database or a table as the server does on disk.
func fileName(name string) string {
	if deviceName.MatchString(name) {
		return name + "@@@"
	}
	var encoded strings.Builder
	for _, r := range name {
		if r == '_' || '0' <= r && r <= '9' || 'A' <= r && r <= 'Z' || 'a' <= r && r <= 'z' {
			encoded.WriteRune(r)
		} else if code, short := shortCodes()[r]; short {
			encoded.WriteString("@" + code)
		} else {
			fmt.Fprintf(&encoded, "@%04x", r)
		}
	}
	return encoded.String()
}

// ofTable reports whether a file belongs to the table with that encoded name, or to one of its partitions.
// No encoded name holds a dot or a number sign.
func ofTable(file, stem string) bool {
	rest, found := strings.CutPrefix(file, stem)
	return found && (strings.HasPrefix(rest, ".") || strings.HasPrefix(rest, "#P#") || strings.HasPrefix(rest, "#p#"))
}
