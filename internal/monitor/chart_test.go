package monitor

import (
	"strings"
	"testing"
	"time"
)

// steadyHistory has 2 KiB a second coming in, twice that going out, a repair a second, and one lag of 75 s near its end.
func steadyHistory(length time.Duration) []moment {
	var past history
	start := time.Date(2024, 5, 1, 9, 0, 0, 0, time.UTC)
	for age := time.Duration(0); age < length; age += sampleTime {
		n := uint64(age.Seconds())
		taken := moment{time: start.Add(age), bytesIn: n << 11, bytesOut: n << 12, mended: n}
		if length-age == 20*time.Second {
			taken.lagSeconds = 75
		}
		past.add(taken)
	}
	return past.all()
}

func TestChartsShowAtMostAnHour(t *testing.T) {
	for _, c := range []struct {
		length       time.Duration
		span, mended string
		columns      int
	}{{time.Minute, "2 minutes", "58", 29}, {5 * time.Minute, "10 minutes", "298", 30}, {3 * time.Hour, "hour", "3,600", 60}} {
		samples := steadyHistory(c.length)
		charts, span := chartsOf(samples, samples[len(samples)-1])
		lag, traffic, mended := charts[0], charts[1], charts[2]
		if len(samples) > maxSamples || span != c.span || len(lag.Tips) != c.columns {
			t.Errorf("after %s: %d samples, and %d columns for the last %s", c.length, len(samples), len(lag.Tips), span)
		}
		if lag.Value != "0 s" || lag.Peak != "1 min 15 s" || strings.Count(lag.Line, " 8.0") != 1 {
			t.Errorf("after %s: the lag is %+v", c.length, lag)
		}
		if traffic.Value != "4.0 KiB/s" || !strings.Contains(traffic.Note, "2.0 KiB/s in") || mended.Value != c.mended {
			t.Errorf("after %s: traffic %s %s, and %s mended", c.length, traffic.Value, traffic.Note, mended.Value)
		}
	}
}

func TestTheLagOfAGoneReplicaOrAClientIsNotCharted(t *testing.T) {
	s := Status{Replicas: []Replica{{State: Gone, LagSeconds: 900}, {State: Live, Client: true, LagSeconds: 800}, {State: Stopped, LagSeconds: 7}, {State: Live}}}
	if got := momentOf(s, time.Now()).lagSeconds; got != 7 {
		t.Errorf("got %v", got)
	}
}
