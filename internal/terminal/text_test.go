package terminal

import (
	"encoding/hex"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

var awkward = []string{
	"plain", "", "a b", "it's", "a`b$(id)", "#c", "~", "*", `back\slash`, "bücher", "a\nb", "-\x1b[2J%s!", "'\t\"\\n", "\u202egnp", "caf\xe9", "end\n\n",
}

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		"bücher `a` \"b\" \\": "bücher `a` \"b\" \\", "a\nb\r\t": `a\nb\r\t`, "\x1b[2J": `\x1b[2J`, "é\u202e": `é\u202e`, "caf\xe9": `caf\xe9`,
	} {
		if got := Escape(text); got != want {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

func TestARealShellReadsTheWordBack(t *testing.T) {
	for _, shell := range []string{"sh", "bash"} {
		for _, text := range awkward {
			if shell == "sh" && strings.HasSuffix(text, "\n") {
				continue
			}
			out, err := exec.Command(shell, "-c", `printf '[%s]' `+ShellWord(text)).Output()
			if err != nil || string(out) != "["+text+"]" {
				t.Errorf("%s reads %s as %q, want %q: %v", shell, ShellWord(text), out, text, err)
			}
		}
	}
}

var literal = regexp.MustCompile(`X'([0-9a-f]*)'|'((?:[^']|'')*)'`)

// joined is the text that a server makes of the literals in SQL.
func joined(sql string) (text string) {
	for _, m := range literal.FindAllStringSubmatch(sql, -1) {
		bytes, _ := hex.DecodeString(m[1])
		text += string(bytes) + strings.ReplaceAll(m[2], "''", "'")
	}
	return text
}

func FuzzAllIsPrintable(f *testing.F) {
	for _, text := range awkward {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, made := range []string{Escape(text), ShellWord(text), Statement(text)} {
			if !Printable(made) {
				t.Errorf("%q became %q", text, made)
			}
		}
		if sql := Statement(text); sql != text+";" && (joined(sql) != text || strings.Contains(sql, `\`)) {
			t.Errorf("%q became %s", text, sql)
		}
	})
}
