// Package logging is the process's log: one line for each record, as text or
// JSON, with repeats summarised so that a busy primary cannot flood it.
package logging

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	golog "github.com/siddontang/go-log/log"

	"binlogmend/config"
)

// Logger is a slog.Logger whose format and level can change while it is in use.
type Logger struct {
	*slog.Logger
	core *core
	stop func()
}

// core is what all loggers derived from one Logger share.
type core struct {
	config  atomic.Pointer[config.Log]
	repeats repeats
}

// New starts a log on w. Close it to get the last summaries.
func New(w io.Writer, cfg config.Log) *Logger {
	stream, _ := golog.NewStreamHandler(w) // never fails
	out := sink{golog.New(stream, 0)}
	out.SetLevel(golog.LevelTrace) // slog does the filtering
	c := &core{}
	c.config.Store(&cfg)
	done := make(chan struct{})
	var flusher sync.WaitGroup
	flusher.Go(func() { c.repeats.flushUntil(done) })
	return &Logger{
		Logger: slog.New(handler{c, slog.NewTextHandler(out, nil), slog.NewJSONHandler(out, &slog.HandlerOptions{ReplaceAttr: readable})}),
		core:   c,
		stop:   sync.OnceFunc(func() { close(done); flusher.Wait() }),
	}
}

// Reconfigure changes the format and the level, also of loggers made by With.
func (l *Logger) Reconfigure(cfg config.Log) { l.core.config.Store(&cfg) }

// Close writes the summaries that are due.
func (l *Logger) Close() {
	l.stop()
	l.core.repeats.flush()
}

// readable makes JSON show positions, tables and durations as the text format does.
func readable(_ []string, a slog.Attr) slog.Attr {
	if a.Value.Kind() == slog.KindDuration {
		return slog.String(a.Key, a.Value.String())
	}
	if a.Value.Kind() == slog.KindAny && a.Key != slog.LevelKey {
		if _, ok := a.Value.Any().(interface{ String() string }); ok {
			return slog.String(a.Key, a.Value.String())
		}
	}
	return a
}

// sink takes whole lines from slog's handlers, which have escaped them.
type sink struct{ *golog.Logger }

func (s sink) Write(line []byte) (int, error) {
	s.Output(0, golog.LevelInfo, string(line))
	return len(line), nil
}

// handler keeps both formats ready, because either may be asked for later.
type handler struct {
	core       *core
	text, json slog.Handler
}

func (h handler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= h.core.config.Load().Level
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	// Whoever asks for debug records wants each of them.
	if record.Level > slog.LevelDebug && !h.core.repeats.admit(h, record) {
		return nil
	}
	return h.write(ctx, record)
}

func (h handler) write(ctx context.Context, record slog.Record) error {
	if h.core.config.Load().JSON {
		return h.json.Handle(ctx, record)
	}
	return h.text.Handle(ctx, record)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{h.core, h.text.WithAttrs(slices.Clone(attrs)), h.json.WithAttrs(attrs)}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{h.core, h.text.WithGroup(name), h.json.WithGroup(name)}
}
