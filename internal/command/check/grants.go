package check

import (
	"cmp"
	"context"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/primary/grants"
)

// grants tries the replication privileges, whose names vary between servers, and reads the others from SHOW GRANTS.
func (c checker) grants(ctx context.Context, server *primary.Server, session *primary.Session, facts *primary.Facts) {
	current, _ := session.Query(ctx, "SELECT CURRENT_USER() AS account") // with no answer, any host will do
	account := cmp.Or(current.Value(0, "account"), c.config.Primary.User+"@%")
	grant := func(privileges ...string) string {
		return "on the primary: " + grants.Statement(account, privileges...)
	}
	if facts.Variables["log_bin"] == "ON" {
		if facts.Position.File == "" {
			c.say(Failed, "grants", "the account cannot see where the binlog ends", grant("REPLICATION CLIENT"))
		}
		switch at, err := tryDump(ctx, server); {
		case err == nil:
			c.say(Passed, "dump", "the binlog can be read; its oldest file is "+at.File, "")
		case wire.Code(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR, wire.Code(err) == mysql.ER_ACCESS_DENIED_ERROR:
			c.say(Failed, "dump", "the account may not read the binlog", grant("REPLICATION SLAVE"))
		default:
			c.say(Failed, "dump", err.Error(), "compare SHOW BINARY LOGS with the primary's files, and read its error log")
		}
	}
	shown, _ := session.Query(ctx, "SHOW GRANTS") // with no answer, every privilege counts as missing
	if c.config.SchemaEvidence {
		if lacking := grants.Missing(shown.Rows, "SELECT", "TRIGGER"); len(lacking) > 0 {
			c.say(Warning, "grants", "without "+strings.Join(lacking, " and ")+" on *.*, twins that the schema could settle stop the replicas", grant(lacking...))
		} else {
			c.say(Passed, "grants", "SELECT and TRIGGER allow evidence from the schema", "")
		}
	}
	if c.config.Heal {
		if len(grants.Missing(shown.Rows, "RELOAD")) > 0 {
			c.say(Failed, "grants", "heal is on, but the account may not flush tables", grant("RELOAD"))
		} else {
			c.say(Passed, "grants", "RELOAD allows heal", "")
		}
	}
}

// tryDump reads the first event of the oldest file. Server id 0 keeps it from ending anyone's dump.
func tryDump(ctx context.Context, server *primary.Server) (binlog.Position, error) {
	dump, err := server.Dump(ctx, binlog.Position{Offset: 4}, 0)
	if err != nil {
		return binlog.Position{}, err
	}
	defer dump.Close()
	_, err = dump.Next()
	return dump.At(), err
}
