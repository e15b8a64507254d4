package wire_test

import (
	"bytes"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/wire"
)

// relayed passes one command to a server that says its lines and hangs up, and gives what the client has heard.
func relayed(t *testing.T, code byte, serverSays []byte) (heard []byte, err error) {
	t.Helper()
	server := connect(t, host(t, newLogin(), func(p *wire.Peer) {
		if _, _, err := p.Command(); err == nil {
			_, _ = p.Write(serverSays)
		}
	}))
	passed := make(chan error, 1)
	client, err := net.Dial("unix", host(t, newLogin(), func(p *wire.Peer) {
		code, payload, err := p.Command()
		if err == nil {
			err = wire.NewRelay(p, server, time.Second).Pass(code, payload)
		}
		passed <- err
	}))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = client.Close() }()
	skipPacket(client)
	_, _ = client.Write(packets(1, loginPayload("guest", "")))
	skipPacket(client)
	_, _ = client.Write(packets(0, string([]byte{code, 'x'})))
	heard, _ = io.ReadAll(client)
	return heard, <-passed
}

const (
	endOfList, errorPayload = "\xfe\x00\x00\x02\x00", "\xff\x25\x05#70100interrupted"
	okPayload               = "\x00\x00\x00\x02\x00\x00\x00"
)

var wholeAnswers = []struct {
	name     string
	code     byte
	payloads []string
}{
	{"an OK", mysql.COM_QUERY, []string{okPayload}},
	{"rows that begin as an OK or a file's name does", mysql.COM_QUERY, []string{"\x01", "column", endOfList, "\x00", "\xfb", endOfList}},
	{"an error among the rows", mysql.COM_QUERY, []string{"\x01", "column", endOfList, "\x01a", errorPayload}},
	{"more results after an insert id past 63 bits", mysql.COM_QUERY, []string{"\x00\xfc\x00\x01\xfe" + strings.Repeat("\xf0", 8) + "\x0a\x00\x00\x00", okPayload}},
	{"a cursor that holds the rows", mysql.COM_STMT_EXECUTE, []string{"\x01", "column", "\xfe\x00\x00\x42\x00"}},
	{"rows from that cursor", mysql.COM_STMT_FETCH, []string{"\x00\x00a", "\xfe\x00\x00\x82\x00"}},
	{"a statement with columns only", mysql.COM_STMT_PREPARE, []string{"\x00\x01\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00", "column", endOfList}},
	{"no answer", mysql.COM_STMT_CLOSE, nil},
}

func TestARelayPassesAnAnswerToItsEndAndNoFurther(t *testing.T) {
	for _, c := range wholeAnswers {
		answer := packets(1, c.payloads...)
		if heard, err := relayed(t, c.code, append(bytes.Clone(answer), packets(1, okPayload)...)); err != nil || !bytes.Equal(heard, answer) {
			t.Errorf("%s: the client heard %q (%v), want %q", c.name, heard, err, answer)
		}
		if len(answer) == 0 {
			continue
		}
		if _, err := relayed(t, c.code, answer[:len(answer)-1]); err == nil {
			t.Errorf("%s passes for whole without its last byte", c.name)
		}
	}
}

func FuzzRelay(f *testing.F) {
	for _, c := range wholeAnswers {
		f.Add(c.code, packets(1, c.payloads...))
	}
	f.Fuzz(func(t *testing.T, code byte, serverSays []byte) {
		if !wire.Relayable(code) {
			return
		}
		if heard, _ := relayed(t, code, serverSays); !bytes.HasPrefix(serverSays, heard) {
			t.Errorf("the server said %q, and the client heard %q", serverSays, heard)
		}
	})
}
