// Package rewrite mends the table ids of one transaction at a time.
//
// An id is bad if it is 0, is 2^32-1 or more, or is shared by different tables in
// one statement. A table with a bad id to itself is renumbered. Where tables
// share an id, each row goes to the only table that can have written it, and an
// event with rows of several tables is split. Where that is not certain, the
// transaction is refused.
//
// The package touches no network, file, clock or log: the same transaction,
// rules, decisions and evidence always give the same bytes.
package rewrite

import (
	"context"
	"errors"
	"hash"
	"io"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

type (
	// Table is a database and a name.
	Table = binlog.TableName
	// Position is a file and an offset in the primary's binlog.
	Position = binlog.Position
	// Event is the bytes of one whole event.
	Event = binlog.Event
	// Statement is what Evidence is shown.
	Statement = reading.Statement
	// Row is the claim that some bytes of a Statement's event are a row of one of its tables.
	Row = reading.Row
)

// Transaction is the events from BEGIN to the end, laid end to end as in the file.
type Transaction struct {
	Start      Position
	Events     []byte            // if they are in memory
	Spilled    *io.SectionReader // if they are not
	Checksum   bool              // each event ends with a CRC32
	Unfinished bool              // a crash cut it short, so it may end after any row
}

// Evidence knows more than the bytes do.
type Evidence interface {
	// Narrow removes the readings of an open statement that cannot have
	// happened. An error is a passing failure, not a lack of evidence.
	Narrow(context.Context, *Statement) error
}

// Rewriter repairs transactions. The zero value judges by the bytes alone. It
// reuses its memory, so it serves one goroutine.
type Rewriter struct {
	Evidence Evidence
	Rules    *Rules
	// Decisions, if set, is asked before Evidence, and told what that proves.
	Decisions Decisions
	// Observe, if set, is told of each statement with a bad id, a rule or a
	// refusal. The finding is valid during the call.
	Observe func(*Finding)

	layouts layoutCache
	reader  reading.Reader
	rows    binlog.Rows
	path    reading.Graph
	decided reading.Graph
	in      input
	out     output
	tx      *Transaction
	checked uint64 // the offset up to which checksums have been verified; some events are read several times
	verdict Verdict
	digest  digest
	stmt    statement
	hash    hash.Hash
	turn    func() // ends the turn at a large statement, if this Rewriter has it
}

// Repair judges tx and writes its repaired events to w. What it wrote is of use
// only if the verdict is Changed. An error comes from w, from a spilled
// transaction or from Evidence, and says nothing about tx.
func (r *Rewriter) Repair(ctx context.Context, tx *Transaction, w io.Writer) (Verdict, error) {
	r.tx, r.checked = tx, 0
	r.verdict = Verdict{}
	r.digest = digest{}
	r.stmt = statement{}
	defer r.endTurn()
	r.in.reset(tx)
	r.out.reset(w, tx.Checksum)
	err := r.applySkips()
	for err == nil && !r.verdict.Skip && r.in.more() {
		err = r.step(ctx)
	}
	if fatal, ok := errors.AsType[*Refusal](err); ok {
		r.refuse(fatal)
		err = nil
	}
	if err == nil {
		r.endStatement()
		err = r.out.flush()
	}
	r.verdict.Digest, r.verdict.Witnessed = r.digest.sum(), r.digest.onlyWitnesses()
	r.in.release()
	return r.verdict, err
}

// step mends the next event, or the next run of Table_maps.
func (r *Rewriter) step(ctx context.Context) error {
	offset := r.in.next
	e, role, err := r.event(offset)
	if err != nil {
		return err
	}
	switch role {
	case binlog.RoleTableMap:
		return r.mendMaps(e)
	case binlog.RoleRows:
		r.in.next += uint64(len(e))
		ends := e.EndsStatement()
		err = r.mendRows(ctx, e, offset)
		if ends && err == nil {
			r.endStatement()
		}
		return err
	case binlog.RoleQuery, binlog.RoleBegin, binlog.RoleEnd:
		r.endStatement()
	}
	r.in.next += uint64(len(e))
	return r.out.copy(e)
}

// event gives the event at an offset of the file. It is valid until the next call.
func (r *Rewriter) event(offset uint64) (binlog.Event, binlog.Role, error) {
	if e := r.in.held(offset); len(e) >= binlog.TableHeadSize && !r.tx.Checksum {
		return e, e.Role(false), nil
	}
	return r.checkedEvent(offset)
}

// checkedEvent is event for one that must be loaded, has a checksum, or may be too short.
func (r *Rewriter) checkedEvent(offset uint64) (binlog.Event, binlog.Role, error) {
	e, err := r.in.at(offset)
	if err != nil {
		if errors.Is(err, binlog.ErrMalformed) {
			err = r.refusal(Corrupt, offset, nil, err.Error())
		}
		return nil, 0, err
	}
	role := e.Role(r.tx.Checksum)
	if role != binlog.RoleTableMap && role != binlog.RoleRows {
		return e, role, nil
	}
	// A new checksum must not vouch for bytes that the old one did not.
	if r.tx.Checksum && offset >= r.checked {
		if !e.ChecksumOK() {
			return nil, 0, r.refusal(Corrupt, offset, nil, "it fails its checksum")
		}
		r.checked = offset + uint64(len(e))
	}
	if len(e.Body(r.tx.Checksum)) < binlog.TableHeadSize-binlog.HeaderSize {
		return nil, 0, r.refusal(Corrupt, offset, nil, "it has no table id")
	}
	return e, role, nil
}
