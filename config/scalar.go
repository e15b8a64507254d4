package config

import (
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"gopkg.in/yaml.v3"
)

// A fraction of three digits is left out, because 1.024 is a thousand and more in many countries.
var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d\d?)?) ?(?:([kmgt])(i?b?)|b?)$`)

// Go's durations have no days.
var daysPattern = regexp.MustCompile(`^(\d{1,5})d(?:ays?)?(\d.*)?$`)

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "1": true, "false": false, "no": false, "off": false, "0": false}

// text is a value that is one line and not empty.
func (v value) text() string {
	if v.present() && v.node.Kind == yaml.ScalarNode && v.node.Value == "" {
		v.fail("has no value: give one, or remove the key")
	}
	return v.literal()
}

// textWithEscapes also takes control characters that are written as escapes, since a
// table's name may hold any. Elsewhere they come from a backslash that was meant as itself.
func (v value) textWithEscapes() string {
	if v.present() && v.node.Style == yaml.DoubleQuotedStyle && strings.ContainsFunc(v.node.Value, unicode.IsControl) &&
		strings.Contains(v.file.line(v.node.Line), `\`) && !v.hidesCharacter() {
		return v.node.Value
	}
	return v.text()
}

func invisible(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

// hidden is a character that looks like a plain space, or like nothing, and that YAML takes
// for a letter with no error. The joiners are part of some scripts.
func hidden(r rune) bool { return invisible(r) && r != ' ' && !unicode.Is(unicode.Join_Control, r) }

// hidesCharacter holds if an invisible character stands in the file itself, and not as an escape.
func (v value) hidesCharacter() bool {
	return strings.ContainsFunc(v.node.Value, func(r rune) bool { return hidden(r) && strings.ContainsRune(v.file.line(v.node.Line), r) })
}

// literal refuses whatever would make the value differ from what its writer sees.
func (v value) literal() string {
	if !v.present() {
		return ""
	}
	s, plain := v.node.Value, v.node.Style == 0
	switch {
	case v.node.Kind != yaml.ScalarNode:
		v.fail("must be one value: check the indentation below it, and put a value that starts with [ or { in 'single quotes'")
	case v.node.Style&yaml.TaggedStyle != 0, v.startsWith('!'), v.node.Anchor != "" && !v.file.aliased[v.node]:
		v.fail("YAML drops a word that starts with ! or &: put the value in 'single quotes'")
	case strings.ContainsFunc(s, unicode.IsControl):
		v.fail("holds a line break or a control character: write it on one line in 'single quotes', where a backslash is plain text")
	case plain && strings.IndexAny(s, "“”„‘’«") == 0:
		v.fail("starts with a typographic quote: use 'straight quotes'")
	case v.hidesCharacter():
		v.fail(`holds a no-break space or another invisible character: remove it or, if it is meant, write it as \u00a0 in "double quotes"`)
	case plain && s != "" && !strings.Contains(v.file.line(v.node.Line), s):
		v.fail("runs on into the next line: check that line's indentation, and the space after its colon")
	}
	return s
}

// startsWith looks at the file, because YAML keeps no trace of a lone "!".
func (v value) startsWith(first rune) bool {
	line, i := []rune(v.file.line(v.node.Line)), v.node.Column-1
	return i >= 0 && i < len(line) && line[i] == first
}

func choose[T bool | ~int](v value, fallback T, choices map[string]T, names string) T {
	if !v.present() {
		return fallback
	}
	choice, ok := choices[strings.ToLower(v.text())]
	if !ok {
		v.refuse("is not a choice: write " + names)
	}
	return choice
}

func (v value) boolean(fallback bool) bool { return choose(v, fallback, booleans, "true or false") }

func (v value) integer(fallback, least, most int64) int64 {
	if !v.present() {
		return fallback
	}
	n, err := strconv.ParseInt(v.text(), 10, 64)
	if err != nil || n < least || n > most {
		v.refuse(fmt.Sprintf("is out of range or no number: write a whole number from %d to %d, in digits only", least, most))
		return fallback
	}
	return n
}

func (v value) duration(fallback time.Duration) time.Duration {
	if !v.present() {
		return fallback
	}
	text := strings.ReplaceAll(strings.ToLower(v.text()), " ", "")
	if m := daysPattern.FindStringSubmatch(text); m != nil {
		days, _ := strconv.Atoi(m[1]) // five digits at most
		text = strconv.Itoa(days*24) + "h" + m[2]
	}
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		v.refuse("is no length of time: write a number above 0 and a unit, such as 500ms, 10s, 5m, 1h or 7d")
	}
	return d
}

func (v value) size(fallback int64) int64 {
	if !v.present() {
		return fallback
	}
	m := sizePattern.FindStringSubmatch(strings.ToLower(v.text()))
	if m == nil {
		v.refuse("is no size: write one such as 64MiB, 64MB or 1.5GiB, with no separator in the number")
		return fallback
	}
	if m[2] != "" && m[3] == "" {
		m[3] = "ib" // 64M is binary in my.cnf
	}
	n, err := humanize.ParseBytes(m[1] + m[2] + m[3])
	if err != nil || n < 1024 || n > math.MaxInt64/2 {
		v.refuse("is out of range: write a size of at least 1KiB, with its unit, such as 64MiB")
		return fallback
	}
	return int64(n)
}

// path starts a relative path at the config's folder, so that it means the same from any working directory.
func (v value) path() string {
	path := v.text()
	if strings.HasPrefix(path, "~") || strings.HasPrefix(path, "$") {
		v.refuse("is not expanded: write the whole path")
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(v.file.name), path)
}
