package check

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
)

const primaryTime = 30 * time.Second

func (c checker) primary(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, primaryTime)
	defer cancel()
	to := c.config.Primary
	server := primary.New(wire.Target(to), c.config.Limits.Event)
	defer server.Close()
	session, err := server.Session(ctx)
	if err != nil {
		c.say(Failed, "login", err.Error(), loginFix(err, to.TLS != nil))
		return
	}
	defer session.Close()
	finding := "logged in to " + to.Address + " as " + to.User
	if to.TLS != nil {
		finding += ", with TLS"
	}
	c.say(Passed, "login", finding, "")
	facts, err := server.Facts(ctx)
	if err != nil {
		c.say(Failed, "version", "the primary does not tell its settings: "+err.Error(), "point primary.address at the MySQL server itself")
		return
	}
	c.report(judgeVersion(facts.Variables["version"]))
	c.report(judgeBinlog(facts.Variables))
	c.report(judgeServerIDs(c.config.ServerID, facts.ServerID, replicaIDs(ctx, session)))
	c.grants(ctx, server, session, facts)
}

func loginFix(err error, secure bool) string {
	switch wire.Code(err) {
	case mysql.ER_ACCESS_DENIED_ERROR:
		return "check primary.user and its password, that the account may log in from this host, and whether it requires TLS (primary.tls)"
	case mysql.ER_HOST_NOT_PRIVILEGED:
		return "on the primary, create the account for this host"
	case mysql.ER_HOST_IS_BLOCKED:
		return "run FLUSH HOSTS on the primary"
	case mysql.ER_CON_COUNT_ERROR, mysql.ER_TOO_MANY_USER_CONNECTIONS, mysql.ER_USER_LIMIT_REACHED:
		return "raise max_connections on the primary, or the account's own limits"
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return "check primary.address, that the primary runs, and that its bind-address and firewall let this host in"
	}
	switch text := err.Error(); {
	case strings.Contains(text, "pre-4.1"):
		return "on the primary: SET old_passwords=0; SET PASSWORD FOR the account = PASSWORD('...')"
	case secure && strings.Contains(text, "certificate"):
		return "check primary.tls.ca and primary.tls.server_name against the primary's ssl-cert"
	case secure:
		return "check that the primary has TLS on (have_ssl); MySQL 5.1 and early 5.7 need primary.tls.legacy: true"
	}
	return "check that primary.address is the port of a MySQL server"
}

func judgeVersion(version string) Result {
	const oldestReadable = 50130
	switch number := binlog.ParseVersion(version); {
	case number == 0:
		return Result{Remark, "version", fmt.Sprintf("%q does not show whether the primary has bug #56226", version), ""}
	case number < oldestReadable:
		return Result{Failed, "version", version + " does not write row events in today's layout", "upgrade the primary to 5.1.30 or later"}
	case number.HasBug():
		return Result{Passed, "version", version + " has bug #56226, which the proxy mends", ""}
	}
	return Result{Remark, "version", version + " does not have bug #56226; sound events pass through unchanged", ""}
}

func judgeBinlog(variables map[string]string) Result {
	switch format := variables["binlog_format"]; {
	case variables["log_bin"] != "ON":
		return Result{Failed, "log_bin", "the primary writes no binlog", "add log-bin=mysql-bin to its my.cnf, and restart it"}
	case format == "STATEMENT":
		return Result{Remark, "log_bin", "on, in STATEMENT format; only sessions that log rows can meet the bug", ""}
	default:
		return Result{Passed, "log_bin", "on, in " + format + " format", ""}
	}
}

func judgeServerIDs(own, primary uint32, replicas []uint32) Result {
	const another = "choose another server_id, or remove the key to get a random one"
	switch {
	case primary == 0:
		return Result{Failed, "server_id", "the primary's is 0, so it serves no replica", "set server-id in its my.cnf"}
	case own == primary:
		return Result{Failed, "server_id", fmt.Sprintf("%d is also the primary's", own), another}
	case slices.Contains(replicas, own):
		return Result{Failed, "server_id", fmt.Sprintf("%d is also that of a replica of the primary; each would end the other's dump", own), another}
	}
	return Result{Passed, "server_id", fmt.Sprintf("%d differs from the primary's %d, and from those of the %d replicas that it lists", own, primary, len(replicas)), ""}
}

// replicaIDs gives those that the primary will tell: 5.1 lists only replicas
// with report-host, and MariaDB wants a privilege that the proxy does not need.
func replicaIDs(ctx context.Context, session *primary.Session) (ids []uint32) {
	hosts, err := session.Query(ctx, "SHOW SLAVE HOSTS")
	if wire.Code(err) == mysql.ER_PARSE_ERROR {
		hosts, _ = session.Query(ctx, "SHOW REPLICAS")
	}
	for row := range hosts.Rows {
		if id, err := strconv.ParseUint(hosts.Value(row, "Server_id"), 10, 32); err == nil {
			ids = append(ids, uint32(id))
		}
	}
	return ids
}
