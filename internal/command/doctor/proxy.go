package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/stop"
)

// checkProxy must pass before CHANGE MASTER, which deletes the relay logs.
func (ex *examination) checkProxy(ctx context.Context, tx *transaction, tick func(*obstacle, string)) {
	from := ex.status.executed
	proxy, knowsPassword := ex.replicaLogin(ctx, ex.Proxy)
	err := probe(ctx, proxy, from, tx)
	if wire.Code(err) == mysql.ER_ACCESS_DENIED_ERROR && proxy.TLS == nil {
		// A proxy that requires TLS denies access with the same number. With TLS, the way by hand is checked too.
		secure := proxy
		secure.TLS = ex.tlsConfig()
		withTLS := probe(ctx, secure, from, tx)
		if wire.Code(withTLS) != mysql.ER_ACCESS_DENIED_ERROR && !wire.OffersNoTLS(withTLS) {
			tick(ex.needsTLS(ctx), "")
			proxy, err = secure, withTLS
		}
	}
	if errors.Is(err, errLeftOut) { // by a rule, unless the file ends there
		err = cmp.Or(probePosition(ctx, proxy, binlog.Position{File: tx.start.File, Offset: tx.end}), err)
	}
	if err != nil {
		tick(ex.notServed(ctx, proxy, knowsPassword, err), "")
		return
	}
	tick(nil, fmt.Sprintf("The proxy at %s serves %s to %s, mended.", ex.Proxy, from, proxy.User))
	tick(ex.checkBacklog(ctx, proxy))
}

func (ex *examination) notServed(ctx context.Context, proxy wire.Target, knowsPassword bool, err error) *obstacle {
	if o := ex.failedTLS(ctx, proxy, err); o != nil {
		return o
	}
	o := &obstacle{text: fmt.Sprintf("The proxy at %s cannot serve %s: %v.", ex.Proxy, ex.status.executed, err)}
	m, _ := stopIn(err)
	switch code := wire.Code(err); {
	case code == mysql.ER_ACCESS_DENIED_ERROR && !knowsPassword:
		o.advise = func() {
			ex.say("The password of %s was not found. Put it in the environment variable BINLOGMEND_PROXY_PWD, or give --datadir.", proxy.User)
		}
	case code == mysql.ER_ACCESS_DENIED_ERROR:
		o.advise = func() {
			ex.say("The replica keeps its login. Add %s, with the same password, to the proxy's accounts, allow this machine too, and send the proxy SIGHUP.", proxy.User)
		}
	case code == primaryAway:
		o.advise = func() { ex.say("The primary is down, or cut off from the proxy. Bring it back, and run doctor again.") }
	case m.reason.Judged():
		o.twins = m.reason == stop.Twins
		o.advise = func() { ex.adviseOnDoubt(m, "run doctor again") }
	case errors.Is(err, errOtherLog), errors.Is(err, errLeftOut):
		o.advise = func() {
			ex.say("See whether the proxy serves another primary, or has a rule that skips the transaction. " +
				"If neither, the primary's binlog has been replaced and the relay logs may be the only copy: CHANGE MASTER and RESET SLAVE delete them.")
		}
	case lacksEvents(err):
		o.advise = func() { ex.adviseFix(ctx, proxy, ex.readBacklog(ctx), false) }
	}
	return o
}

// replicaLogin is the replica's own login to a proxy, as far as it can be found out.
func (ex *examination) replicaLogin(ctx context.Context, address string) (proxy wire.Target, knowsPassword bool) {
	proxy = wire.Target{Address: address, User: ex.status.get("Master_User")}
	proxy.Password, knowsPassword = ex.replicationPassword(ctx)
	if ex.status.get("Master_SSL_Allowed") == "Yes" {
		proxy.TLS = ex.tlsConfig()
	}
	return proxy, knowsPassword
}

// replicationPassword is the one with which the replica will log in to the proxy.
func (ex *examination) replicationPassword(ctx context.Context) (password string, known bool) {
	user := ex.status.get("Master_User")
	if ex.ProxyPassword != "" {
		return ex.ProxyPassword, true
	}
	if stored, found := ex.masterInfo(ctx); found {
		return stored.password, true
	}
	if ex.Config != nil && ex.Config.Primary.User == user && ex.Config.Primary.Password != "" {
		return ex.Config.Primary.Password, false
	}
	return "", false
}
