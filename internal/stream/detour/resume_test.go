package detour_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/iotest"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stop"
	"binlogmend/internal/stream/detour"
	"binlogmend/test/forge"
)

func wantLost(t *testing.T, err error, cause string) {
	t.Helper()
	lost, ok := stop.As(err)
	if !ok || lost.Reason != stop.LostPosition || !strings.Contains(lost.Detail, cause) {
		t.Fatalf("the error is %v, want a lost position and %q", err, cause)
	}
	if shown := fmt.Sprintf("%.128s", lost.Message()); !strings.Contains(shown, "restart from the executed position") {
		t.Errorf("a 5.1 replica shows no cure: %s", shown)
	}
}

func TestPositionsThatCannotBeResumed(t *testing.T) {
	for _, c := range []struct{ name, letters, from, cause string }{
		{"a name of another version", "s", "log.0-detour-000001-106-v2:130", "does not know"},
		{"before the detour's start", ".s", "log.0-detour-000001-178:130", "outside"},
		{"a detour at a file's start", "s", "log.0-detour-000001-4:130", "outside"},
		{"inside an event of a detour", "s", "log.0-detour-000001-106:131", "no event starts"},
		{"past the log", "s", "log.0-detour-000001-106:226", "ends before"},
		{"past a crashed file", "s!s", "log.0-detour-000001-106:226", "ends before"},
		{"past the file's Rotate", "s|s", "log.0-detour-000001-106:226", "no such detour"},
		{"a detour where nothing is split", ".s", "log.0-detour-000001-106:130", "no such detour"},
		{"a detour from inside a transaction", "s", "log.0-detour-000001-130:154", "no such detour"},
		{"the rule is gone", "e", "log.0-detour-000001-106-0000000a:130", "changed"},
		{"the rule is another", "b", "log.0-detour-000001-106-0000000a:130", "changed"},
		{"a later transaction needs a rule now", "sa", "log.0-detour-000001-106:226", "changed"},
		{"a later transaction is skipped now", "sk", "log.0-detour-000001-106:226", "changed"},
		{"inside a sound event", ".", "log.000001:131", "no event starts"},
		{"half of a split transaction", "s", "log.000001:130", "from elsewhere"},
		{"half of a skipped transaction", "k", "log.000001:130", "skips"},
	} {
		t.Run(c.name, func(t *testing.T) {
			wantLost(t, dump(history(t, c.letters, false), position(c.from), detour.Replica{Server: true, Send: func(e []byte) {
				if binlog.Event(e).LogPos() != 0 {
					t.Errorf("an event of the log was sent: %x", e)
				}
			}}, nil), c.cause)
		})
	}
	_, err := detour.New(position("log.0-detour-000001-106:130"), detour.Replica{})
	wantLost(t, err, "starts at log.000001:106")
	wantLost(t, opened(t, position("log.000001:50")).StartFile("log.000001", history(t, "", false)[0].format), "no event starts")
}

// A replica commits at the CREATE of a CREATE TABLE ... SELECT, so it may be pointed there.
func TestAServerMayStartAfterTheCreateOfASplitTransaction(t *testing.T) {
	log := forge.NewLog(false)
	log.Take()
	log.Begin()
	log.Query("shop", "CREATE TABLE `copy` (id INT)")
	afterCreate := binlog.Position{File: "log.000001", Offset: log.Offset()}
	files := history(t, "", false)
	rest := transaction('s', 0, afterCreate.Offset, false)
	rest.step.Start, rest.step.Size = 106, rest.step.Size+uint64(len(log.Bytes))
	files[0].units = []unit{{'s', rest.step, append([]binlog.Event{log.Bytes}, rest.events...)}}

	for events, cut := 0, true; cut; events++ {
		s := newServer(t, files)
		s.read, s.executed = afterCreate, afterCreate
		cut, _ = s.connect(files, events, nil)
		if _, err := s.connect(files, forever, nil); err != nil {
			t.Fatalf("cut after %d events: %v", events, err)
		}
		s.checkEnd([]logFile{{files[0].name, files[0].format, []unit{rest}}})
	}
}

func TestResumePassesOnOtherErrors(t *testing.T) {
	step, failure := history(t, "s", false)[0].units[0].step, errors.New("twins")
	_, err := opened(t, position("log.0-detour-000001-106:130")).Resume(&step, bytes.NewReader(nil), failure)
	wantLost(t, err, "twins")
	if _, err := opened(t, position("log.000001:130")).Resume(&step, bytes.NewReader(nil), failure); !errors.Is(err, failure) {
		t.Errorf("a refusal at a true position comes as %v", err)
	}
	if _, err := opened(t, position("log.0-detour-000001-106:130")).Resume(&step, iotest.ErrReader(failure), nil); !errors.Is(err, failure) {
		t.Errorf("a failed read comes as %v", err)
	}
}

// The same rows, in the same true positions, may be cut into other pieces once the rules have changed.
func TestAChangeOfRulesNeverMisplacesAReplica(t *testing.T) {
	const settled = "eabw"
	var resumed, stopped int
	for seed := range uint64(150) {
		dice := forge.NewDice(seed)
		letters := []byte(strings.Map(func(r rune) rune {
			if strings.ContainsRune("|!ko", r) {
				return 'a'
			}
			return r
		}, randomLetters(dice)))
		before := history(t, string(letters), false)
		for i, letter := range letters {
			if strings.IndexByte(settled, letter) >= 0 && dice.IntN(2) == 0 {
				letters[i] = 'b'
			}
		}
		after := history(t, string(letters), false)
		for events, cut := 0, true; cut; events++ {
			s := newServer(t, before)
			cut, _ = s.connect(before, events, nil)
			// What it has begun stays as it was, and all after that is as the new rules say.
			mixed, begun := history(t, string(letters), false), len(s.commits)
			if s.inTransaction {
				begun++
			}
			copy(mixed[0].units, before[0].units[:begun])
			if _, err := s.connect(after, forever, nil); err != nil {
				wantLost(t, err, "")
				stopped++
				continue
			}
			s.checkEnd(mixed)
			resumed++
		}
	}
	if resumed < 500 || stopped < 100 {
		t.Errorf("%d resumed and %d stopped: want many of each", resumed, stopped)
	}
}

// FuzzResume asks for any position. A server that is let in must end where the primary is.
func FuzzResume(f *testing.F) {
	f.Add(uint64(1), uint16(106), uint16(130), uint8(0), true)
	f.Add(uint64(2), uint16(178), uint16(178), uint8(0xa), true)
	f.Add(uint64(3), uint16(0), uint16(154), uint8(0), false)
	f.Fuzz(func(t *testing.T, seed uint64, start, offset uint16, digest uint8, fromDetour bool) {
		files := history(t, ".."+randomLetters(forge.NewDice(seed))+"!", false)
		s := newServer(t, files)
		s.read.Offset = uint64(offset)
		if fromDetour {
			s.read.File = detour.Name{Start: binlog.Position{File: s.read.File, Offset: uint64(start)}, Digest: uint32(digest)}.String()
		}
		if _, err := s.connect(files, forever, nil); err != nil {
			wantLost(t, err, "")
		} else if s.read != s.executed || s.read.File != files[len(files)-1].name {
			t.Errorf("read %s, executed %s", s.read, s.executed)
		}
	})
}
