package monitor

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixed struct {
	status Status
	ready  error
}

func (f fixed) Status() Status              { return f.status }
func (f fixed) Ready(context.Context) error { return f.ready }

func serve(t *testing.T, source Source) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- Serve(t.Context(), listener, source, slog.New(slog.DiscardHandler)) }()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	return listener.Addr().String()
}

func sample() Status {
	since := time.Date(2024, 5, 1, 9, 30, 0, 0, time.Local)
	return Status{
		Primary: Primary{Address: "db1:3306", Reachable: true, Version: "5.1.45-log", Position: "mysql-bin.000042:9000"},
		Replicas: []Replica{
			{ServerID: 2, User: "repl", Address: "10.0.0.2:4001", State: Live, Position: "mysql-bin.000042:9000", Detour: "mysql-bin.0-detour-000042-1183", LagSeconds: 0, BytesSent: 2048, LastError: "", Since: since},
			{ServerID: 3, User: "repl", Address: "10.0.0.3:4002", State: Stopped, Position: "mysql-bin.000042:1086", Detour: "", LagSeconds: 75.2, BytesSent: 1086, LastError: "twins", Since: since},
		},
		BadTables: []BadTable{{"shop.audit", 0, "mysql-bin.000042:1183", "FLUSH LOCAL TABLES `shop`.`audit`"}},
		Stops:     []Stop{}, Rules: []Rule{},
		Totals: Totals{BytesIn: 9000, BytesOut: 3134, Repairs: []Repairs{{"split", "bytes", 4}}, Stops: map[string]uint64{"twins": 1}, RefusedLogins: 5, Heals: 6, DumpThreads: 7, FeedBytes: 8, SpillBytes: 9},
	}
}

func wantMetrics(t *testing.T, status Status, lines ...string) {
	t.Helper()
	body, err := get(t.Context(), serve(t, fixed{status: status}), "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range lines {
		if !bytes.Contains(body, []byte("\nbinlogmend_"+line+"\n")) {
			t.Errorf("no %s in\n%s", line, body)
		}
	}
	if problems, err := promlint.New(bytes.NewReader(body)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v, %v", problems, err)
	}
}

func TestMetrics(t *testing.T) {
	wantMetrics(t, sample(), "primary_up 1", "received_bytes_total 9000", "sent_bytes_total 3134",
		`repairs_total{evidence="bytes",kind="split"} 4`, `stops_total{reason="twins"} 1`, "refused_logins_total 5",
		"heals_total 6", "dump_threads 7", "feed_bytes 8", "spill_bytes 9", "bad_tables 1",
		`replicas{state="live"} 1`, `replicas{state="catching up"} 0`,
		`replica_lag_seconds{host="10.0.0.3",server_id="3",user="repl"} 75.2`,
		`replica_stopped{host="10.0.0.3",server_id="3",user="repl"} 1`,
		`replica_stopped{host="10.0.0.2",server_id="2",user="repl"} 0`,
		`replica_in_detour{host="10.0.0.2",server_id="2",user="repl"} 1`)
}

func TestOddReplicasDoNotFailTheScrape(t *testing.T) {
	wantMetrics(t, Status{Replicas: []Replica{
		{User: "a\"\n\xff", Address: "[::1]:1", State: Live, LagSeconds: 9, BytesSent: 1},
		{User: "a\"\r\xfe", Address: "[::1]:2", State: Live, LagSeconds: 3, BytesSent: 2},
	}}, `replicas{state="live"} 2`,
		"replica_lag_seconds{host=\"::1\",server_id=\"0\",user=\"a\\\"\ufffd\ufffd\"} 9",
		"replica_sent_bytes_total{host=\"::1\",server_id=\"0\",user=\"a\\\"\ufffd\ufffd\"} 3")
}

func TestHealthIsNotReadiness(t *testing.T) {
	address := serve(t, fixed{ready: errors.New("db1 is away")})
	if err := errors.Join(Healthy(t.Context(), address), Listening(t.Context(), address)); err != nil {
		t.Error(err)
	}
	if err := Ready(t.Context(), address); err == nil || !strings.Contains(err.Error(), "503: not ready: db1 is away") {
		t.Errorf("got %v", err)
	}
	if err := Ready(t.Context(), serve(t, fixed{status: sample()})); err != nil {
		t.Error(err)
	}
}

func TestStatusArrivesWholeAndSorted(t *testing.T) {
	shuffled, want := sample(), sample()
	shuffled.Replicas[0], shuffled.Replicas[1] = shuffled.Replicas[1], shuffled.Replicas[0]
	got, err := Fetch(t.Context(), serve(t, fixed{status: shuffled}))
	for i := range got.Replicas {
		got.Replicas[i].Since = got.Replicas[i].Since.Local()
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if body, err := get(t.Context(), serve(t, fixed{}), "/status"); err != nil || bytes.Contains(body, []byte("null")) {
		t.Errorf("an empty status gave %s, %v", body, err)
	}
}

func TestFetchNamesWhatIsWrong(t *testing.T) {
	other := httptest.NewServer(text("{}"))
	if _, err := Fetch(t.Context(), other.URL); err == nil || !strings.Contains(err.Error(), "is not binlogmend") {
		t.Errorf("another service gave %v", err)
	}
	other.Close()
	if _, err := Fetch(t.Context(), other.URL); err == nil || !strings.Contains(err.Error(), "serve` running") {
		t.Errorf("a closed port gave %v", err)
	}
	if Listening(t.Context(), other.URL) == nil {
		t.Error("a closed port is listening")
	}
}

func TestDialable(t *testing.T) {
	for typed, want := range map[string]string{
		":1": "127.0.0.1:1", "0.0.0.0:1": "127.0.0.1:1", "[::]:1": "127.0.0.1:1", "1": "127.0.0.1:1",
		"proxy": "proxy:9307", "::1": "[::1]:9307", "http://proxy:1/status": "proxy:1",
	} {
		if got := dialable(typed); got != want {
			t.Errorf("%s gave %s", typed, got)
		}
	}
}

func TestTable(t *testing.T) {
	status := sample()
	status.Replicas[1].LastError = "twins\x1b[2J"
	var got strings.Builder
	if err := status.WriteTable(&got); err != nil {
		t.Fatal(err)
	}
	want := `Primary         db1:3306, version 5.1.45-log, at mysql-bin.000042:9000
Traffic         8.8 KiB in, 3.1 KiB out
Repairs         4 split (evidence: bytes)
Stops           1 twins
Heals           6
Refused logins  5

REPLICA  USER  ADDRESS        STATE    POSITION               LAG    SENT     SINCE
2        repl  10.0.0.2:4001  live     mysql-bin.000042:9000  0s     2.0 KiB  2024-05-01 09:30:00
3        repl  10.0.0.3:4002  stopped  mysql-bin.000042:1086  1m15s  1.1 KiB  2024-05-01 09:30:00

Replica 2 is in the detour mysql-bin.0-detour-000042-1183
Replica 3, last error: twins` + "\ufffd" + `[2J

TABLE WITH A BAD ID  ID  LAST SEEN              CURE ON THE PRIMARY
shop.audit           0   mysql-bin.000042:1183  FLUSH LOCAL TABLES ` + "`shop`.`audit`\n" + `
Replica 3 on 10.0.0.3 is stopped at mysql-bin.000042:1086.
    binlogmend doctor --replica root@10.0.0.3:3306
Change --replica if that is not the replica's account, host and port.
`
	if got.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &got, want)
	}
}
