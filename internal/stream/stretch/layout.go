package stretch

import (
	"slices"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
)

// layout is what a statement's maps say. The statements that have the same maps share one.
type layout struct {
	tables []reading.Table // each once, in the order of the maps
	names  []binlog.TableName
	byID   map[uint64][]int32 // ascending
	next   map[string]*layout // by the body of one more map
}

// layouts is a tree of layouts, from the one with no maps.
type layouts struct {
	root *layout
	size int
}

const maxLayouts = 4096 // then the tree starts anew

func (l *layouts) empty() *layout {
	if l.root == nil || l.size > maxLayouts {
		l.root, l.size = &layout{}, 0
	}
	return l.root
}

// with gives the layout that has one more map.
func (l *layouts) with(from *layout, tableMap binlog.Event, checksum bool) (*layout, error) {
	body := tableMap.Body(checksum)
	if known := from.next[string(body)]; known != nil {
		return known, nil
	}
	m, err := binlog.ParseTableMap(tableMap, checksum)
	if err != nil {
		return nil, err
	}
	to := &layout{tables: slices.Clone(from.tables), names: slices.Clone(from.names), byID: map[uint64][]int32{}}
	index := slices.Index(to.names, m.Table)
	if index < 0 {
		index, to.names, to.tables = len(to.names), append(to.names, m.Table), append(to.tables, reading.Table{})
	}
	for i, earlier := range to.tables[index].Columns { // an outer join's second map of a table allows NULL in every column
		if i < len(m.Columns) && earlier.Nullable {
			m.Columns[i].Nullable = true
		}
	}
	to.tables[index] = reading.NewTable(m.Table, m.Columns)
	for id, tables := range from.byID {
		to.byID[id] = tables
	}
	to.byID[m.ID] = slices.Compact(slices.Sorted(slices.Values(append(slices.Clone(to.byID[m.ID]), int32(index)))))
	if from.next == nil {
		from.next = map[string]*layout{}
	}
	from.next[string(body)] = to
	l.size++
	return to, nil
}
