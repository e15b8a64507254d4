package proxy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
)

// killTime bounds the ending of a query whose client has gone, which outlasts its session's context.
const killTime = 5 * time.Second

// guest is a client's own session on the primary, for an account with queries: true. It is opened
// for the first command that needs it, and never again: its state would be lost unnoticed.
type guest struct {
	allowed   bool
	primary   *primary.Server
	peer      *wire.Peer
	login     wire.Guest
	stallTime time.Duration
	settings  []string // that the client made while the primary could not be reached, oldest first

	client *wire.Client
	relay  *wire.Relay
	id     atomic.Uint32 // of the connection there, for other sessions; 0 if there is none
}

func (g *guest) isOpen() bool { return g.relay != nil }

// open logs in with the account's user and password, so that the primary's grants decide.
func (g *guest) open(ctx context.Context) error {
	if g.isOpen() {
		return nil
	}
	client, err := g.primary.ConnectAs(ctx, g.login)
	if err != nil {
		return err
	}
	for _, statement := range g.settings {
		if _, err := client.Query(ctx, statement); err != nil {
			client.Quit()
			return err
		}
	}
	g.client, g.relay = client, wire.NewRelay(g.peer, client, g.stallTime)
	g.id.Store(client.ID())
	return nil
}

// postpone keeps a setting for the session that may yet be opened, and reports whether there was room.
func (g *guest) postpone(statement string) bool {
	const maxSettings = 16
	g.settings = slices.DeleteFunc(g.settings, func(earlier string) bool { return earlier == statement })
	if len(g.settings) == maxSettings {
		return false
	}
	g.settings = append(g.settings, statement)
	return true
}

// pass relays a command. After an error the session is closed, and nothing of it runs on.
func (g *guest) pass(ctx context.Context, code byte, payload []byte) error {
	err := g.relay.Pass(code, payload)
	if err == nil {
		return nil
	}
	if errors.Is(err, wire.ErrPeerLeft) {
		// A server notices a closed socket only at its next write. While ours is open, its id is nobody else's.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTime)
		defer cancel()
		if failure := g.kill(ctx, "KILL"); failure != nil {
			err = fmt.Errorf("its client left, but connection %d on the primary could not be ended: %w", g.id.Load(), failure)
		}
	}
	g.client.Close()
	g.forget()
	return err
}

// killQuery may be called from any goroutine.
func (g *guest) killQuery(ctx context.Context) error { return g.kill(ctx, "KILL QUERY") }

func (g *guest) kill(ctx context.Context, verb string) error {
	if g.id.Load() == 0 {
		return nil
	}
	killer, err := g.primary.ConnectAs(ctx, wire.Guest{User: g.login.User, Password: g.login.Password})
	if err != nil {
		return err
	}
	defer killer.Quit()
	if id := g.id.Load(); id != 0 {
		_, err = killer.Query(ctx, fmt.Sprint(verb, " ", id))
	}
	return err
}

// close ends a session that is running nothing. The primary rolls back what it left open.
func (g *guest) close() {
	if g.isOpen() {
		g.client.Quit()
		g.forget()
	}
}

func (g *guest) forget() {
	g.id.Store(0)
	g.client, g.relay = nil, nil
}
