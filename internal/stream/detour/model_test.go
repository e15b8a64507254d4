package detour_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream/detour"
	"binlogmend/test/forge"
)

const primaryID, replicaID = 1, 2

// unit is a transaction as a proxy has judged it, or the Rotate that ends a file.
type unit struct {
	kind   rune
	step   detour.Step
	events []binlog.Event
}

type logFile struct {
	name   string
	format *binlog.Format
	units  []unit
}

// history makes a primary's files from a letter for each unit:
//
//	.  sound        s  split by its bytes     e  split by the schema     a, b  split by one of two rules
//	k  skipped      o  the replica's own      w  whole, but by rule a
//	d  split by a decision                    c  whole, but by a decision
//	|  a Rotate to the next file              !  a crash before the next file
func history(t testing.TB, letters string, checksum bool) []logFile {
	format, err := binlog.ParseFormat(forge.NewLog(checksum).Bytes[binlog.FirstOffset:])
	if err != nil {
		t.Fatal(err)
	}
	name := func(i int) string { return fmt.Sprintf("log.%06d", i+1) }
	first := uint64(binlog.FirstOffset + len(format.Event))
	files, offset := []logFile{{name: name(0), format: format}}, first
	for i, kind := range letters {
		last := &files[len(files)-1]
		switch kind {
		case '!':
		case '|':
			e := binlog.NewRotate(binlog.Position{File: name(len(files)), Offset: binlog.FirstOffset}, primaryID, 0, checksum)
			size := uint64(len(e))
			last.units = append(last.units, unit{kind, detour.Step{Start: offset, End: offset + size, Size: size, Outside: true}, []binlog.Event{e}})
		default:
			last.units = append(last.units, transaction(kind, i, offset, checksum))
			offset = last.units[len(last.units)-1].step.End
			continue
		}
		files, offset = append(files, logFile{name: name(len(files)), format: format}), first
	}
	return files
}

// transaction is a BEGIN, a Rows event that may have become two, and an Xid. Each has a body of its own.
func transaction(kind rune, number int, start uint64, checksum bool) unit {
	u := unit{kind: kind, step: detour.Step{Start: start, End: start, Skip: kind == 'k', Outside: kind == 'o'}}
	u.step.Digest = map[rune]uint32{'a': 0xa, 'w': 0xa, 'b': 0xb, 'c': 0xd, 'd': 0xd}[kind]
	u.step.Witnessed = u.step.Digest == 0xd
	u.step.Settled = u.step.Digest != 0 || kind == 'e'
	add := func(t binlog.Type, logged bool) {
		header, body := binlog.Header{Timestamp: 1, Type: t, ServerID: primaryID}, fmt.Appendf(nil, "%03d.%d", number, len(u.events))
		if kind == 'o' {
			header.ServerID = replicaID
		}
		size := uint64(len(binlog.NewEvent(header, body, checksum)))
		u.step.Size += size
		if logged {
			u.step.End += size
		}
		header.LogPos = uint32(u.step.End)
		u.events = append(u.events, binlog.NewEvent(header, body, checksum))
	}
	add(binlog.QueryEvent, true)
	if slices.Contains([]rune("seabd"), kind) {
		add(binlog.WriteRowsEvent, false)
	}
	add(binlog.WriteRowsEvent, true)
	add(binlog.XidEvent, true)
	return u
}

// dump drives a cursor through the files as the proxy does, until they end. A
// quiet time passes after each unit for which pause says so.
func dump(files []logFile, from binlog.Position, replica detour.Replica, pause func() bool) error {
	replica.PrimaryID, replica.Checksum = primaryID, files[0].format.Checksum
	c, err := detour.New(from, replica)
	if err != nil {
		return err
	}
	now := time.Unix(0, 0)
	for _, f := range files[slices.IndexFunc(files, func(f logFile) bool { return f.name == c.True().File }):] {
		c.Open(f.name, f.format)
		if at := c.True(); at.File != f.name || at.Offset <= binlog.FirstOffset {
			if err := c.StartFile(f.name, f.format); err != nil {
				return err
			}
		}
		for _, u := range f.units {
			if u.step.End <= c.True().Offset {
				continue
			}
			if err := sendUnit(c, u, replica.Send); err != nil {
				return err
			}
			c.Tick(now)
			if pause != nil && pause() {
				now = now.Add(time.Minute)
				c.Tick(now)
				c.Heartbeat()
			}
		}
	}
	err = c.CheckResumed()
	c.Leave()
	return err
}

func sendUnit(c *detour.Cursor, u unit, send func([]byte)) (err error) {
	var has uint64
	rest := slices.Concat(u.events...)
	if !c.Has(u.step.Start) {
		c.Pass(&u.step)
	} else {
		has, err = c.Resume(&u.step, bytes.NewReader(rest), nil)
	}
	if err != nil {
		return err
	}
	for rest = rest[has:]; len(rest) > 0 && !u.step.Skip; rest = rest[rest.Size():] {
		send(rest[:rest.Size()])
	}
	if u.kind == '|' {
		next, _ := binlog.ParseRotate(u.events[0], u.events[0].ChecksumOK())
		c.Rotated(next)
	}
	return nil
}

// server is a model of a replica's two threads.
type server struct {
	t        *testing.T
	checksum bool

	read, executed binlog.Position
	inTransaction  bool
	opening        int // events still to come of the dump's Rotate and Format_description
	applied        []string
	commits        []binlog.Position
}

// receive is the IO thread, which adds up lengths.
func (s *server) receive(e binlog.Event) {
	s.opening--
	if e.Check() != nil || e.ChecksumOK() != s.checksum {
		s.t.Fatalf("a malformed event: %x", e)
	}
	switch {
	case e.Type() == binlog.HeartbeatEvent: // MySQL 5.7 also gives up over one before a Format_description
		if at := (binlog.Position{File: string(e.Body(s.checksum)), Offset: uint64(e.LogPos())}); at != s.read || at.Offset <= binlog.FirstOffset {
			s.t.Fatalf("a heartbeat for %s reaches a replica at %s", at, s.read)
		}
	case e.Type() == binlog.RotateEvent:
		if s.inTransaction && s.opening < 0 {
			s.t.Fatal("a Rotate inside a transaction")
		}
		s.read, _ = binlog.ParseRotate(e, s.checksum)
		if e.Flags()&binlog.FlagRelayLog == 0 && !s.inTransaction {
			s.executed = s.read
		}
	case e.Type() == binlog.FormatEvent && e.LogPos() == 0:
	case e.ServerID() == replicaID: // discarded, and its end taken for the executed position
		s.read.Offset += uint64(len(e))
		s.executed = s.read
	default:
		s.read.Offset += uint64(len(e))
		s.execute(e)
	}
	if _, inDetour := detour.Parse(s.executed.File); inDetour {
		s.t.Fatalf("the executed position is %s", s.executed)
	}
}

// execute is the SQL thread, which goes by log_pos.
func (s *server) execute(e binlog.Event) {
	if e.Type() != binlog.FormatEvent {
		s.applied = append(s.applied, string(e.Body(s.checksum)))
	}
	s.inTransaction = e.Type() == binlog.QueryEvent || e.Type() == binlog.WriteRowsEvent
	if !s.inTransaction {
		s.executed.Offset = uint64(e.LogPos())
	}
	if e.Type() == binlog.XidEvent {
		s.commits = append(s.commits, s.executed)
	}
}

func newServer(t *testing.T, files []logFile) *server {
	origin := binlog.Position{File: files[0].name, Offset: binlog.FirstOffset}
	return &server{t: t, checksum: files[0].format.Checksum, read: origin, executed: origin}
}

// connect follows a new proxy for at most so many events, and reports whether that cut the dump.
func (s *server) connect(files []logFile, events int, pause func() bool) (cut bool, err error) {
	s.opening = 2
	err = dump(files, s.read, detour.Replica{Server: true, Send: func(e []byte) {
		events--
		if events >= 0 {
			s.receive(e)
		}
	}}, pause)
	return events < 0, err
}

// checkEnd fails unless s has applied each event once, in order, at the primary's positions.
func (s *server) checkEnd(files []logFile) {
	s.t.Helper()
	var applied []string
	var commits []binlog.Position
	var end binlog.Position
	for _, f := range files {
		end = binlog.Position{File: f.name, Offset: uint64(binlog.FirstOffset + len(f.format.Event))}
		for _, u := range f.units {
			end.Offset = u.step.End
			if !u.step.Skip && !u.step.Outside {
				for _, e := range u.events {
					applied = append(applied, string(e.Body(s.checksum)))
				}
				commits = append(commits, end)
			}
		}
	}
	if !slices.Equal(s.applied, applied) || !slices.Equal(s.commits, commits) {
		s.t.Fatalf("applied %v at %v\n   want %v at %v", s.applied, s.commits, applied, commits)
	}
	if s.read != end || s.executed != end {
		s.t.Fatalf("read %s and executed %s, but the primary is at %s", s.read, s.executed, end)
	}
}

const forever = 1 << 30

func randomLetters(dice forge.Dice) string {
	const letters = "....ssssseaabwcdko|!"
	picked := make([]byte, 1+dice.IntN(10))
	for i := range picked {
		picked[i] = letters[dice.IntN(len(letters))]
	}
	return string(picked)
}

func TestAReplicaSurvivesACutAfterAnyEvent(t *testing.T) {
	for seed := range uint64(120) {
		dice := forge.NewDice(seed)
		letters, pause := randomLetters(dice), func() bool { return dice.IntN(4) == 0 }
		files := history(t, letters, seed%2 == 1)
		t.Run(letters, func(t *testing.T) {
			for events, cut := 0, true; cut; events++ {
				s := newServer(t, files)
				cut, _ = s.connect(files, events, pause)
				if _, err := s.connect(files, forever, pause); err != nil {
					t.Fatalf("cut after %d events: %v", events, err)
				}
				s.checkEnd(files)
			}
		})
	}
}

func TestAReplicaSurvivesACutAfterEveryEvent(t *testing.T) {
	for seed := range uint64(300) {
		letters := randomLetters(forge.NewDice(seed))
		files := history(t, letters, seed%2 == 1)
		t.Run(letters, func(t *testing.T) {
			s := newServer(t, files)
			for dumps, cut := 0, true; cut; dumps++ {
				var err error
				cut, err = s.connect(files, 3, nil)
				if err != nil || dumps > 200 { // its opening, and one more
					t.Fatalf("dump %d, which reached %s: %v", dumps, s.read, err)
				}
			}
			s.checkEnd(files)
		})
	}
}
