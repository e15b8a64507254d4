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
func (v *visit) checkProxy(ctx context.Context, tx *transaction, tick func(*obstacle, string)) {
	from := v.status.executed
	proxy, knowsPassword := v.replicaLogin(ctx, v.Proxy)
	err := probe(ctx, proxy, from, tx)
	if wire.Code(err) == mysql.ER_ACCESS_DENIED_ERROR && proxy.TLS == nil {
		// A proxy that requires TLS denies access with the same number. With TLS, the way by hand is checked too.
		secure := proxy
		secure.TLS = v.tlsConfig()
		withTLS := probe(ctx, secure, from, tx)
		if wire.Code(withTLS) != mysql.ER_ACCESS_DENIED_ERROR && !offersNoTLS(withTLS) {
			tick(v.needsTLS(ctx), "")
			proxy, err = secure, withTLS
		}
	}
	if errors.Is(err, errLeftOut) { // by a rule, unless the file ends there
		err = cmp.Or(probePosition(ctx, proxy, binlog.Position{File: tx.start.File, Offset: tx.end}), err)
	}
	if err != nil {
		tick(v.notServed(ctx, proxy, knowsPassword, err), "")
		return
	}
	tick(nil, fmt.Sprintf("The proxy at %s serves %s to %s, mended.", v.Proxy, from, proxy.User))
	tick(v.checkBacklog(ctx, proxy))
}

func (v *visit) notServed(ctx context.Context, proxy wire.Target, knowsPassword bool, err error) *obstacle {
	if o := v.failedTLS(ctx, proxy, err); o != nil {
		return o
	}
	o := &obstacle{text: fmt.Sprintf("The proxy at %s cannot serve %s: %v.", v.Proxy, v.status.executed, err)}
	m, _ := stopIn(err)
	switch code := wire.Code(err); {
	case code == mysql.ER_ACCESS_DENIED_ERROR && !knowsPassword:
		o.advise = func() {
			v.say("The password of %s was not found. Put it in the environment variable BINLOGMEND_PROXY_PWD, or give --datadir.", proxy.User)
		}
	case code == mysql.ER_ACCESS_DENIED_ERROR:
		o.advise = func() {
			v.say("The replica keeps its login. Add %s, with the same password, to the proxy's accounts, allow this machine too, and send the proxy SIGHUP.", proxy.User)
		}
	case code == primaryAway:
		o.advise = func() { v.say("The primary is down, or cut off from the proxy. Bring it back, and run doctor again.") }
	case m.reason.Judged():
		o.twins = m.reason == stop.Twins
		o.advise = func() { v.adviseOnDoubt(m, "run doctor again") }
	case errors.Is(err, errOtherLog), errors.Is(err, errLeftOut):
		o.advise = func() {
			v.say("See whether the proxy serves another primary, or has a rule that skips the transaction. " +
				"If neither, the primary's binlog has been replaced and the relay logs may be the only copy: CHANGE MASTER and RESET SLAVE delete them.")
		}
	case lacksEvents(err):
		o.advise = func() { v.adviseFix(ctx, proxy, v.readBacklog(ctx), false) }
	}
	return o
}

// replicaLogin is the replica's own login to a proxy, as far as it can be found out.
func (v *visit) replicaLogin(ctx context.Context, address string) (proxy wire.Target, knowsPassword bool) {
	proxy = wire.Target{Address: address, User: v.status.get("Master_User")}
	proxy.Password, knowsPassword = v.replicationPassword(ctx)
	if v.status.get("Master_SSL_Allowed") == "Yes" {
		proxy.TLS = v.tlsConfig()
	}
	return proxy, knowsPassword
}

// replicationPassword is the one with which the replica will log in to the proxy.
func (v *visit) replicationPassword(ctx context.Context) (password string, known bool) {
	user := v.status.get("Master_User")
	if v.ProxyPassword != "" {
		return v.ProxyPassword, true
	}
	if stored, found := v.masterInfo(ctx); found {
		return stored.password, true
	}
	if v.Config != nil && v.Config.Primary.User == user && v.Config.Primary.Password != "" {
		return v.Config.Primary.Password, false
	}
	return "", false
}
