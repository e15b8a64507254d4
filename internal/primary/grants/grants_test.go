package grants

import (
	"strings"
	"testing"
)

func TestOnlyGlobalGrantsCount(t *testing.T) {
	for grant, want := range map[string]string{
		"GRANT ALL PRIVILEGES ON *.* TO 'a'@'%'":                     "",
		"GRANT SELECT, REPLICATION SLAVE, TRIGGER ON *.* TO `a`@`%`": "",
		"GRANT SELECT ON *.* TO 'TRIGGER'@'%'":                       "TRIGGER",
		"GRANT ALL PRIVILEGES ON `shop`.* TO 'a'@'%'":                "SELECT TRIGGER",
	} {
		if got := strings.Join(Missing([][]string{{grant}}, "SELECT", "TRIGGER"), " "); got != want {
			t.Errorf("%s lacks %q", grant, got)
		}
	}
}

func TestStatement(t *testing.T) {
	for account, want := range map[string]string{"repl@10.%": "'repl'@'10.%'", "a@b'c@host": `'a@b''c'@'host'`, "repl": "'repl'@'%'"} {
		if got := Statement(account, "SELECT", "TRIGGER"); got != "GRANT SELECT, TRIGGER ON *.* TO "+want {
			t.Errorf("%s gave %s", account, got)
		}
	}
}
