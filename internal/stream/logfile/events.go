package logfile

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"binlogmend/internal/mysql/binlog"
)

const (
	windowSize = 128 << 10
	maxEvent   = 1<<30 + 1<<20 // the largest max_allowed_packet, and room for headers
	// A small gzip file can hold an event that takes a thousand times its size in memory.
	maxPackedEvent = 256 << 20

	encryptedMagic       = "\xfdbin"
	previousGTIDsEvent   = 35
	startEncryptionEvent = 164
	flagIgnorable        = 0x80
)

// events frames the events of one file. Its window grows only to hold a single event.
type events struct {
	content *content
	path    string
	window  []byte // of which rest is the end
	rest    []byte // read and not yet taken
	offset  uint64 // where rest starts in the file
	err     error  // what ended the reading

	until   uint64       // where the file is taken to end
	reading func() error // is told of each read, and may end the reading
}

// fill reads until rest has n bytes. It gives io.EOF if the file has fewer.
func (s *events) fill(n int) error {
	for len(s.rest) < n {
		if s.err != nil {
			return s.err
		}
		window := s.window[:cap(s.window)]
		if len(s.rest) == len(window) {
			window = make([]byte, s.nextWindow(n))
		}
		held := len(s.rest)
		if held > 0 && &window[0] != &s.rest[0] {
			copy(window, s.rest)
		}
		read := s.read(window[held:min(len(window), max(n, windowSize))])
		s.window, s.rest = window, window[:held+read]
	}
	return nil
}

// nextWindow is the size of a window that is too small for n bytes. Memory follows the bytes that
// are there, not the size that a header claims. A large event is not copied more than once.
func (s *events) nextWindow(n int) int {
	const large = 8 << 20
	size := min(4*cap(s.window), n)
	if !s.content.packed {
		size = int(min(int64(n), s.content.disk.Size()-int64(s.offset)+1))
	} else if size > large {
		size = n
	}
	return max(size, windowSize)
}

// read gets the bytes that follow rest, and leaves its error in s.err.
func (s *events) read(p []byte) int {
	at := s.offset + uint64(len(s.rest))
	if at >= s.until {
		s.err = io.EOF
		return 0
	}
	n, err := s.content.Read(p[:min(uint64(len(p)), s.until-at)])
	s.err = err
	if err == nil {
		s.err = s.reading()
	} else if !errors.Is(err, io.EOF) {
		s.err = &Error{Place{s.path, at + uint64(n)}, "it cannot be read: " + err.Error()}
	}
	return n
}

// reachedUntil reports whether the file ended because the caller said so.
func (s *events) reachedUntil() bool { return s.offset+uint64(len(s.rest)) == s.until }

func (s *events) take(n int) { s.rest, s.offset = s.rest[n:], s.offset+uint64(n) }

func (s *events) place() Place { return Place{s.path, s.offset} }

func (s *events) corrupt(format string, args ...any) error {
	return &Error{s.place(), corruptPrefix + fmt.Sprintf(format, args...)}
}

func (s *events) takeMagic() error {
	err := s.fill(len(binlog.Magic))
	start, cause := string(s.rest[:min(len(s.rest), len(binlog.Magic))]), "it is no binlog: it does not start with the bytes fe 62 69 6e"
	switch {
	case start == binlog.Magic:
		s.take(len(start))
		return nil
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case start == encryptedMagic:
		cause = encrypted
	case otherPackers[start] != "":
		cause = "it is packed with " + otherPackers[start] + ", and only gzip is read: unpack it first"
	case strings.HasPrefix(binlog.Magic, start):
		cause = fmt.Sprintf("it is no binlog: it has only %d bytes", len(start))
	}
	return &Error{s.place(), cause}
}

var otherPackers = map[string]string{
	"\xfd7zX": "xz", "\x28\xb5\x2f\xfd": "zstd", "\x04\x22\x4d\x18": "lz4", "PK\x03\x04": "zip",
	"BZh1": "bzip2", "BZh2": "bzip2", "BZh3": "bzip2", "BZh4": "bzip2", "BZh5": "bzip2",
	"BZh6": "bzip2", "BZh7": "bzip2", "BZh8": "bzip2", "BZh9": "bzip2",
}

const encrypted = "it is encrypted: read it through its server, with scan --config"

// header gives the header of the next event, and leaves it in place.
func (s *events) header() (binlog.Event, error) {
	if len(s.rest) < binlog.HeaderSize {
		if err := s.fill(binlog.HeaderSize); err != nil {
			return nil, err
		}
	}
	h := binlog.Event(s.rest[:binlog.HeaderSize])
	if t := h.Type(); uint(h.Size()-binlog.HeaderSize) > maxEvent || t == 0 || t > lastMySQLEvent {
		return h, s.checkUnusual(h)
	}
	return h, nil
}

// The type codes in use.
const (
	lastMySQLEvent    = 42
	firstMariaDBEvent = 160
	lastMariaDBEvent  = 172
)

func (s *events) checkUnusual(h binlog.Event) error {
	switch t := h.Type(); {
	case uint(h.Size()-binlog.HeaderSize) > maxEvent:
		return s.corrupt("an event cannot be %d bytes long", h.Size())
	case t == startEncryptionEvent:
		return &Error{s.place(), encrypted}
	case (t < firstMariaDBEvent || t > lastMariaDBEvent) && h.Flags()&flagIgnorable == 0:
		return s.corrupt("no server logs events of type %d", t)
	}
	return nil
}

// event gives the whole event whose header has been read, and leaves it in place.
func (s *events) event() (binlog.Event, error) {
	size := binlog.Event(s.rest).Size()
	if len(s.rest) >= size {
		return s.rest[:size], nil
	}
	if s.content.packed && size > maxPackedEvent {
		return nil, &Error{s.place(), fmt.Sprintf("the event here states %s, and the limit in a gzip file is %s: unpack the file with gunzip, and name that",
			humanize.IBytes(uint64(size)), humanize.IBytes(maxPackedEvent))}
	}
	if err := s.fill(size); err != nil {
		return nil, err
	}
	return s.rest[:size], nil
}

// format reads the Format_description that comes next, and leaves it in place.
func (s *events) format() (*binlog.Format, error) {
	const largest = 1 << 10
	h, err := s.header()
	if err != nil {
		return nil, err
	}
	if h.Type() != binlog.FormatEvent || h.Size() > largest {
		return nil, s.notAFormat(h)
	}
	e, err := s.event()
	if err != nil {
		return nil, err
	}
	format, err := binlog.ParseFormat(e)
	if err != nil {
		return nil, blameOldFormat(s.corrupt("%v", err), binlog.WriterVersion(e))
	}
	return format, nil
}

// isRelayLog looks at the first event, and for replicas too old to flag it as
// theirs also at the second: only in a relay log has it the flag, or opens another stream.
func (s *events) isRelayLog(first binlog.Event) bool {
	if first.Flags()&binlog.FlagRelayLog != 0 {
		return true
	}
	if s.fill(len(first)+binlog.HeaderSize) != nil {
		return false
	}
	second := binlog.Event(s.rest[len(first):])
	opens := second.Type() == binlog.FormatEvent || second.Type() == binlog.RotateEvent
	foreign := second.ServerID() != first.ServerID() && int(second.LogPos()) != binlog.FirstOffset+len(first)+second.Size()
	return opens && (foreign || second.Flags()&binlog.FlagRelayLog != 0)
}
