package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/config"
	"binlogmend/internal/mysql/wire"
)

// session is one client's connection, from its login to its dump.
type session struct {
	proxy   *Proxy
	socket  net.Conn // under TLS, if any
	peer    *wire.Peer
	account config.Account
	log     *slog.Logger
	entry   *rosterEntry
	guest   guest
	handshake
	factsTaken time.Time

	end     context.CancelFunc // for a KILL
	dumping atomic.Bool

	betweenTransactions bool // the dump is known to stand there, so no round needs to look back
}

func (p *Proxy) serve(ctx context.Context, socket net.Conn) {
	s := &session{proxy: p, socket: socket, log: p.log.With("replica", socket.RemoteAddr().String())}
	ctx, s.end = context.WithCancel(ctx)
	defer func() {
		s.end()
		_ = socket.Close()
		if cause := recover(); cause != nil { // one replica's trouble must not be every replica's
			s.log.Error("dropped a replica after an internal error; please report it", "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
		}
	}()
	unwatch := context.AfterFunc(ctx, func() { _ = socket.Close() })
	defer unwatch()

	// A replica retries a failed login, but gives up after a failed query. So it is turned away here.
	s.refreshFacts(ctx)
	if s.facts == nil {
		wire.Refuse(socket, errPrimaryAway.Code, errPrimaryAway.Message)
		return
	}
	defer s.guest.close()
	defer p.sessions.remove(s)
	if !s.logIn(ctx) {
		return
	}
	s.entry = p.roster.add(s.peer.User(), socket.RemoteAddr().String())
	defer p.roster.remove(s.entry)
	if request, ok := s.awaitDump(ctx); ok && unwatch() {
		s.dumping.Store(true)
		s.dump(ctx, request)
	}
}

// refreshFacts keeps those of a connection that stays for hours current. If there are no newer, the old ones stay.
func (s *session) refreshFacts(ctx context.Context) {
	const maxAge = 2 * time.Second
	if time.Since(s.factsTaken) > maxAge {
		if facts, err := s.proxy.facts(ctx); err == nil {
			s.facts = facts
		}
		s.factsTaken = time.Now()
	}
	s.primaryAway = !s.proxy.health.status().Reachable
}

func (s *session) logIn(ctx context.Context) bool {
	cfg := s.proxy.config.Load()
	user, why := "", "" // the client must not learn why
	login := wire.Login{
		Version: s.facts.Greeting, ID: s.proxy.sessions.newID(), TLS: cfg.TLS, RequireTLS: cfg.RequireTLS,
		Time: cfg.Limits.LoginTime, MaxBytes: cfg.Limits.LoginPacket,
		Hash: func(name string) (hash []byte, found bool) {
			user = name
			s.account, found, why = s.findAccount(cfg, name)
			return s.account.Hash, found
		},
		Admit: func(peer *wire.Peer) *mysql.MyError { return s.admit(ctx, peer, cfg) },
	}
	_, err := login.Accept(s.socket)
	if err == nil {
		return true
	}
	if wire.Silent(err) { // a load balancer's probe
		s.log.Debug("a connection ended before its login")
		return false
	}
	s.proxy.refusedLogins.Add(1)
	if !errors.Is(err, wire.ErrDenied) {
		why = fmt.Sprintf("%.300s", err) + tlsHint(err)
	}
	s.log.Warn("refused a login", "user", fmt.Sprintf("%.80s", user), "cause", why)
	return false
}

// findAccount also says why the login has failed, should it do so.
func (s *session) findAccount(cfg *config.Config, user string) (account config.Account, found bool, why string) {
	i := slices.IndexFunc(cfg.Accounts, func(a config.Account) bool { return a.User == user })
	if i < 0 {
		return config.Account{}, false, "no such user in accounts"
	}
	from, _ := netip.ParseAddrPort(s.socket.RemoteAddr().String()) // what is no IP address lies in no range
	if !cfg.Accounts[i].Allows(from.Addr()) {
		return config.Account{}, false, "the address is not in the account's from"
	}
	return cfg.Accounts[i], true, "wrong password"
}

// admit takes in a client whose password is right. With queries: true, the primary decides on the database that it names.
func (s *session) admit(ctx context.Context, peer *wire.Peer, cfg *config.Config) *mysql.MyError {
	password, queries := s.account.Queries()
	s.peer, peer.LongCommands = peer, queries
	_, port, _ := net.SplitHostPort(s.socket.LocalAddr().String())
	s.login = clientLogin{
		id: peer.ID(), port: port, database: peer.Database(),
		program: peer.Program(), interactive: peer.Interactive(), likeAServer: peer.LikeAServer(),
	}
	s.guest = guest{allowed: queries, primary: s.proxy.setup.Primary, peer: peer, login: peer.AsGuest(password), stallTime: cfg.Limits.StallTime}
	s.proxy.sessions.add(s)
	if !queries || peer.Database() == "" || s.primaryAway {
		return nil
	}
	err := s.guest.open(ctx)
	if code := wire.Code(err); code == mysql.ER_BAD_DB_ERROR || code == mysql.ER_DBACCESS_DENIED_ERROR {
		return primaryFailed(err).refusal
	}
	return nil // any other failure comes again with the first statement that needs the primary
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
