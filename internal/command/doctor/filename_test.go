package doctor

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"binlogmend/test/testbed"
)

var update = flag.Bool("update", false, "write letters.txt from the server's answers")

func TestLettersAreTheServers(t *testing.T) {
	server := testbed.Start(t, testbed.MariaDB, testbed.Options{NoInnoDB: true})
	codes := server.MustQuery(t, "SELECT seq, CAST(CONVERT(CHAR(seq USING ucs2) USING filename) AS BINARY)"+
		" FROM mysql.seq_1_to_65535 WHERE seq NOT BETWEEN 55296 AND 57343")
	var table strings.Builder
	short := 0
	for _, row := range codes.Rows {
		letter, code := string(rune(number(row[0]))), row[1]
		if len(code) == len("@0G") {
			short++
			fmt.Fprint(&table, letter, code[1:], map[bool]string{true: "\n", false: " "}[short%24 == 0])
		}
		if got := fileName(letter); got != code && !*update {
			t.Fatalf("fileName(%q) = %q, and the server says %q", letter, got, code)
		}
	}
	if short < 1000 {
		t.Fatalf("the server gave only %d short codes", short)
	}
	if *update {
		testbed.Must(t, os.WriteFile("letters.txt", []byte(strings.TrimSpace(table.String())+"\n"), 0o644))
	}
}

func TestFileName(t *testing.T) {
	for name, want := range map[string]string{
		"order_2": "order_2", "gift-cards": "gift@002dcards", "café": "caf@0p", "表": "@8868",
		"../x": "@002e@002e@002fx", "con": "con@@@", "LPT1": "LPT1@@@", "console": "console", "a#P#b": "a@0023P@0023b",
	} {
		if got := fileName(name); got != want {
			t.Errorf("fileName(%q) = %q, want %q", name, got, want)
		}
	}
}

func TestOfTable(t *testing.T) {
	for file, want := range map[string]bool{
		"t.ibd": true, "t.frm": true, "t#P#p0.ibd": true, "t#p#p0#sp#s1.ibd": true, "t.MYD": true,
		"t2.ibd": false, "T.ibd": false, "t@002d1.ibd": false, "t_old#P#p0.ibd": false, "at.ibd": false, "t": false,
	} {
		if ofTable(file, "t") != want {
			t.Errorf("ofTable(%q) is not %t", file, want)
		}
	}
}
