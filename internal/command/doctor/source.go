package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
	"binlogmend/internal/setup"
)

// source is what is known of the server that the replica follows, and of the primary behind that.
type source struct {
	isProxy     bool
	primaryDown string // what shows that it is, or ""
}

// primaryAway is the error with which the proxy refuses a login for want of its primary. It refuses none so for another cause.
const primaryAway = mysql.ER_UNKNOWN_ERROR

// askSource prefers the proxy's word, since the primary may be out of reach of this machine alone.
func (ex *examination) askSource(ctx context.Context) source {
	io := ex.status.io
	login, knowsPassword := ex.replicaLogin(ctx, ex.status.master())
	mayLogIn := knowsPassword && (io.running || io.failed()) || io.connecting
	if !mayLogIn || !ex.reachesMasterHost() {
		return source{primaryDown: ex.askPrimary(ctx)}
	}
	state, err := askForPrimary(ctx, login)
	switch code := wire.Code(err); {
	case state == "away", code == primaryAway:
		return source{isProxy: true, primaryDown: "the proxy at " + login.Address + " cannot reach it"}
	case err == nil:
		return source{isProxy: true}
	case code == mysql.ER_UNKNOWN_SYSTEM_VARIABLE: // the primary itself, or a proxy that lets nobody in without it
		return source{}
	case code == 0 && io.connecting && ex.Config == nil && isUnreachable(err):
		return source{primaryDown: fmt.Sprintf("it, or the proxy before it, does not answer at %s: %v", login.Address, err)}
	}
	return source{primaryDown: ex.askPrimary(ctx)}
}

// askForPrimary asks a proxy how its primary is. The server may be the primary itself, and gets the care that is due to that.
func askForPrimary(ctx context.Context, login wire.Target) (state string, err error) {
	server := primary.New(login, 0)
	defer server.Close()
	client, err := server.ConnectAs(ctx, wire.Guest{User: login.User, Password: login.Password})
	if err != nil {
		return "", err
	}
	defer client.Quit()
	const variable = "@@binlogmend_primary"
	answer, err := client.Query(ctx, "SELECT "+variable)
	return answer.Value(0, variable), err
}

func isUnreachable(err error) bool {
	return wire.Code(err) == 0 && !errors.Is(err, wire.ErrTLSHandshake)
}

// askPrimary says why the config's primary seems to be down, or gives "". A replica that reads from it shows that it is not.
func (ex *examination) askPrimary(ctx context.Context) string {
	if ex.Config == nil || ex.status.io.running && ex.status.master() == ex.Config.Primary.Address {
		return ""
	}
	s := setup.Open(ex.Config)
	defer s.Close()
	if _, err := s.Primary.Facts(ctx); err != nil && isUnreachable(err) {
		return fmt.Sprintf("%s does not answer from here: %v", ex.Config.Primary.Address, err)
	}
	return ""
}

// reachesMasterHost is false if the replica's Master_Host names its own machine, and that is not this one.
func (ex *examination) reachesMasterHost() bool {
	isLocal := func(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
	replicaHost, _, _ := net.SplitHostPort(ex.Replica.Address)
	return !isLocal(ex.status.get("Master_Host")) || isLocal(replicaHost) || strings.Contains(ex.Replica.Address, "/")
}

func (ex *examination) primaryIsDown() Outcome {
	ex.say("Cause: the primary is down, or cut off: %s.", ex.source.primaryDown)
	if ex.status.io.running {
		ex.say("The replica stays connected to the proxy, gets whatever that has kept of the binlog, and then waits.")
	}
	ex.say("Cure: bring it back, and the replica goes on by itself. If it is gone for good, let every replica apply all that it can get, " +
		"and promote the one that has executed most.")
	return ex.notRepaired()
}
