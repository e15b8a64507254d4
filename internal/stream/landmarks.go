package stream

import (
	"slices"
	"sync"

	"binlogmend/internal/mysql/binlog"
)

const (
	landmarkSpacing = 4 << 20
	maxLandmarks    = 4096
)

// landmarks are positions between transactions that readers have passed. They
// only shorten a look back, which checks the one that it uses.
type landmarks struct {
	mu    sync.Mutex
	marks []binlog.Position // ascending
}

func (l *landmarks) note(b *Batch) {
	if len(b.Units) == 0 {
		return
	}
	first, last := b.Units[0].Start, b.Units[len(b.Units)-1].End
	if first/landmarkSpacing == last/landmarkSpacing {
		return
	}
	mark := binlog.Position{File: b.File, Offset: first}
	l.mu.Lock()
	defer l.mu.Unlock()
	if i, known := slices.BinarySearchFunc(l.marks, mark, binlog.Position.Compare); !known {
		l.marks = slices.Insert(l.marks, i, mark)
		l.marks = l.marks[max(len(l.marks)-maxLandmarks, 0):]
	}
}

// before is the nearest landmark before p in its file, or the file's start.
func (l *landmarks) before(p binlog.Position) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i, _ := slices.BinarySearchFunc(l.marks, p, binlog.Position.Compare); i > 0 && l.marks[i-1].File == p.File {
		return l.marks[i-1].Offset
	}
	return binlog.FirstOffset
}
