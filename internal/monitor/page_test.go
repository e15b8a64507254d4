package monitor

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"binlogmend/internal/stop"
)

func askPage(t *testing.T, s Status, path string) *httptest.ResponseRecorder {
	t.Helper()
	mux, answer := http.NewServeMux(), httptest.NewRecorder()
	handlePage(mux, fixed{status: s}, new(history))
	mux.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	if answer.Code != http.StatusOK {
		t.Fatalf("%s gave %d: %s", path, answer.Code, answer.Body)
	}
	return answer
}

func TestThePageAndItsFilesAreServedUnderAStrictPolicy(t *testing.T) {
	for path, kind := range map[string]string{"/": "text/html", "/page.css": "text/css", "/page.js": "javascript", "/icon.svg": "image/svg+xml"} {
		header := askPage(t, Status{}, path).Header()
		policy := header.Get("Content-Security-Policy")
		if !strings.Contains(header.Get("Content-Type"), kind) || !strings.HasPrefix(policy, "default-src 'none';") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has %v", path, header)
		}
	}
}

func TestEveryNameOnThePageStaysText(t *testing.T) {
	const name = "\"'><script>\u202e\x1b"
	s := Status{
		Primary:   Primary{Address: name, Version: name, Position: name, Error: name},
		BadTables: []BadTable{{Table: name, Position: name, Cure: "FLUSH <script>"}},
		Stops:     []Stop{{Position: name, Tables: []string{name}, Message: name}},
		Rules:     []Rule{{Text: name}},
		Witness:   &Witness{Address: name, LastError: name},
		Archive:   &Archive{From: name, To: name, Error: name, SetAside: []string{name}, GapBefore: name},
		Config:    "<script>",
	}
	for range maxDrawn + 1 {
		s.Replicas = append(s.Replicas, Replica{User: name, Address: "<script>", State: Stopped, Position: name, Detour: name, LastError: name, Next: name})
	}
	page := askPage(t, s, "/").Body.String()
	if strings.Contains(page, "<script>") || strings.ContainsAny(page, "\u202e\x1b") || !strings.Contains(page, `&lt;script&gt;\u202e\x1b`) {
		t.Error(page)
	}
}

func TestThePageShowsWhatIsStored(t *testing.T) {
	s := twoLiveReplicas()
	s.Decisions, s.Rules = map[string]uint64{"proved": 12345}, []Rule{{Line: 31, Text: "at f.1:4, skip", Uses: 2}}
	s.Witness = &Witness{Address: "db2:3306", WaitingSeconds: 3}
	s.Archive = &Archive{From: "f.1:4", To: "f.9:900", Bytes: 3 << 30, MaxBytes: 10 << 30, BehindBytes: 2048, SetAside: []string{"set-aside/one"}}
	page := askPage(t, s, "/").Body.String()
	for _, want := range []string{"12,345", "proved", "at f.1:4, skip", "line 31, uses: 2", "db2:3306", "held for 3 s", "f.9:900", "3.0 GiB", "of 10 GiB", "2.0 KiB behind", "set-aside/one"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
}

func TestAmongManyReplicasThoseInTroubleAreDrawn(t *testing.T) {
	s := twoLiveReplicas()
	for id := range uint32(198) {
		s.Replicas = append(s.Replicas, Replica{ServerID: 100 + id, State: Live})
	}
	s.Replicas[50].State, s.Replicas[60].State, s.Replicas[70].Waiting = CatchingUp, Gone, "disk"
	stopReplica(&s, 199, stop.Twins)
	v := viewOf(s, nil, s.Stops[0].Time)
	var got []string
	for _, row := range v.Drawn {
		got = append(got, row.Name+" "+row.Look.Word)
	}
	for _, rest := range v.RestStates {
		got = append(got, fmt.Sprint(rest.Count, " ", rest.Look.Word))
	}
	if want := "Replica 297 stopped, Replica 168 waiting, Replica 158 gone, 1 catching up, 196 live"; strings.Join(got, ", ") != want || len(v.Rows) != 200 {
		t.Errorf("got %s, and %d rows", got, len(v.Rows))
	}
}
