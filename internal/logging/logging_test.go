package logging

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"binlogmend/config"
)

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) lines() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return strings.Split(strings.TrimSuffix(o.text.String(), "\n"), "\n")
}

func TestAReplicasTextStaysOnOneLine(t *testing.T) {
	for _, format := range []config.Log{{}, {JSON: true}} {
		var out output
		log := New(&out, format)
		log.Info("odd\nmessage", "host", "a\nlevel=ERROR\r\x1b[2J\xff")
		log.Close()
		if lines := out.lines(); len(lines) != 1 || strings.ContainsAny(lines[0], "\r\x1b") || !strings.Contains(lines[0], `a\nlevel=ERROR`) {
			t.Errorf("%+v gave %q", format, lines)
		}
	}
}

func TestReconfigureReachesDerivedLoggers(t *testing.T) {
	var out output
	log := New(&out, config.Log{Level: slog.LevelWarn})
	defer log.Close()
	replica := log.With("replica", 7)
	replica.Info("hidden")
	replica.Warn("as text")
	log.Reconfigure(config.Log{JSON: true})
	replica.Info("as JSON", "table", config.Table{Database: "a", Name: "b"}, "wait", time.Second, "error", errors.New("gone"))
	lines := out.lines()
	if len(lines) != 2 || !strings.HasSuffix(lines[0], `level=WARN msg="as text" replica=7`) {
		t.Fatalf("got %q", lines)
	}
	if want := `"level":"INFO","msg":"as JSON","replica":7,"table":"a.b","wait":"1s","error":"gone"}`; !json.Valid([]byte(lines[1])) || !strings.HasSuffix(lines[1], want) {
		t.Errorf("got %s", lines[1])
	}
}

func TestRepeatsAreSummarised(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out output
		log := New(&out, config.Log{})
		for i := range 1000 {
			log.With("replica", i).Warn("busy", "n", i)
		}
		log.Info("rare")
		if lines := out.lines(); len(lines) != burst+1 || !strings.Contains(lines[burst], "rare") {
			t.Fatalf("got %q", lines)
		}
		time.Sleep(period + time.Second)
		if lines := out.lines(); len(lines) != burst+2 || !strings.HasSuffix(lines[burst+1], "level=WARN msg=busy replica=999 n=999 repeats=990") {
			t.Fatalf("after the period: %q", lines)
		}
		for range burst + 2 {
			log.Warn("busy")
		}
		log.Close()
		if lines := out.lines(); len(lines) != 2*burst+3 || !strings.HasSuffix(lines[len(lines)-1], "repeats=2") {
			t.Fatalf("after Close: %q", lines)
		}
	})
}

func TestDistinctMessagesAreBoundedToo(t *testing.T) {
	var out output
	log := New(&out, config.Log{})
	for i := range 10 * maxMessages {
		log.Info(fmt.Sprint("message ", i))
	}
	log.Close()
	if got := len(out.lines()); got != maxMessages+burst+1 {
		t.Errorf("got %d lines", got)
	}
}

func TestDebugIsNotSummarised(t *testing.T) {
	var out output
	log := New(&out, config.Log{Level: slog.LevelDebug})
	for range 3 * burst {
		log.Debug("detail")
	}
	log.Close()
	if got := len(out.lines()); got != 3*burst {
		t.Errorf("got %d lines", got)
	}
}
