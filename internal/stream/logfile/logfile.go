// Package logfile reads binlog and relay-log files as batches of judged
// transactions, in constant memory.
//
// Batches, findings and rules are in the primary's coordinates, as everywhere.
// A Place is where those bytes lie on disk, which in a relay log is elsewhere.
package logfile

import (
	"fmt"
	"strings"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream"
	"binlogmend/internal/terminal"
	"binlogmend/rewrite"
)

// UnknownFile stands for the primary's file where a relay log has not named it yet.
const UnknownFile = "(unknown)"

// Place is an offset in a file, after unpacking.
type Place struct {
	Path   string `json:"path"`
	Offset uint64 `json:"offset"`
}

func (p Place) String() string { return fmt.Sprintf("%s:%d", p.Path, p.Offset) }

// Error is a file that is corrupt, is no binlog, or is in a format that is not read.
type Error struct {
	Place
	Cause string `json:"cause"`
}

func (e *Error) Error() string { return e.describe(e.Cause) }

// describe is a line for a terminal.
func (p Place) describe(what string) string {
	return terminal.Escape(fmt.Sprintf("%s, offset %d: %s", p.Path, p.Offset, what))
}

const corruptPrefix = "it is corrupt: "

// SoundBefore reports whether nothing speaks against the bytes before the error.
// A gzip stream, for one, shows its damage only at its end.
func (e *Error) SoundBefore() bool {
	return strings.HasPrefix(e.Cause, corruptPrefix) && e.Offset > binlog.FirstOffset
}

// Options say how to read, and whom to tell. Only Judge is required.
type Options struct {
	Judge stream.Judge
	// From is the offset of the first transaction to read in the first file, such as a replica's Relay_Log_Pos.
	From uint64
	// Until, unless 0, is the offset at which to end in the last file. Past the end of a closed one, it is an *Error.
	Until uint64
	// PrimaryFile is the primary's file at From, such as its Relay_Master_Log_File.
	// A relay log that was begun because the last one was full does not name it.
	PrimaryFile string

	// Batch gets each batch that has units. It is valid during the call, and an error ends the reading.
	Batch func(*Batch) error
	// Finding gets each finding, before the batch that holds it. It is valid during the call.
	Finding func(*rewrite.Finding, Place)
	// Note gets each note, before any batch of what follows its place.
	Note func(Note)
	// Progress gets the bytes read from disk so far.
	Progress func(int64)
}

// Batch is a run of units from one of the primary's files. Those of a relay log
// hold transactions only: no Format_description, Rotate or Stop.
type Batch struct {
	*stream.Batch
	Relay bool

	anchors []anchor
}

// InPlace wraps a batch from a live primary, whose places are its own positions.
func InPlace(b *stream.Batch) *Batch {
	return &Batch{Batch: b, anchors: []anchor{{0, Place{b.File, 0}}}}
}

// anchor ties an offset in the primary's file to a place. The bytes after it follow on in both.
type anchor struct {
	offset uint64
	place  Place
}

// Locate finds an event of the batch on disk, given its offset in the primary's file.
func (b *Batch) Locate(offset uint64) Place {
	i := len(b.anchors) - 1
	for i > 0 && b.anchors[i].offset > offset {
		i--
	}
	return Place{b.anchors[i].place.Path, b.anchors[i].place.Offset + offset - b.anchors[i].offset}
}

// Opening gives the first event of a unit that is no mere prefix, with its offset in the primary's
// file: a BEGIN, or a statement that stands alone. A unit that has spilled gives nil.
func (b *Batch) Opening(u *stream.Unit) (offset uint64, e binlog.Event) {
	for at, e := range binlog.Events(b.Original(u).Bytes) {
		if t := e.Type(); t == binlog.QueryEvent || e.Role(b.Format.Checksum) != binlog.RolePrefix {
			return u.Start + uint64(at), e
		}
	}
	return 0, nil
}

// Incidents gives a note for each Incident event, which always stands alone.
func (b *Batch) Incidents() (notes []Note) {
	for i := range b.Units {
		offset, e := b.Opening(&b.Units[i])
		if e == nil || e.Type() != binlog.IncidentEvent {
			continue
		}
		text := fmt.Sprintf("changes are missing here: the primary logged an Incident (%s), so it holds changes that are in no binlog. "+
			"A replica stops there with error 1590; compare its tables with the primary's", binlog.DescribeIncident(e, b.Format.Checksum))
		notes = append(notes, Note{Kind: Incident, Place: b.Locate(offset), Text: text, Hole: true})
	}
	return notes
}

// Corrupt gives a refusal of the batch, for bytes that no server writes, as the error of its file.
func (b *Batch) Corrupt(refusal *rewrite.Refusal) *Error {
	return &Error{b.Locate(refusal.At.Offset), corruptPrefix + refusal.Detail}
}

// Summary is what has been read.
type Summary struct {
	Files []Extent
	Notes []Note
	// Next is where the primary's log goes on after the last whole transaction.
	Next binlog.Position
}

// Extent is what has been read of one file.
type Extent struct {
	File
	Relay  bool
	Format *binlog.Format // the primary's, or failing that the file's own; nil if it is cut short before it
	End    uint64         // the offset after the last event that counts

	closed    bool   // its server ended it
	rotatesTo string // the file that a binlog names as the next
}

// NoteKind is one word for what a Note is about.
type NoteKind string

// The kinds of Note.
const (
	StillOpen NoteKind = "still_open" // its server has not closed the file
	CutShort  NoteKind = "cut_short"  // the file lacks its end
	Crash     NoteKind = "crash"      // the primary crashed while it wrote the file
	Gap       NoteKind = "gap"        // events or files are missing
	Repeat    NoteKind = "repeat"     // a replica fetched events twice
	Copy      NoteKind = "copy"       // another file holds all that this one does
	NoSchema  NoteKind = "no_schema"  // the primary could not be asked for evidence
	Incident  NoteKind = "incident"   // the primary says that it made changes which it could not log
	RawCopy   NoteKind = "raw_copy"   // mysqlbinlog --raw made the file, and its offsets are not the primary's
)

// Note is something that the operator must know, though reading went on.
type Note struct {
	Kind NoteKind `json:"kind"`
	Place
	Text string `json:"text"`
	// Hole is set if transactions may be missing between this place and what was read after it.
	Hole bool `json:"hole,omitempty"`
	// Headless is set if what was read before this place is only the end of a transaction.
	Headless bool `json:"-"`
}

func (n Note) String() string { return n.describe(n.Text) }
