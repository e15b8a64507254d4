package sqltext

import (
	"strings"
	"testing"
)

func TestLiteral(t *testing.T) {
	for text, want := range map[string]string{"": `''`, "it's": `'it''s'`, `a\`: `'a\\'`, "a\n\r\x00\x1a\"é": `'a\n\r\0\Z"é'`} {
		if got := Literal(text); got != want {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

// Under any sql_mode, text stays inside its one literal.
func FuzzLiteral(f *testing.F) {
	f.Add(`\'; DROP TABLE t; -- `+"\n", true)
	f.Add(`\`, false)
	f.Fuzz(func(t *testing.T, text string, noEscapes bool) {
		tokens, _, err := Scan(Literal(text)+" x", Mode{NoBackslashEscapes: noEscapes})
		if err != nil || spell(tokens) != "'' x" || strings.ContainsAny(Literal(text), "\r\n\x00") {
			t.Errorf("%s scans as %q: %v", Literal(text), spell(tokens), err)
		}
	})
}
