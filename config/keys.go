package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// keysOf lists the keys of each section.
var keysOf = map[string][]string{
	"":            {"listen", "server_id", "primary", "accounts", "tls", "http", "schema_evidence", "rules", "heal", "spill_dir", "data_dir", "archive", "witness", "limits", "log"},
	"primary":     {"address", "user", "password", "password_file", "password_env", "tls"},
	"primary.tls": {"ca", "cert", "key", "server_name", "legacy"},
	"accounts":    {"user", "password", "password_file", "password_env", "password_hash", "from", "ignores", "queries"},
	"tls":         {"cert", "key", "client_ca", "required", "legacy"},
	"archive":     {"keep", "max_size"},
	"witness":     {"address", "user", "password", "password_file", "password_env", "tls", "wait"},
	"witness.tls": {"ca", "cert", "key", "server_name", "legacy"},
	"http":        {"listen"},
	"rules":       {"at", "between", "rows", "skip"},
	"limits":      {"connections", "login_time", "login_packet", "stall_time", "event", "memory", "feed", "spill", "dumps"},
	"log":         {"format", "level"},
}

// synonyms are what other MySQL tools call our keys.
var synonyms = map[string]string{
	"master": "primary", "source": "primary", "upstream": "primary", "host": "address", "port": "address",
	"addr": "address", "socket": "address", "username": "user", "pass": "password", "users": "accounts",
	"ssl": "tls", "bind": "listen", "tmpdir": "spill_dir", "logging": "log", "max_connections": "connections",
	"retention": "keep", "size": "max_size", "timeout": "wait",
}

var keyWord = regexp.MustCompile(`^[\pL\pN_.<-]{0,40}`)

// sectionOf says where a key belongs, or gives "" if it is no key at all.
func sectionOf(key string) string {
	var places []string
	for _, name := range slices.Sorted(maps.Keys(keysOf)) {
		if slices.Contains(keysOf[name], key) {
			places = append(places, cmp.Or(name, "the top level"))
		}
	}
	return strings.Join(places, " or ")
}

// unknownKey gives the part of a key that is safe to print, and the fix.
// The rest may be a password that lacks the space after its colon.
func unknownKey(key string, known []string) (word, fix string) {
	word = keyWord.FindString(key)
	if word != key && slices.Contains(known, word) {
		return word, "write key: value, with a colon and a plain space"
	}
	if strings.ContainsFunc(key, hidden) {
		return word, "it holds a no-break space or another invisible character, so type the line again with plain spaces"
	}
	if place := sectionOf(key); place != "" {
		return word, "it belongs in " + place + ", so check its indentation"
	}
	plain := strings.ReplaceAll(strings.ToLower(word), "-", "_")
	plain = cmp.Or(synonyms[plain], plain)
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(plain, a) - distance(plain, b) })
	if distance(plain, nearest) <= max(2, len(nearest)/3) && len(plain) > 1 {
		return word, "did you mean " + nearest + "?"
	}
	return word, "the keys here are " + strings.Join(known, ", ")
}

// distance counts the insertions, deletions and changes that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
