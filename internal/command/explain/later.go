package explain

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/primary"
	"binlogmend/internal/stream"
)

// maxLater bounds the log that is read to vouch for a query.
const maxLater = 64 << 20

// sightings counts the row images that lookups may match, from the stopped replica's position to the
// primary's end. A lookup tells where a row went only if that row is the only one: any other could
// hide it in the right table, or stand in for it in the wrong one.
type sightings struct {
	tables []binlog.TableName
	counts map[likeness]int
	end    binlog.Position // of what has been read
	size   uint64
	reader reading.Reader
}

// likeness is the same for any two rows of a table that a lookup could take for each other.
type likeness struct {
	table  binlog.TableName
	values string
}

// likenessOf leaves out strings and floats, which SQL compares loosely.
func likenessOf(table reading.Table, image []reading.Value) likeness {
	var values []byte
	for i, v := range image {
		if v.Null || v.Absent {
			continue
		}
		values = binary.AppendUvarint(values, uint64(i))
		if c := &table.Columns[i]; c.Prefix == 0 && c.Type != binlog.TypeFloat && c.Type != binlog.TypeDouble {
			values = append(values, v.Bytes...)
		}
	}
	return likeness{table.Name, string(values)}
}

// watch reads the log from a transaction on. Its error says why no lookup can be vouched for.
func watch(ctx context.Context, log primary.Log, storage *stream.Storage, from binlog.Position, lookups []lookup) (*sightings, error) {
	s := &sightings{counts: map[likeness]int{}, end: from}
	for _, l := range lookups {
		s.counts[l.likeness] = 0
		if !slices.Contains(s.tables, l.table) {
			s.tables = append(s.tables, l.table)
		}
	}
	dump, err := log.Dump(ctx, from, 0)
	if err != nil {
		return nil, fmt.Errorf("the primary's binlog cannot be read from here on (%w)", err)
	}
	defer dump.Close()
	var hindrance error
	driver := stream.NewDriver(stream.Judge{Storage: storage}, from, func(b *stream.Batch) error {
		hindrance = s.addBatch(b)
		return hindrance
	})
	defer driver.Close()
	if err := driver.Read(ctx, dump); hindrance == nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("the primary's binlog cannot be read to its end (%w)", err)
	}
	return s, hindrance
}

func (s *sightings) addBatch(b *stream.Batch) error {
	for i := range b.Units {
		t := unitOf(b, &b.Units[i])
		if s.size > maxLater && t.unit.Kind == stream.Transaction {
			return fmt.Errorf("the primary has logged more than %d MiB since", maxLater>>20)
		}
		if err := s.addTransaction(t); err != nil {
			return err
		}
		s.size += t.events.Size()
	}
	s.end = b.Next
	return nil
}

func (s *sightings) addTransaction(t *transaction) error {
	for offset, e := range t.each() {
		query, err := binlog.ParseQuery(e, t.checksum)
		if e.Role(t.checksum) == binlog.RoleQuery && (err != nil || !query.IsStandIn()) {
			return fmt.Errorf("the statement at %s was logged as text, and may have changed these tables", t.position(offset))
		}
	}
	for e := range t.rowsEvents() {
		if !s.addEvent(e) {
			return fmt.Errorf("the rows at %s cannot be read in full, and may have changed these tables", t.position(e.offset))
		}
	}
	return t.err
}

// addEvent counts the rows of all its readings, and reports whether they are known well enough.
func (s *sightings) addEvent(raw *event) bool {
	watched := func(table int32) bool { return slices.Contains(s.tables, raw.tables[table].Name) }
	if mapped := raw.under[raw.id]; !slices.ContainsFunc(mapped, watched) {
		return len(mapped) > 0
	}
	e := read(&s.reader, raw)
	for _, row := range e.byBytes {
		if !watched(row.Table) {
			continue
		}
		before, after := e.images(row)
		for _, image := range [][]reading.Value{before, after} {
			if slices.ContainsFunc(image, func(v reading.Value) bool { return v.Absent }) {
				return false
			}
			like := likenessOf(e.tables[row.Table], image)
			if _, sought := s.counts[like]; sought && image != nil {
				s.counts[like]++
			}
		}
	}
	return len(e.byBytes) > 0
}

// vouchesFor reports whether each lookup of a query can match only its own row.
func (s *sightings) vouchesFor(query []lookup) bool {
	return !slices.ContainsFunc(query, func(l lookup) bool { return s.counts[l.likeness] != 1 })
}
