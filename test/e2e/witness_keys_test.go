package e2e

import (
	"fmt"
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
