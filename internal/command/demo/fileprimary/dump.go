package fileprimary

import (
	"context"
	"errors"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
)

func (p *Primary) dump(ctx context.Context, t *thread, request wire.DumpRequest, w *wire.EventWriter) {
	f, offset := p.begin(t, request), request.From.Offset
	err := errors.New("could not find that file in the binary log index")
	for ; f != nil; offset = binlog.FirstOffset {
		f, err = p.sendFile(ctx, f, offset, request.Waits(), w)
	}
	p.locked(func() { t.dumping = false })
	if err == nil {
		w.EOF()
	} else if ctx.Err() == nil {
		w.Error(mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG, err.Error())
	}
	_ = w.Flush() // the connection ends either way
}

// begin finds the file that was asked for, and kills an earlier dump with the same server id.
func (p *Primary) begin(t *thread, request wire.DumpRequest) *file {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, other := range p.threads {
		if other.waitsAs == request.ServerID && request.Waits() {
			other.kill()
		}
	}
	t.dumping = true
	if request.Waits() {
		t.waitsAs = request.ServerID
	}
	for _, f := range p.files {
		if f.name == request.From.File || request.From.File == "" {
			return f
		}
	}
	return nil
}

// sendFile sends one file from an offset, and gives the next, if there is one.
func (p *Primary) sendFile(ctx context.Context, f *file, offset uint64, waits bool, w *wire.EventWriter) (*file, error) {
	for opened := false; ; opened = true {
		p.mu.Lock()
		data, next, grown := f.data, f.next, p.grown
		p.mu.Unlock()
		if !opened {
			if err := p.open(binlog.Position{File: f.name, Offset: offset}, data, w); err != nil {
				return nil, err
			}
		}
		for offset < uint64(len(data)) {
			e, err := eventAt(data, offset)
			if err != nil {
				return nil, err
			}
			w.Events(e)
			offset += uint64(len(e))
		}
		if err := w.Flush(); err != nil {
			return nil, err
		} else if next != nil || !waits {
			return next, nil
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// open sends the artificial Rotate, and the Format_description if the dump starts past it.
func (p *Primary) open(at binlog.Position, data []byte, w *wire.EventWriter) error {
	if at.Offset < binlog.FirstOffset || at.Offset > uint64(len(data)) {
		return errors.New("client requested master to start replication from impossible position")
	}
	w.Events(binlog.NewRotate(at, p.format.Event.ServerID(), binlog.FlagArtificial, false))
	if at.Offset == binlog.FirstOffset {
		return nil
	}
	first, err := eventAt(data, binlog.FirstOffset)
	if err != nil {
		return err
	}
	format, err := binlog.ParseFormat(first)
	if err == nil {
		w.Events(format.Repeat(first.Timestamp()))
	}
	return err
}

func eventAt(data []byte, offset uint64) (binlog.Event, error) {
	e := binlog.Event(data[min(offset, uint64(len(data))):])
	if len(e) < binlog.HeaderSize || e.Size() < binlog.HeaderSize || e.Size() > len(e) {
		return nil, errors.New("binlog truncated in the middle of event")
	}
	return e[:e.Size()], nil
}
