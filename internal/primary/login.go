package primary

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/stop"
)

// A server counts the logins that break off, and after max_connect_errors of them in a row (10 on
// MySQL 5.1) it blocks our host until FLUSH HOSTS. So at most one is pending, and it is left to finish.
// Where one must break off, the time to the next grows so fast that ten take days.
const (
	loginTime     = 10 * time.Second // for which a caller waits
	firstGiveUp   = 5 * time.Minute  // a firewall or a balancer may have swallowed the login
	firstTLSPause = 2 * time.Second
	growth        = 4
)

type logins struct {
	target   atomic.Pointer[wire.Target]
	unproven atomic.Bool // the target is new, or its last login failed

	turn     *turn // its taker may use the fields below
	giveUp   time.Duration
	tlsFault tlsFault
}

// tlsFault is a failed handshake, which stands as the answer for a while.
type tlsFault struct {
	target *wire.Target
	err    error
	pause  time.Duration
	until  time.Time
}

// ownSettings keeps the server's global settings and init_connect from cutting or changing our answers.
const ownSettings = "SET NAMES utf8, sql_mode = '', autocommit = 1, sql_quote_show_create = 1, sql_auto_is_null = 0, " +
	"sql_select_limit = 18446744073709551615, max_join_size = 18446744073709551615, sql_big_selects = 1, wait_timeout = 28800" +
	" /*!50708 , max_execution_time = 0 */ /*M!100101 , max_statement_time = 0 */"

// connect logs in to our own account.
func (s *Server) connect(ctx context.Context) (*wire.Client, error) {
	return s.logIn(ctx, func(ctx context.Context, to wire.Target) (*wire.Client, error) {
		client, err := wire.DialAs(ctx, to, wire.Guest{User: to.User, Password: to.Password})
		if err != nil {
			s.logins.unproven.Store(!isFull(err))
			return nil, err
		}
		if _, err := client.Query(ctx, ownSettings); err != nil {
			client.Quit()
			return nil, fmt.Errorf("set up a session on %s: %w", to.Address, err)
		}
		return client, nil
	})
}

// ConnectAs logs in to another account, and leaves its session as the server makes it.
// The caller ends what it runs there, and closes the connection.
func (s *Server) ConnectAs(ctx context.Context, guest wire.Guest) (*wire.Client, error) {
	return s.logIn(ctx, func(ctx context.Context, to wire.Target) (*wire.Client, error) {
		return wire.DialAs(ctx, to, guest)
	})
}

type dialer func(context.Context, wire.Target) (*wire.Client, error)

func (s *Server) logIn(ctx context.Context, dial dialer) (*wire.Client, error) {
	defer stop.Waiting(ctx, stop.ForPrimary, "logging in to "+s.logins.target.Load().Address)()
	try := func(life context.Context) (*wire.Client, error) { return s.logins.try(life, dial) }
	client, err := exchange(ctx, s, s.logins.turn, loginTime, try, (*wire.Client).Quit)
	return client, away(err)
}

func (l *logins) try(ctx context.Context, dial dialer) (*wire.Client, error) {
	target := l.target.Load()
	if l.tlsFault.target != target {
		l.tlsFault = tlsFault{target: target}
	}
	if time.Now().Before(l.tlsFault.until) {
		return nil, l.tlsFault.err
	}
	l.giveUp = max(l.giveUp, firstGiveUp)
	ctx, cancel := context.WithTimeout(ctx, l.giveUp)
	defer cancel()
	client, err := dial(ctx, *target)
	switch {
	case err == nil:
		l.giveUp, l.tlsFault = 0, tlsFault{}
	case ctx.Err() != nil:
		l.giveUp *= growth
	case errors.Is(err, wire.ErrTLSHandshake):
		l.tlsFault.note(err)
	}
	return client, err
}

func (f *tlsFault) note(err error) {
	f.pause = max(growth*f.pause, firstTLSPause)
	f.until = time.Now().Add(f.pause)
	f.err = fmt.Errorf("%w; so that the server does not block this host, the next try is at %s, or after a reload",
		err, f.until.UTC().Format(time.RFC3339))
}

// isFull reports whether a login was refused only for want of room.
func isFull(err error) bool {
	code := wire.Code(err)
	return code == mysql.ER_CON_COUNT_ERROR || code == mysql.ER_TOO_MANY_USER_CONNECTIONS || code == mysql.ER_USER_LIMIT_REACHED
}
