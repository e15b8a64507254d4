package stream

import (
	"bytes"

	"binlogmend/internal/mysql/binlog"
)

// recentMap is a Table_map that the judge has been told of. Most maps are repeats, so
// of those it is told only the latest, before the batch is delivered.
type recentMap struct {
	event  binlog.Event
	body   []byte // of event
	repeat uint64 // the offset of one that is yet to be told, or 0
}

func (d *Driver) showMap(e binlog.Event, offset uint64) {
	if d.judge.Mapped == nil || len(e) < binlog.TableHeadSize {
		return
	}
	// The size keeps most tables apart that share an id.
	recent := &d.recentMaps[(e.TableID()+uint64(len(e))*3)%uint64(len(d.recentMaps))]
	if bytes.Equal(recent.body, e.Body(d.checksum)) {
		recent.repeat = offset
		return
	}
	d.showRepeat(recent)
	recent.event = append(recent.event[:0], e...)
	recent.body = recent.event.Body(d.checksum)
	d.judge.Mapped(d.position(offset), e)
}

func (d *Driver) showRepeats() {
	for i := range d.recentMaps {
		d.showRepeat(&d.recentMaps[i])
	}
}

func (d *Driver) showRepeat(recent *recentMap) {
	if recent.repeat != 0 {
		d.judge.Mapped(d.position(recent.repeat), recent.event)
		recent.repeat = 0
	}
}
