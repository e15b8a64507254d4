package proxy

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"runtime/debug"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/config"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
)

// commandTime is how long a client may be silent between its login and its dump.
const commandTime = time.Minute

// session is one client's connection, from its login to its dump.
type session struct {
	proxy   *Proxy
	socket  net.Conn // under TLS, if any
	peer    *wire.Peer
	account config.Account
	log     *slog.Logger
	entry   *rosterEntry
	handshake
}

func (p *Proxy) serve(ctx context.Context, socket net.Conn) {
	s := &session{proxy: p, socket: socket, log: p.log.With("replica", socket.RemoteAddr().String())}
	defer func() {
		_ = socket.Close()
		if cause := recover(); cause != nil { // one replica's trouble must not be every replica's
			s.log.Error("dropped a replica after an internal error; please report it", "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
		}
	}()
	unwatch := context.AfterFunc(ctx, func() { _ = socket.Close() })
	defer unwatch()

	// A replica retries a failed login, but gives up after a failed query. So it is turned away here.
	facts, err := p.facts(ctx)
	if err != nil {
		wire.Refuse(socket, mysql.ER_UNKNOWN_ERROR, "binlogmend cannot reach its primary; its log says why")
		return
	}
	if !s.logIn(facts) {
		return
	}
	s.entry = p.roster.add(s.peer.User(), socket.RemoteAddr().String())
	defer p.roster.remove(s.entry)
	s.handshake = handshake{facts: facts}
	if request, ok := s.awaitDump(); ok && unwatch() {
		s.dump(ctx, request)
	}
}

func (s *session) logIn(facts *primary.Facts) bool {
	cfg := s.proxy.config.Load()
	from, _ := netip.ParseAddrPort(s.socket.RemoteAddr().String()) // what is no IP address lies in no range
	user, why := "", ""                                            // the client must not learn why
	login := wire.Login{
		Version: facts.Greeting, TLS: cfg.TLS, RequireTLS: cfg.RequireTLS,
		Time: cfg.Limits.LoginTime, MaxBytes: cfg.Limits.LoginPacket,
		Hash: func(name string) ([]byte, bool) {
			user, why = name, "no such user in accounts"
			for _, account := range cfg.Accounts {
				if account.User != name {
					continue
				}
				why = "the address is not in the account's from"
				if account.Allows(from.Addr().Unmap()) {
					s.account, why = account, "wrong password"
					return account.Hash, true
				}
			}
			return nil, false
		},
	}
	var err error
	s.peer, err = login.Accept(s.socket)
	if err == nil {
		return true
	}
	if wire.Silent(err) { // a load balancer's probe
		s.log.Debug("a connection ended before its login")
		return false
	}
	s.proxy.refusedLogins.Add(1)
	if !strings.Contains(err.Error(), "Access denied") {
		why = fmt.Sprintf("%.300s", err) + tlsHint(err)
	}
	s.log.Warn("refused a login", "user", fmt.Sprintf("%.80s", user), "cause", why)
	return false
}

// tlsHint adds the fix to those errors of crypto/tls that do not suggest one. They have no types.
func tlsHint(err error) string {
	switch text := err.Error(); {
	case strings.Contains(text, "offered only unsupported versions"), strings.Contains(text, "no cipher suite supported"):
		return "; for such an old replica, set tls.legacy: true"
	case strings.Contains(text, "bad record MAC"), strings.Contains(text, "remote error: tls"):
		return "; the replica may not trust tls.cert: see its Last_IO_Error and its MASTER_SSL_CA"
	}
	return ""
}

// awaitDump answers commands until the one that asks for the binlog.
func (s *session) awaitDump() (wire.DumpRequest, bool) {
	for {
		_ = s.socket.SetDeadline(time.Now().Add(commandTime))
		code, payload, err := s.peer.Command()
		if err != nil || code == mysql.COM_QUIT {
			return wire.DumpRequest{}, false
		}
		switch code {
		case mysql.COM_QUERY:
			err = s.query(string(payload))
		case mysql.COM_PING, mysql.COM_INIT_DB, mysql.COM_REGISTER_SLAVE:
			err = s.peer.OK()
		case mysql.COM_BINLOG_DUMP, mysql.COM_BINLOG_DUMP_GTID:
			if code == mysql.COM_BINLOG_DUMP_GTID || s.wantsGTID {
				_ = s.peer.Fail(mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG, s.stopped(errGTID))
				return wire.DumpRequest{}, false
			}
			request, malformed := wire.ParseDumpRequest(payload)
			if malformed == nil {
				s.conclude(s.peer, request)
				_ = s.socket.SetDeadline(time.Time{})
				return request, true
			}
			err = s.peer.Fail(mysql.ER_MALFORMED_PACKET, malformed.Error())
		default:
			err = s.peer.Fail(mysql.ER_UNKNOWN_COM_ERROR, "binlogmend serves only replication")
		}
		if err != nil {
			return wire.DumpRequest{}, false
		}
	}
}

func (s *session) query(text string) error {
	result, refusal := s.answer(text)
	if refusal == errHalfHandshake {
		return refusal
	}
	if refusal != nil {
		s.log.Debug("did not answer a query", "error", refusal.Code) // its text could hold a password
		return s.peer.Fail(refusal.Code, refusal.Message)
	}
	return s.peer.Send(result)
}
