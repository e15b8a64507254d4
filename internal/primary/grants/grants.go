// Package grants reads what an account may do, and words the GRANT for what it may not.
package grants

import (
	"regexp"
	"slices"
	"strings"

	"binlogmend/internal/mysql/sqltext"
)

var global = regexp.MustCompile(`^GRANT ([A-Z_, ]+) ON \*\.\* TO `)

// Missing gives the wanted privileges that no row of SHOW GRANTS gives on *.*.
func Missing(shown [][]string, wanted ...string) []string {
	var held []string
	for _, row := range shown {
		if m := global.FindStringSubmatch(strings.Join(row, "")); m != nil {
			held = append(held, strings.Split(m[1], ", ")...)
		}
	}
	return slices.DeleteFunc(slices.Clone(wanted), func(privilege string) bool {
		return slices.Contains(held, privilege) || slices.Contains(held, "ALL PRIVILEGES")
	})
}

// Statement is the GRANT of privileges on *.* to an account, which is written as CURRENT_USER() gives it.
func Statement(account string, privileges ...string) string {
	user, host := account, "%"
	if at := strings.LastIndexByte(account, '@'); at >= 0 {
		user, host = account[:at], account[at+1:]
	}
	return "GRANT " + strings.Join(privileges, ", ") + " ON *.* TO " + sqltext.Literal(user) + "@" + sqltext.Literal(host)
}
