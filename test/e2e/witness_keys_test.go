package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"binlogmend/internal/evidence/witness/stored"
	"binlogmend/internal/mysql/sqltext"
	"binlogmend/test/testbed"
)

// If it did, the true reading could be taken for one that breaks a unique key.
func TestNoLetterIsFoldedThatAServerKeepsApart(t *testing.T) {
	eachPrimaryFlavor(t, func(t *testing.T, f testbed.Flavor) {
		server := testbed.Borrow(t, f)
		for _, collation := range []string{"utf8_general_ci", "utf8_unicode_ci", "latin1_swedish_ci"} {
			column := stored.NewColumn("s", "varchar(9)", collation, "NO", "")
			for r := rune(0x80); r < 0x500; r++ {
				letter := string(r)
				if collation == "latin1_swedish_ci" {
					letter = string([]byte{byte(r)})
				}
				folded := column.AsKey([]byte(letter))
				if string(folded) != letter && server.MustValue(t, fmt.Sprintf("SELECT %s = %s", column.Literal([]byte(letter)), column.Literal(folded))) != "1" {
					t.Errorf("%s keeps %q and %q apart", collation, letter, folded)
				}
			}
		}
	})
}

func TestNoCaseIsFoldedThatAServerKeepsApart(t *testing.T) {
	eachPrimaryFlavor(t, func(t *testing.T, f testbed.Flavor) {
		server := testbed.Borrow(t, f)
		letters := "(SELECT '" + strings.Join(strings.Split("abcdefghijklmnopqrstuvwxyz", ""), "' c UNION SELECT '") + "')"
		all, folding := server.MustQuery(t, "SHOW COLLATION"), 0
		for i := range all.Rows {
			collation := all.Get(i, "Collation")
			column := stored.NewColumn("s", "varchar(9)", collation, "NO", "")
			if string(column.AsKey([]byte("A"))) != "a" {
				continue
			}
			folding++
			pair := func(first, second string) string {
				return fmt.Sprintf("CONVERT(CONCAT(%s, %s) USING %s) COLLATE %s", first, second, all.Get(i, "Charset"), collation)
			}
			apart := server.MustValue(t, fmt.Sprintf("SELECT COUNT(*) FROM %s a, %[1]s b WHERE %s <> %s OR %[2]s <> %[4]s OR %[2]s <> %[5]s", letters,
				pair("a.c", "b.c"), pair("UPPER(a.c)", "b.c"), pair("a.c", "UPPER(b.c)"), pair("UPPER(a.c)", "UPPER(b.c)")))
			if apart != "0" {
				t.Errorf("%s keeps %s pairs of letters apart from their capitals", collation, apart)
			}
		}
		if folding < 30 {
			t.Errorf("only %d collations are folded", folding)
		}
	})
}

func TestLettersThatTheServerTakesForOneMayNameOneRoutine(t *testing.T) {
	t.Parallel()
	groups := testbed.Borrow(t, testbed.MariaDB).MustQuery(t, "SELECT GROUP_CONCAT(seq) FROM mysql.seq_1_to_65535 WHERE seq NOT BETWEEN 0xD800 AND 0xDFFF "+
		"GROUP BY WEIGHT_STRING(CONVERT(CHAR(seq USING utf32) USING utf8mb3) COLLATE utf8mb3_general_ci) HAVING COUNT(*) > 1").Rows
	if len(groups) < 100 {
		t.Fatalf("the server has only %d groups of letters", len(groups))
	}
	for _, group := range groups {
		var letters []string
		for code := range strings.SplitSeq(group[0], ",") {
			n, err := strconv.Atoi(code)
			testbed.Must(t, err)
			letters = append(letters, string(rune(n)))
		}
		for _, a := range letters {
			for _, b := range letters {
				if !sqltext.MayBeOneRoutine(a, b) {
					t.Errorf("%q and %q are told apart", a, b)
				}
			}
		}
	}
}
