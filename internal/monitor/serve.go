package monitor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/singleflight"
)

const (
	readyTime   = 3 * time.Second
	requestTime = 10 * time.Second
)

// Serve answers /, /healthz, /readyz, /metrics and /status until ctx ends, and then returns nil. It closes the listener.
func Serve(ctx context.Context, listener net.Listener, source Source, log *slog.Logger) error {
	var past history
	var sampling sync.WaitGroup
	defer sampling.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sampling.Go(func() { past.record(ctx, source) })

	errorLog := slog.NewLogLogger(log.Handler(), slog.LevelWarn)
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{source}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	handlePage(mux, source, &past)
	mux.Handle("GET /healthz", text("ok"))
	mux.Handle("GET /readyz", readyHandler(ctx, source))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorLog: errorLog}))
	mux.Handle("GET /status", statusHandler(source))
	server := &http.Server{
		Handler:           mux,
		ErrorLog:          errorLog,
		ConnState:         (&connections{open: map[net.Conn]time.Time{}}).track,
		ReadHeaderTimeout: requestTime,
		ReadTimeout:       requestTime, // also ends idle connections
		WriteTimeout:      requestTime,
		MaxHeaderBytes:    16 << 10,
	}
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(listener) }()
	select {
	case err := <-ended:
		_ = server.Close()
		return fmt.Errorf("serve HTTP on %s: %w", listener.Addr(), err)
	case <-ctx.Done():
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = server.Shutdown(grace)
		_ = server.Close()
		<-ended
		return nil
	}
}

func text(line string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, line+"\n") }
}

// readyHandler lets requests that overlap share one answer, so that they cannot pile up on the primary.
func readyHandler(ctx context.Context, source Source) http.HandlerFunc {
	var probes singleflight.Group
	return func(w http.ResponseWriter, r *http.Request) {
		_, err, _ := probes.Do("", func() (any, error) {
			ctx, cancel := context.WithTimeout(ctx, readyTime)
			defer cancel()
			return struct{}{}, source.Ready(ctx)
		})
		if err != nil {
			http.Error(w, "not ready: "+printable(err.Error()), http.StatusServiceUnavailable)
			return
		}
		text("ok")(w, r)
	}
}

func statusHandler(source Source) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_ = source.Status().tidy().WriteJSON(w) // fails only if the client has left
	}
}

// WriteJSON writes what /status serves.
func (s Status) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(s)
}

// tidy gives lists a steady order, and makes empty ones [] rather than null.
func (s Status) tidy() Status {
	s.Replicas = sorted(s.Replicas, func(a, b Replica) int {
		return cmp.Or(cmp.Compare(a.ServerID, b.ServerID), cmp.Compare(a.Address, b.Address))
	})
	s.BadTables = sorted(s.BadTables, func(a, b BadTable) int { return cmp.Compare(a.Table, b.Table) })
	s.Totals.Repairs = sorted(s.Totals.Repairs, func(a, b Repairs) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Evidence, b.Evidence))
	})
	s.Stops, s.Rules = append([]Stop{}, s.Stops...), append([]Rule{}, s.Rules...)
	if s.Totals.Stops == nil {
		s.Totals.Stops = map[string]uint64{}
	}
	return s
}

func sorted[T Replica | BadTable | Repairs](list []T, compare func(a, b T) int) []T {
	list = append([]T{}, list...)
	slices.SortFunc(list, compare)
	return list
}
