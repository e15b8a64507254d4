package doctor

import (
	"context"
	"errors"
	"io"
	"regexp"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/stop"
	"binlogmend/internal/stream/detour"
)

// message is the text of an error 1236, of which a replica may show only the start.
type message struct {
	reason stop.Reason     // 0 for a stop of the proxy whose reason is not known
	at     binlog.Position // zero if that was cut off
	text   string
	cut    bool
}

const (
	errnoStop = mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG
	signature = "binlogmend: "
	shownBy51 = 128
)

var stopPosition = regexp.MustCompile(`^stop at (.+?:\d+)(?: \(|: )`)

// parseMessage reads an error 1236 as a replica or a client shows it. One that has neither a code nor the proxy's signature is the primary's.
func parseMessage(shown string) message {
	reason, text, coded := stop.ParseMessage(shown)
	if !coded {
		_, rest, signed := strings.Cut(shown, signature)
		if !signed {
			return message{reason: stop.Primary, text: shown}
		}
		text = signature + rest
	}
	before := strings.TrimSuffix(strings.TrimSuffix(shown, text), "["+reason.Code()+"] ")
	quotes := 0
	if strings.HasSuffix(before, "'") && strings.HasSuffix(text, "'") {
		text, quotes = strings.TrimSuffix(text, "'"), 1
	}
	m := message{reason: reason, text: strings.TrimPrefix(text, signature), cut: len(shown)-len(before)-quotes == shownBy51}
	if found := stopPosition.FindStringSubmatch(m.text); found != nil {
		m.at, _ = binlog.ParsePosition(found[1]) // zero if it is none
	}
	if !coded {
		m.reason = uncodedReason(m)
	}
	return m
}

// uncodedWords are those of the proxy's first release, which gave no codes. The first that matches counts.
var uncodedWords = []struct {
	words  *regexp.Regexp
	reason stop.Reason
}{
	{regexp.MustCompile(`^no GTID`), stop.GTID},
	{regexp.MustCompile(`:\d+: an event of \d|limits\.event`), stop.EventLimit},
	{regexp.MustCompile(`:\d+: the transaction is larger|limits\.spill`), stop.SpillLimit},
	{regexp.MustCompile(`:\d+: restart from`), stop.LostPosition},
	{regexp.MustCompile(`:\d+: no event starts`), stop.CorruptLog},
	// That release cannot settle twins, so all that it judged leads to explain.
	{regexp.MustCompile(`:\d+ \(|:\d+: (the rows |rows with no |a rule does not|a corrupt event)`), stop.Unreadable},
}

func uncodedReason(m message) stop.Reason {
	_, inDetour := detour.Parse(m.at.File)
	explainable := m.at.File != "" && !inDetour
	for _, known := range uncodedWords {
		if known.words.MatchString(m.text) && (explainable || !known.reason.Judged()) {
			return known.reason
		}
	}
	if inDetour {
		return stop.LostPosition
	}
	return 0
}

// stopped gives the message with which the IO thread was sent away, if it was.
func (t thread) stopped() (message, bool) {
	if !t.failed() || t.errno != errnoStop {
		return message{}, false
	}
	return parseMessage(t.message), true
}

// stopIn gives the message with which a dump was ended, if it was.
func stopIn(err error) (message, bool) {
	if wire.Code(err) != errnoStop {
		return message{}, false
	}
	return parseMessage(err.Error()), true
}

// proxyMessage is why the proxy has stopped the replica. A server with no message file drops the text,
// and MySQL 5.1 may cut off the position, so then the proxy is asked for it again.
func (ex *examination) proxyMessage(ctx context.Context) (m message, byProxy bool) {
	m, stopped := ex.status.io.stopped()
	if !stopped {
		return m, false
	}
	if m.at.File == "" && ex.source.isProxy {
		login, _ := ex.replicaLogin(ctx, ex.status.master())
		if again, stopped := stopIn(dump(ctx, login, ex.status.read, true, readOpening)); stopped {
			m = again
		}
	}
	return m, m.reason != stop.Primary
}

// readOpening reads a dump up to its first event that is not about files.
func readOpening(events *wire.EventReader) error {
	for {
		e, err := events.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil || e.Role(false) != binlog.RoleFile {
			return err
		}
	}
}
