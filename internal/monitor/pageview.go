package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"binlogmend/internal/mysql/binlog"
)

// maxDrawn is how many replicas the picture has a box for. The others share one.
const maxDrawn = 4

// pageView is a Status as the page shows it.
type pageView struct {
	Status
	Now         time.Time
	Top         Finding
	Others      []Finding
	Rows        []replicaRow // those in trouble first
	Drawn, Rest []replicaRow
	RestStates  []stateCount
	LatestStops []Stop // newest first
	Mended      uint64
	Charts      []chart
	Span        string
}

// replicaRow is a replica with its words.
type replicaRow struct {
	Replica
	Key        string // the same from one refresh to the next
	Name, Host string
	Look       look
}

// look is a state as it is drawn. Each has a word and a shape, so that none rests on colour.
type look struct {
	Word, Class string
	rank        int
}

type stateCount struct {
	Look  look
	Count int
}

func lookOf(r Replica) look {
	switch {
	case r.State == Stopped:
		return look{string(Stopped), "failure", 0}
	case r.Waiting != "":
		return look{"waiting", "warning", 1}
	case r.State == Gone:
		return look{string(Gone), "gone", 2}
	case r.State == CatchingUp:
		return look{string(CatchingUp), "busy", 3}
	case r.State == Live:
		return look{string(Live), "well", 4}
	}
	return look{string(r.State), "idle", 5}
}

func viewOf(s Status, samples []moment, now time.Time) pageView {
	findings, current := s.Findings(), momentOf(s, now)
	v := pageView{Status: s, Now: now, Top: findings[0], Others: findings[1:], Rows: rowsOf(s.Replicas), Mended: current.mended}
	v.Charts, v.Span = chartsOf(samples, current)
	v.Drawn = v.Rows
	if len(v.Rows) > maxDrawn {
		v.Drawn, v.Rest = v.Rows[:maxDrawn-1], v.Rows[maxDrawn-1:]
	}
	for i, row := range v.Rest {
		if i == 0 || row.Look != v.Rest[i-1].Look {
			v.RestStates = append(v.RestStates, stateCount{Look: row.Look})
		}
		v.RestStates[len(v.RestStates)-1].Count++
	}
	v.LatestStops = slices.Clone(s.Stops)
	slices.Reverse(v.LatestStops)
	return v
}

// ProxyPosition is the furthest that the proxy has archived or sent.
func (v pageView) ProxyPosition() string {
	if v.Archive != nil && v.Archive.To != "" && v.Archive.Error == "" {
		return v.Archive.To
	}
	var sent []binlog.Position
	for _, r := range v.Replicas {
		if at, err := binlog.ParsePosition(r.Position); err == nil && r.BytesSent > 0 {
			sent = append(sent, at)
		}
	}
	if len(sent) == 0 {
		return ""
	}
	return slices.MaxFunc(sent, binlog.Position.Compare).String()
}

func rowsOf(replicas []Replica) (rows []replicaRow) {
	namesakes := map[uint32]int{}
	for _, r := range replicas {
		namesakes[r.ServerID]++
		key := fmt.Sprint(r.ServerID, "-", namesakes[r.ServerID])
		rows = append(rows, replicaRow{Replica: r, Key: key, Name: r.name(), Host: r.host(), Look: lookOf(r)})
	}
	slices.SortStableFunc(rows, func(a, b replicaRow) int { return cmp.Compare(a.Look.rank, b.Look.rank) })
	return rows
}
