package check

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/binlog"
	"binlogmend/internal/source"
	"binlogmend/internal/wire"
)

var globalGrant = regexp.MustCompile(`^GRANT ([A-Z_, ]+) ON \*\.\* TO `)

// grants tries the replication privileges, whose names vary between servers, and reads the others from SHOW GRANTS.
func (c checker) grants(ctx context.Context, primary *source.Primary, client *wire.Client, facts *source.Facts) {
	account := currentAccount(ctx, client, c.config.Primary.User)
	grant := func(privileges ...string) string {
		return "on the primary: GRANT " + strings.Join(privileges, ", ") + " ON *.* TO " + account
	}
	if facts.Variables["log_bin"] == "ON" {
		if facts.Position.File == "" {
			c.say(Failed, "grants", "the account cannot see where the binlog ends", grant("REPLICATION CLIENT"))
		}
		switch at, err := tryDump(ctx, primary); {
		case err == nil:
			c.say(Passed, "dump", "the binlog can be read; its oldest file is "+at.File, "")
		case wire.Code(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR, wire.Code(err) == mysql.ER_ACCESS_DENIED_ERROR:
			c.say(Failed, "dump", "the account may not read the binlog", grant("REPLICATION SLAVE"))
		default:
			c.say(Failed, "dump", err.Error(), "compare SHOW BINARY LOGS with the primary's files, and read its error log")
		}
	}
	shown, _ := client.Query(ctx, "SHOW GRANTS") // with no answer, every privilege counts as missing
	if c.config.SchemaEvidence {
		if lacking := missing(shown.Rows, "SELECT", "TRIGGER"); len(lacking) > 0 {
			c.say(Warning, "grants", "without "+strings.Join(lacking, " and ")+" on *.*, twins that the schema could settle stop the replicas", grant(lacking...))
		} else {
			c.say(Passed, "grants", "SELECT and TRIGGER allow evidence from the schema", "")
		}
	}
	if c.config.Heal {
		if len(missing(shown.Rows, "RELOAD")) > 0 {
			c.say(Failed, "grants", "heal is on, but the account may not flush tables", grant("RELOAD"))
		} else {
			c.say(Passed, "grants", "RELOAD allows heal", "")
		}
	}
}

// tryDump reads the first event of the oldest file. Server id 0 keeps it from ending anyone's dump.
func tryDump(ctx context.Context, primary *source.Primary) (binlog.Position, error) {
	dump, err := primary.Dump(ctx, binlog.Position{Offset: 4}, 0)
	if err != nil {
		return binlog.Position{}, err
	}
	defer dump.Close()
	_, err = dump.Next()
	return dump.At, err
}

// currentAccount is the account that the login matched, quoted for a GRANT.
func currentAccount(ctx context.Context, client *wire.Client, user string) string {
	host := "%"
	current, _ := client.Query(ctx, "SELECT CURRENT_USER() AS account")
	if account := current.Value(0, "account"); strings.Contains(account, "@") {
		at := strings.LastIndexByte(account, '@')
		user, host = account[:at], account[at+1:]
	}
	return "'" + mysql.Escape(user) + "'@'" + mysql.Escape(host) + "'"
}

// missing gives the wanted privileges that no row of SHOW GRANTS gives on *.*.
func missing(grants [][]string, wanted ...string) []string {
	var held []string
	for _, row := range grants {
		if m := globalGrant.FindStringSubmatch(strings.Join(row, "")); m != nil {
			held = append(held, strings.Split(m[1], ", ")...)
		}
	}
	return slices.DeleteFunc(wanted, func(privilege string) bool {
		return slices.Contains(held, privilege) || slices.Contains(held, "ALL PRIVILEGES")
	})
}
