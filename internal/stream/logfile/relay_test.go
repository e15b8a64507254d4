package logfile_test

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream/logfile"
	"binlogmend/test/forge"
)

// relayed is a primary's file: its events between Format_description and Rotate, and its transactions.
type relayed struct {
	file   []byte
	events []binlog.Event
	all    []transaction
}

func newRelayed(t testing.TB, checksum bool) relayed {
	file := mixed(checksum)
	events := forge.Events(file)
	return relayed{file, events[1 : len(events)-1], readBinlogs(t, file).transactions}
}

func (p relayed) opened() *forge.Relay { return forge.NewRelay().Connect(in(1, 4), p.file) }

// index is that of the first event of a transaction.
func (p relayed) index(n int) int {
	return slices.IndexFunc(p.events, func(e binlog.Event) bool { return forge.Start(e) == p.all[n].at.Offset })
}

func (p relayed) end() binlog.Position { return in(1, uint64(p.events[len(p.events)-1].LogPos())) }

func TestRelayLogsThatBreakAtEveryEvent(t *testing.T) {
	for _, checksum := range []bool{false, true} {
		p := newRelayed(t, checksum)
		for i, e := range p.events {
			first := p.opened().Add(p.events[:i]...).Close("relay-bin.000002")
			for name, second := range map[string]*forge.Relay{
				"full":        forge.NewRelay().Describe(p.file),
				"reconnected": forge.NewRelay().Connect(in(1, forge.Start(e)), p.file),
			} {
				o := readRelayLogs(t, logfile.Options{}, first, forge.NewRelay().Bytes, second.Add(p.events[i:]...).Close("relay-bin.000004"))
				o.mustBe(t, p.all)
				if o.Next != p.end() || !o.Files[0].Relay || !o.Files[0].IsRelayLog() {
					t.Fatalf("%s at event %d: %+v", name, i, o.Summary)
				}
				for n, place := range o.places {
					data, err := os.ReadFile(place.Path)
					if err != nil || !bytes.HasPrefix(data[place.Offset:], p.events[p.index(n)]) {
						t.Fatalf("%s at event %d: transaction %d is not at %s: %v", name, i, n, place, err)
					}
				}
			}
		}
	}
}

func TestARelayLogCutAtEveryByte(t *testing.T) {
	p := newRelayed(t, false)
	start := len(p.opened().Bytes)
	data, path := p.opened().Add(p.events...).Bytes, t.TempDir()+"/relay-bin.000001"
	shift := start - int(p.all[0].at.Offset)
	for size := start; size <= len(data); size++ {
		if err := os.WriteFile(path, data[:size], 0o600); err != nil {
			t.Fatal(err)
		}
		o := readPaths(t, logfile.Options{}, path)
		want, end := wholeBefore(p.file, p.all, size-shift)
		o.mustBe(t, want, logfile.StillOpen)
		if o.Next != in(1, end) || o.Files[0].End != end+uint64(shift) {
			t.Fatalf("cut at %d: %+v; want the primary's offset %d", size, o.Summary, end)
		}
	}
}

func TestEventsThatWereFetchedTwiceAreReadOnce(t *testing.T) {
	p := newRelayed(t, false)
	for i := p.index(1) + 1; i <= len(p.events); i++ {
		first := p.opened().Add(p.events[:i]...).Bytes
		second := forge.NewRelay().Connect(p.all[1].at, p.file).Add(p.events[p.index(1):]...)
		readRelayLogs(t, logfile.Options{}, first, second.Close("relay-bin.000003")).mustBe(t, p.all, logfile.Repeat)
	}
}

func TestRelayLogsThatLackSomething(t *testing.T) {
	p := newRelayed(t, false)
	second, third := p.index(1), p.index(2)
	t.Run("a transaction", func(t *testing.T) {
		data := p.opened().Add(p.events[:second]...).Add(p.events[third:]...).Close("next")
		readRelayLogs(t, logfile.Options{}, data).mustBe(t, []transaction{p.all[0], p.all[2]}, logfile.Gap)
	})
	t.Run("an event", func(t *testing.T) {
		head := p.opened().Add(p.events[:second+2]...)
		offset := uint64(len(head.Bytes))
		o := readRelayLogs(t, logfile.Options{}, head.Add(p.events[second+3:]...).Close("next"))
		_ = o.mustFail(t, "relay-bin.000001", offset, "missing from a transaction")
		o.mustHave(t, p.all[:1])
	})
	t.Run("the start of the first transaction", func(t *testing.T) {
		data := forge.NewRelay().Describe(p.file).Add(p.events[2:]...).Close("next")
		readRelayLogs(t, logfile.Options{PrimaryFile: "mysql-bin.000001"}, data).mustBe(t, p.all[1:], logfile.Gap)
	})
	t.Run("the BEGIN before some statements", func(t *testing.T) {
		file := forge.File(false, "next", func(l *forge.Log, _ int) {
			l.Begin()
			l.Query("shop", "DELETE FROM orders")
			l.Commit()
		})
		o := readRelayLogs(t, logfile.Options{}, forge.NewRelay().Describe(file).Add(forge.Events(file)[2:4]...).Close("next"))
		o.mustBe(t, o.transactions, logfile.Gap)
	})
	t.Run("the end of the last transaction", func(t *testing.T) {
		o := readRelayLogs(t, logfile.Options{}, p.opened().Add(p.events[:third+2]...).Close("next"))
		o.mustBe(t, p.all[:2], logfile.CutShort)
		if o.Next != p.all[2].at {
			t.Errorf("the log goes on at %s", o.Next)
		}
	})
	t.Run("the name of the primary's file", func(t *testing.T) {
		o := readRelayLogs(t, logfile.Options{}, forge.NewRelay().Describe(p.file).Add(p.events...).Close("next"))
		if want := (binlog.Position{File: logfile.UnknownFile, Offset: p.end().Offset}); o.Next != want || len(o.transactions) != 3 {
			t.Errorf("%d transactions, up to %s", len(o.transactions), o.Next)
		}
	})
}

func TestARelayLogAcrossThePrimarysFiles(t *testing.T) {
	p := newRelayed(t, false)
	all, events := readBinlogs(t, p.file, p.file).transactions, forge.Events(p.file)
	t.Run("rotated", func(t *testing.T) {
		data := p.opened().Add(events[1:]...).Connect(in(2, 4), p.file).Add(p.events...).Close("next")
		readRelayLogs(t, logfile.Options{}, data).mustBe(t, all)
	})
	t.Run("crashed", func(t *testing.T) {
		data := p.opened().Add(p.events[:len(p.events)-1]...).Connect(in(2, 4), p.file).Add(p.events...).Close("next")
		o := readRelayLogs(t, logfile.Options{}, data)
		o.mustBe(t, slices.Concat(all[:2], o.transactions[2:3], all[3:]), logfile.Crash)
		if !o.transactions[2].unfinished {
			t.Error("the transaction passed for a whole one")
		}
	})
	t.Run("gone back", func(t *testing.T) {
		head := forge.NewRelay().Connect(in(2, 4), p.file).Add(p.events...)
		offset := uint64(len(head.Bytes))
		_ = readRelayLogs(t, logfile.Options{}, head.Connect(in(1, 4), p.file).Close("next")).mustFail(t, "relay-bin.000001", offset, "goes back")
	})
}

func TestFromAReplicasExecutedPosition(t *testing.T) {
	p := newRelayed(t, false)
	head := forge.NewRelay().Describe(p.file).Add(p.events[:p.index(1)]...)
	options := logfile.Options{From: uint64(len(head.Bytes)), PrimaryFile: "mysql-bin.000001"}
	data := head.Add(p.events[p.index(1):]...).Close("next")
	readRelayLogs(t, options, data).mustBe(t, p.all[1:])

	options.From += uint64(len(p.events[p.index(1)]))
	_ = readRelayLogs(t, options, data).mustFail(t, "relay-bin.000001", options.From, "the middle of a transaction")
}
