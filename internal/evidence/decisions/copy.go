package decisions

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// An export has one JSON object to a line. The last one sums up the others, so that half a copy is never taken for all.
//
//	{"format":"binlogmend decisions","version":1}
//	{"decision":{...}}   for each
//	{"sha256":"..."}
type line struct {
	Format   string    `json:"format,omitzero"`
	Version  int       `json:"version,omitzero"`
	Decision *exported `json:"decision,omitzero"`
	SHA256   string    `json:"sha256,omitzero"`
}

const (
	exportFormat  = "binlogmend decisions"
	exportVersion = 1
	maxLine       = 256 << 20 // enough for a hundred million rows in one statement
)

type exported struct {
	At          string       `json:"at"`
	Hash        string       `json:"hash"`
	Kind        reading.Kind `json:"kind"`
	Logged      uint32       `json:"logged"`
	Recorded    int64        `json:"recorded"`
	Series      uint32       `json:"series"`
	Tables      [][2]string  `json:"tables"`
	Proof       string       `json:"proof"`
	CertainFrom string       `json:"certain_from,omitzero"`
	Choices     []byte       `json:"choices"`
}

func export(d *reading.Decision) *exported {
	e := &exported{
		At: d.At.String(), Hash: hex.EncodeToString(d.Hash[:]), Kind: d.Kind, Logged: d.Timestamp,
		Recorded: d.Recorded.Unix(), Series: d.Series, Proof: strings.ToValidUTF8(d.Proof, "?"), Choices: d.Choices,
	}
	for _, table := range d.Tables {
		e.Tables = append(e.Tables, [2]string{table.Database, table.Name})
	}
	if d.CertainFrom.File != "" {
		e.CertainFrom = d.CertainFrom.String()
	}
	return e
}

func (e *exported) decision() (*reading.Decision, error) {
	d := &reading.Decision{Kind: e.Kind, Timestamp: e.Logged, Recorded: time.Unix(e.Recorded, 0), Series: e.Series, Proof: e.Proof, Choices: e.Choices}
	for _, table := range e.Tables {
		d.Tables = append(d.Tables, binlog.TableName{Database: table[0], Name: table[1]})
	}
	hash, err := hex.DecodeString(e.Hash)
	if err != nil || len(hash) != len(d.Hash) {
		return nil, errors.New("its hash is not 32 hex digits")
	}
	copy(d.Hash[:], hash)
	d.At, err = binlog.ParsePosition(e.At)
	if err == nil && e.CertainFrom != "" {
		d.CertainFrom, err = binlog.ParsePosition(e.CertainFrom)
	}
	return d, err
}

// Export writes the decisions that a filter picks, as they are at one moment, and gives their number.
func (s *Store) Export(ctx context.Context, w io.Writer, filter Filter) (n int, err error) {
	out, sum := bufio.NewWriter(w), sha256.New()
	lines, summed := json.NewEncoder(out), json.NewEncoder(io.MultiWriter(out, sum))
	if err := lines.Encode(line{Format: exportFormat, Version: exportVersion}); err != nil {
		return 0, err
	}
	var failure error // of w, or of a read that cannot be begun again
	err = s.file.read(ctx, func(tx *sql.Tx) error {
		if n > 0 {
			return failure
		}
		for d, err := range list(ctx, filter, func(look func(*sql.Tx) error) error { return look(tx) }) {
			if err != nil {
				failure = err
				return err
			}
			n++
			failure = summed.Encode(line{Decision: export(d)})
			if failure != nil {
				break
			}
		}
		return nil
	})
	if err := cmp.Or(err, failure); err != nil {
		return n, err
	}
	if err := lines.Encode(line{SHA256: hex.EncodeToString(sum.Sum(nil))}); err != nil {
		return n, err
	}
	return n, out.Flush()
}

// Import adds all the decisions of an export or none. It gives their number, and how many of them were new.
func (s *Store) Import(ctx context.Context, r io.Reader) (total, added int, err error) {
	in := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop))) // as PowerShell saves it, too
	in.Buffer(nil, maxLine)
	lines := &exportReader{in: in}
	if err := lines.readHeader(); err != nil {
		return 0, 0, err
	}
	defer s.writes.Add(1)
	added, err = s.add(ctx, func(w *writer) error {
		return lines.readDecisions(func(d *reading.Decision) error {
			total++
			return w.add(ctx, d)
		})
	})
	return total, added, err
}

type exportReader struct {
	in     *bufio.Scanner
	number int // of the last line
}

// next gives io.EOF after the last line.
func (r *exportReader) next() (l line, err error) {
	for r.in.Scan() {
		r.number++
		if text := bytes.TrimSpace(r.in.Bytes()); len(text) > 0 {
			err := json.Unmarshal(text, &l)
			return l, r.inLine(err)
		}
	}
	return l, cmp.Or(r.inLine(r.in.Err()), io.EOF)
}

func (r *exportReader) inLine(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("line %d is damaged or cut short (%w): copy the export again", r.number, err)
}

func (r *exportReader) readHeader() error {
	header, err := r.next()
	switch {
	case r.in.Err() != nil && !errors.Is(r.in.Err(), bufio.ErrTooLong):
		return r.in.Err()
	case err != nil || header.Format != exportFormat:
		return errors.New("this is no export of decisions: make one with 'binlogmend decisions export'")
	case header.Version != exportVersion:
		return fmt.Errorf("the export has format %d, and this release knows %d: use the release that wrote it", header.Version, exportVersion)
	}
	return nil
}

func (r *exportReader) readDecisions(add func(*reading.Decision) error) error {
	sum := sha256.New()
	summed := json.NewEncoder(sum)
	l, err := r.next()
	for ; err == nil && l.Decision != nil; l, err = r.next() {
		d, err := l.Decision.decision()
		if err == nil {
			err = errors.Join(validate(d), summed.Encode(l))
		}
		if err != nil {
			return r.inLine(err)
		}
		if err := add(d); err != nil {
			return err
		}
	}
	switch {
	case errors.Is(err, io.EOF):
		return fmt.Errorf("the export is cut short after line %d: copy it again", r.number)
	case err != nil:
		return err
	case l.SHA256 != hex.EncodeToString(sum.Sum(nil)):
		return errors.New("the export has been changed since it was made: export again, with --from, --until or --table for a part")
	}
	if _, err := r.next(); !errors.Is(err, io.EOF) {
		return fmt.Errorf("line %d follows the end of the export: import one export at a time", r.number)
	}
	return nil
}

// IsExport reports whether a file begins as an export does.
func IsExport(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }() // it was only read
	return (&exportReader{in: bufio.NewScanner(file)}).readHeader() == nil
}
