package schema

import (
	"slices"
	"strings"
	"unsafe"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

// topic is a heading under which DDL is listed, so that a statement meets only the DDL that concerns it.
type topic struct {
	kind             kind
	name             binlog.TableName
	serverID, thread uint32
}

type kind byte

const (
	unclearDDL   kind = iota
	tableAltered      // in its columns, keys or engine
	tableMoved
	indexDropped
	databaseDropped
	triggerPutOn // a table
	triggerLost  // in a database, by a DROP or a replacement
	triggerNamed // with just this spelling
	triggerLike  // with any
	routineCreated
	routineLost
	ranInThread
)

// fold gives one spelling for all that may be the same name, whatever
// their character sets and the server's rule on letter case.
func fold(name string) string {
	if !sqltext.ASCII(name) {
		return "\x80"
	}
	return strings.ToLower(name)
}

func foldName(name binlog.TableName) binlog.TableName {
	return binlog.TableName{Database: fold(name.Database), Name: fold(name.Name)}
}

func about(k kind, name binlog.TableName) topic { return topic{kind: k, name: foldName(name)} }

func inDatabaseOf(k kind, name binlog.TableName) topic {
	return about(k, binlog.TableName{Database: name.Database})
}

// moving lists the DDL after which a table's name may stand for another table, or for none.
func moving(table binlog.TableName) []topic {
	return []topic{{kind: unclearDDL}, about(tableMoved, table), inDatabaseOf(databaseDropped, table)}
}

// changing lists the DDL after which a table may have other columns, more keys or another engine.
func changing(table binlog.TableName) []topic {
	return append(moving(table), about(tableAltered, table))
}

func (d *ddl) topics() []topic {
	topics := []topic{{kind: ranInThread, serverID: d.serverID, thread: d.thread}}
	eachName := func(k kind) {
		for _, name := range d.names {
			topics = append(topics, about(k, name))
		}
	}
	switch d.effect {
	case unclear:
		topics = append(topics, topic{kind: unclearDDL})
	case dropsIndex:
		eachName(indexDropped)
	case altersTable:
		eachName(tableAltered)
	case movesTables:
		eachName(tableMoved)
	case dropsDatabase:
		eachName(databaseDropped)
		topics = append(topics, topic{kind: routineLost})
	case createsRoutine:
		topics = append(topics, topic{kind: routineCreated})
	case dropsRoutine:
		topics = append(topics, topic{kind: routineLost})
	case createsTrigger, replacesTrigger, dropsTrigger:
		eachName(triggerLike)
		topics = append(topics, topic{kind: triggerNamed, name: d.names[0]})
	}
	if d.effect == createsTrigger || d.effect == replacesTrigger {
		topics = append(topics, about(triggerPutOn, d.table))
	}
	if d.effect == replacesTrigger || d.effect == dropsTrigger {
		topics = append(topics, inDatabaseOf(triggerLost, d.names[0]))
	}
	return topics
}

// noteDDL lists a statement under each of its topics, unless it is there already.
func (h *history) noteDDL(d *ddl) {
	const listSize = 2 * int(unsafe.Sizeof(topic{})+unsafe.Sizeof([]*ddl{}))
	h.mu.Lock()
	defer h.mu.Unlock()
	for n, t := range d.topics() {
		list := h.ddl[t]
		i, known := find(list, d.at)
		if known {
			continue
		}
		h.ddl[t] = slices.Insert(list, i, d)
		if n == 0 {
			h.size += d.size
		}
		if len(list) > 0 {
			continue
		}
		h.size += listSize
		if t.kind == triggerNamed {
			database := fold(t.name.Database)
			h.triggers[database] = append(h.triggers[database], t.name)
		}
	}
}

func find(list []*ddl, at binlog.Position) (index int, found bool) {
	return slices.BinarySearchFunc(list, at, func(d *ddl, at binlog.Position) int { return d.at.Compare(at) })
}

// first gives the first DDL on some topics from one position to before another, or nil.
func (h *history) first(from, to binlog.Position, topics ...topic) (first *ddl) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, t := range topics {
		list := h.ddl[t]
		if i, _ := find(list, from); i < len(list) && list[i].at.Compare(to) < 0 {
			first, to = list[i], list[i].at
		}
	}
	return first
}

// last is like first.
func (h *history) last(from, to binlog.Position, topics ...topic) (last *ddl) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, t := range topics {
		list := h.ddl[t]
		if i, _ := find(list, to); i > 0 && list[i-1].at.Compare(from) >= 0 {
			last, from = list[i-1], list[i-1].at
		}
	}
	return last
}

// triggersIn names the triggers of a database on which there is any DDL. The list is only ever appended to.
func (h *history) triggersIn(database string) []binlog.TableName {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.triggers[fold(database)]
}
