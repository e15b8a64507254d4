package e2e

import (
	"fmt"
	"strings"
	"testing"

	"binlogmend/internal/evidence/witness/stored"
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
