package sqltext

import (
	"slices"
	"strings"
	"testing"
)

// spell writes tokens so that they scan to the same ones in any mode.
func spell(tokens Tokens) string {
	words := make([]string, len(tokens))
	for i, t := range tokens {
		words[i] = t.Text
		switch t.Kind {
		case Name:
			words[i] = "`" + strings.ReplaceAll(t.Text, "`", "``") + "`"
		case String:
			words[i] = "''"
		}
	}
	return strings.Join(words, " ")
}

var scans = []struct{ mode, text, want string }{
	{"", "a$1 é\t(1.5,@x)", "a$1 é ( 1 . 5 , @x )"},
	{"", "d.select, d .select, d. select", "d . `select` , d . `select` , d . select"},
	{"", "`a``b\\` 'c''d\\'e' \"f\\\"\" g", "`a``b\\` '' '' g"},
	{"", "a -- b\nc # d\ne /* f ' */ g --", "a c e g"},
	{"", "1--1 /*/ a */ 2*/3", "1 - - 1 2 * / 3"},
	{"", "/*!50003 a*/ /*M!100100b */ /*!c*/", "a b c"},
	{"", "'/*' a '*/'", "'' a ''"},
	{"STRICT_ALL_TABLES,ANSI_QUOTES", `"a""b\" c`, "`a\"b\\` c"},
	{"NO_BACKSLASH_ESCAPES", `'a\' b`, "'' b"},
	{"", `'a\' b`, "unclear"},
	{"", "`a", "unclear"},
	{"", "a /* b", "unclear"},
	{"", `'a\`, "unclear"},
	{"PIPES_AS_CONCAT,ORACLE", "a", "unclear"},
}

func TestScan(t *testing.T) {
	for _, c := range scans {
		tokens, versioned, err := Scan(c.text, ParseMode(c.mode))
		got := spell(tokens)
		if err != nil {
			got = "unclear"
		}
		if got != c.want || versioned != strings.Contains(c.text, "/*!") {
			t.Errorf("%q under %q gave %q (versioned: %v), want %q", c.text, c.mode, got, versioned, c.want)
		}
	}
}

func TestTokens(t *testing.T) {
	tokens, _, _ := Scan("if `exists` d.t (a, b), 12, ,c", Mode{})
	if !tokens.Is(0, "x", "IF") || tokens.Is(1, "EXISTS") || tokens.Is(-1, "IF") || tokens.Skip(0, "IF", "EXISTS") != 0 || tokens.Index("c") != len(tokens)-1 {
		t.Error("only a bare word is a keyword")
	}
	if database, name, next := tokens.Qualified(2, "e"); database != "d" || name != "t" || next != 5 {
		t.Errorf("got %s.%s and %d", database, name, next)
	}
	if _, name, next := tokens.Qualified(11, "e"); name != "" || next != 11 {
		t.Errorf("took %q for a name", name)
	}
	var parts []string
	for _, part := range tokens[2:].Split(",") {
		parts = append(parts, spell(part))
	}
	if want := []string{"d . `t` ( a , b )", "12", "", "c"}; !slices.Equal(parts, want) {
		t.Errorf("got %q, want %q", parts, want)
	}
}

// Tokens survive being written out, and FirstWord agrees with them.
func FuzzScan(f *testing.F) {
	for _, c := range scans {
		f.Add(c.text, false, false)
	}
	f.Fuzz(func(t *testing.T, text string, ansiQuotes, noEscapes bool) {
		tokens, _, err := Scan(text, Mode{ANSIQuotes: ansiQuotes, NoBackslashEscapes: noEscapes})
		if err != nil {
			return
		}
		if again, _, err := Scan(spell(tokens), Mode{}); err != nil || spell(again) != spell(tokens) {
			t.Errorf("%q became %q: %v", spell(tokens), spell(again), err)
		}
		var first string
		if len(tokens) > 0 && tokens[0].Kind == Word {
			first = tokens[0].Text
		}
		if got := FirstWord(text); got != first {
			t.Errorf("the first word is %q, not %q", first, got)
		}
	})
}

func TestLeading(t *testing.T) {
	for text, want := range map[string]string{"a b c d": "a b c", "a `b": "a", "a 'b' 'c": "a ''", "a /* b": "a", "/*!40000 a": "a", "": ""} {
		if got := spell(Leading(text, Mode{}, 3)); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

// Wherever a text is cut, its tokens are the first of the whole text. Only the cut can make the last
// two differ: of "/*!" or "--", a part is a symbol.
func FuzzLeading(f *testing.F) {
	for _, c := range scans {
		f.Add(c.text, uint(len(c.text)/2))
	}
	f.Fuzz(func(t *testing.T, text string, cut uint) {
		whole, start := Leading(text, Mode{}, len(text)), Leading(text[:min(cut, uint(len(text)))], Mode{}, len(text))
		if sure := max(len(start)-2, 0); sure > len(whole) || !slices.Equal(start[:sure], whole[:sure]) {
			t.Errorf("%q does not start with %q", spell(whole), spell(start))
		}
	})
}
