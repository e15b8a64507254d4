package fix_test

import (
	"bytes"
	"flag"
	"math/rand/v2"
	"slices"
	"testing"

	"binlogmend/internal/command/scan"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/setup"
	"binlogmend/internal/stream/logfile"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
)

var seeds = flag.Uint64("seeds", 150, "how many jumbled logs to try")

// mustWriteSoundBinlogsOrNothing also sees that scan foretells which.
func mustWriteSoundBinlogsOrNothing(t *testing.T, contents ...[]byte) {
	t.Helper()
	input, out := corpus.Folder(t, corpus.Series("log", contents...)...), t.TempDir()
	files, err := logfile.Expand(input)
	if err != nil {
		return
	}
	report, err := scan.Files(t.Context(), files, logfile.Options{Judge: setup.Offline()})
	if err != nil {
		t.Fatal(err)
	}
	result, err := run(t.Context(), t, input, out, logfile.Options{})
	if foretold := len(report.Stops)+len(report.Errors) > 0; foretold != (err != nil) {
		t.Fatalf("fix gave %v after the report %+v", err, report)
	}
	if err == nil {
		mustBeSound(t, result.Files)
	} else if left := listing(t, out); len(left) > 0 {
		t.Errorf("%v left %v", err, left)
	}
}

func FuzzRun(f *testing.F) {
	file := forge.File(false, "next", forge.Split, forge.Colliding)
	f.Add(file, file)
	f.Add(forge.NewRelay().Describe(file).Add(forge.Events(file)[1:4]...).Bytes, forge.NewRelay().Describe(file).Add(forge.Events(file)[4:]...).Bytes)
	f.Fuzz(func(t *testing.T, first, second []byte) { mustWriteSoundBinlogsOrNothing(t, first, second) })
}

// Changed bytes seldom get past the framing, so this test moves whole events.
func TestJumbledRelayLogs(t *testing.T) {
	for seed := range *seeds {
		dice := rand.New(rand.NewPCG(seed, 0))
		file := forge.File(dice.IntN(4) == 0, "mysql-bin.000002", forge.Sound, forge.Split, forge.Colliding)
		t.Run("", func(t *testing.T) { mustWriteSoundBinlogsOrNothing(t, jumble(dice, file)...) })
	}
}

// jumble relays a file with now and then a mishap.
func jumble(dice *rand.Rand, file []byte) (logs [][]byte) {
	events := forge.Events(file)
	relay := forge.NewRelay().Describe(file)
	for i, mishaps := dice.IntN(3)+1, 0; i < len(events) && mishaps < 5; i, mishaps = i+1, mishaps+1 {
		e := binlog.Event(bytes.Clone(events[i]))
		switch dice.IntN(70) {
		case 0:
			logs, relay = append(logs, relay.Close("next")), forge.NewRelay().Describe(file)
		case 1:
			logs, relay = append(logs, relay.Bytes[:len(relay.Bytes)-dice.IntN(40)]), forge.NewRelay().Describe(file)
		case 2:
			i = dice.IntN(len(events)-1) + 1
			name := []string{"mysql-bin.000001", "mysql-bin.000002", "mysql-bin.0-detour-000001-300"}[dice.IntN(3)]
			e = events[i]
			relay.Connect(binlog.Position{File: name, Offset: forge.Start(e)}, file)
		case 3:
			e = nil
		case 4:
			e[dice.IntN(len(e))] = byte(dice.IntN(40))
		case 5:
			e = slices.Concat(e, events[dice.IntN(len(events))])
		case 6:
			relay.Describe(forge.File(dice.IntN(2) == 0, "next"))
		default:
			mishaps--
		}
		relay.Add(e)
	}
	return append(logs, relay.Bytes)
}
