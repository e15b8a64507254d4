package proxy

import (
	"context"
	"encoding/binary"
	"errors"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/wire"
)

// awaitDump answers commands until the one that asks for the binlog.
func (s *session) awaitDump(ctx context.Context) (wire.DumpRequest, bool) {
	defer s.guest.close()
	for {
		code, payload, err := s.nextCommand()
		if err != nil || code == mysql.COM_QUIT {
			return wire.DumpRequest{}, false
		}
		if code == mysql.COM_BINLOG_DUMP || code == mysql.COM_BINLOG_DUMP_GTID {
			return s.acceptDump(code, payload)
		}
		if err := s.serveCommand(ctx, code, payload); err != nil {
			return wire.DumpRequest{}, false
		}
	}
}

// nextCommand waits as long as the primary would. With a session there, the primary itself decides.
func (s *session) nextCommand() (code byte, payload []byte, err error) {
	if s.guest.isOpen() {
		_ = s.socket.SetDeadline(time.Time{})
		defer s.guest.relay.Idle()()
	} else {
		_ = s.socket.SetDeadline(time.Now().Add(s.idleTime()))
	}
	return s.peer.Command()
}

func (s *session) acceptDump(code byte, payload []byte) (wire.DumpRequest, bool) {
	if code == mysql.COM_BINLOG_DUMP_GTID || s.wantsGTID {
		_ = s.send(reply{refusal: mysql.NewError(mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG, s.stopped(errGTID))})
		return wire.DumpRequest{}, false
	}
	request, err := wire.ParseDumpRequest(payload)
	if err != nil {
		_ = s.send(reply{refusal: mysql.NewError(mysql.ER_MALFORMED_PACKET, err.Error())})
		return wire.DumpRequest{}, false
	}
	request.From.File, _, _ = strings.Cut(request.From.File, "\x00") // zongji ends it so, and servers read no further
	s.conclude(request)
	_ = s.socket.SetDeadline(time.Time{})
	return request, true
}

// serveCommand answers a command, or has the primary do so. An error ends the session.
func (s *session) serveCommand(ctx context.Context, code byte, payload []byte) error {
	if code == mysql.COM_STATISTICS {
		s.allowTimeToSend()
		return s.peer.SendText(s.proxy.sessions.statistics())
	}
	own := s.replyTo(ctx, code, payload)
	if own.refusal == errHalfHandshake {
		return errHalfHandshake
	}
	holds := own.validity == always || own.validity == untilSession && !s.guest.isOpen()
	if !holds && s.guest.allowed {
		return s.pass(ctx, code, payload, own)
	}
	if s.guest.isOpen() {
		s.guest.relay.Touch()
	}
	if code == mysql.COM_STMT_CLOSE || code == mysql.COM_STMT_SEND_LONG_DATA { // they have no answer
		return nil
	}
	return s.send(own)
}

func (s *session) replyTo(ctx context.Context, code byte, payload []byte) reply {
	switch {
	case s.peer.Partial():
		return notOurs
	case code == mysql.COM_QUERY:
		return s.replyToQuery(ctx, string(payload))
	case code == mysql.COM_PING:
		return reply{validity: untilSession}
	case code == mysql.COM_REGISTER_SLAVE:
		return reply{validity: always}
	case code == mysql.COM_INIT_DB:
		s.login.database = string(payload)
		return reply{}
	case code == mysql.COM_PROCESS_KILL && len(payload) == 4:
		return s.kill(ctx, uint64(binary.LittleEndian.Uint32(payload)), false)
	case wire.Relayable(code):
		return reply{refusal: mysql.NewError(mysql.ER_UNKNOWN_COM_ERROR, "binlogmend serves only replication; "+queriesHint)}
	}
	return unknownCommand
}

var unknownCommand = reply{refusal: mysql.NewError(mysql.ER_UNKNOWN_COM_ERROR, "binlogmend does not know this command"), validity: always}

func (s *session) replyToQuery(ctx context.Context, text string) reply {
	s.proxy.sessions.statements.Add(1)
	words := phrase(text)
	if id, queryOnly, is := parseKill(words); is {
		return s.kill(ctx, id, queryOnly)
	}
	s.refreshFacts(ctx)
	switch words {
	case "show master status", "show binary log status", "show binlog status":
		s.asked.other = true
		return s.masterStatus(ctx)
	case "show binary logs", "show master logs":
		s.asked.other = true
		return s.binaryLogs(ctx)
	}
	return s.answer(text)
}

// pass gives a command to the primary. If that takes no login, a setting waits, so that a client can still reach its dump.
func (s *session) pass(ctx context.Context, code byte, payload []byte, own reply) error {
	if !wire.Relayable(code) {
		return s.send(unknownCommand)
	}
	if err := s.guest.open(ctx); err != nil {
		if own.validity == alsoForPrimary && s.guest.postpone(string(payload)) {
			return s.send(own)
		}
		return s.send(reply{refusal: s.guestRefused(err)})
	}
	err := s.guest.pass(ctx, code, payload)
	if err != nil && !errors.Is(err, wire.ErrPeerLeft) {
		s.log.Warn("a client lost its session on the primary", "user", s.account.User, "cause", err)
	}
	return err
}

func (s *session) guestRefused(err error) *mysql.MyError {
	s.log.Warn("cannot log in to the primary for an account with queries: true", "user", s.account.User, "cause", err)
	return primaryFailed(err).refusal
}

func (s *session) send(r reply) error {
	s.allowTimeToSend()
	if r.refusal != nil {
		s.log.Debug("did not answer a command", "error", r.refusal.Code) // its text could hold a password
		return s.peer.Refuse(r.refusal)
	}
	return s.peer.SendTable(r.table)
}

func (s *session) allowTimeToSend() {
	_ = s.socket.SetDeadline(time.Now().Add(s.proxy.config.Load().Limits.StallTime))
}
