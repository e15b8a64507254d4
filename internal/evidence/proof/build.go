package proof

import (
	"slices"

	"binlogmend/internal/mysql/binlog"
)

// builder makes a machine. Its methods take the node at which something starts,
// and most give the node at which it has ended. With B and A for a table's
// BEFORE and AFTER triggers, the server writes one row like this:
//
//	INSERT            Bi  insert Ai
//	INSERT IGNORE     Bi [insert Ai]
//	UPDATE            Bu [[update] Au]
//	DELETE            Bd [delete Ad]
//	REPLACE           Bi {Bd delete Ad} [insert | update] Ai, and always an insert if there is a Bd or Ad
//	ON DUPLICATE KEY  as INSERT IGNORE, then perhaps as UPDATE
type builder struct {
	*setting
	machine
	inUse []int32 // the tables of the writes that are under way
	work  int
}

// write is the writing of one row, with its triggers.
type write struct {
	table  int32
	free   int     // the first register that the writes around it do not use
	save   int     // the register in which the write around it wants the row, or -1
	checks []check // what the row must agree with
}

// firing is the row for which a trigger runs.
type firing struct {
	*write
	change   binlog.Change
	before   bool
	register int // that holds the row, or -1
}

// newMachine gives nil if the triggers nest too richly.
func newMachine(s *setting) *machine {
	b := &builder{setting: s}
	b.node()
	if s.fires {
		for _, v := range []verb{insertsSome, replaces, updates, deletes} {
			b.clientWrites(v)
		}
	} else {
		for i := range s.Tables {
			b.nodes[top].moves = append(b.nodes[top].moves, &move{table: int32(i), to: top, save: -1})
		}
	}
	if b.tooLarge() {
		return nil
	}
	b.findLive()
	return &b.machine
}

// clientWrites lets a client write a row with one verb.
func (b *builder) clientWrites(v verb) {
	start := b.either(top)
	for _, table := range b.clientTables() {
		b.skip(b.write(start, v, write{table: table, save: -1}), top)
	}
	if b.outlivesFailure && (v == updates || v == deletes) {
		for at := start + 1; int(at) < len(b.nodes); at++ {
			b.skip(at, start)
		}
	}
}

func (b *builder) tooLarge() bool { return len(b.nodes)+b.work > maxNodes }

func (b *builder) node() int32 {
	b.nodes = append(b.nodes, node{})
	return int32(len(b.nodes) - 1)
}

func (b *builder) skip(from, to int32) {
	b.nodes[from].skips = append(b.nodes[from].skips, to)
}

// either joins some ends in a new node.
func (b *builder) either(ends ...int32) int32 {
	end := b.node()
	for _, from := range ends {
		b.skip(from, end)
	}
	return end
}

func (b *builder) write(at int32, v verb, w write) int32 {
	if slices.Contains(b.inUse, w.table) || b.tooLarge() {
		return b.node() // error 1442: nothing leads on
	}
	b.inUse = append(b.inUse, w.table)
	defer func() { b.inUse = b.inUse[:len(b.inUse)-1] }()
	switch v {
	case insertsPlainly:
		return b.row(b.before(at, &w, binlog.Insert), w, binlog.Insert, binlog.Insert)
	case insertsSome:
		at = b.before(at, &w, binlog.Insert)
		return b.either(b.withoutRow(at), b.row(at, w, binlog.Insert, binlog.Insert))
	case updates:
		at = b.before(at, &w, binlog.Update)
		return b.either(b.withoutRow(at), b.row(at, w, binlog.Update, binlog.Update), b.rowless(at, w, binlog.Update))
	case deletes:
		at = b.before(at, &w, binlog.Delete)
		return b.either(b.withoutRow(at), b.row(at, w, binlog.Delete, binlog.Delete))
	}
	at = b.either(b.before(at, &w, binlog.Insert))
	removal := write{table: w.table, free: w.free, save: -1}
	b.skip(b.row(b.before(at, &removal, binlog.Delete), removal, binlog.Delete, binlog.Delete), at)
	if slices.ContainsFunc(b.Tables[w.table].Triggers, func(t *Trigger) bool { return t.Change == binlog.Delete }) {
		return b.row(at, w, binlog.Insert, binlog.Insert)
	}
	return b.either(b.row(at, w, binlog.Insert, binlog.Insert), b.row(at, w, binlog.Update, binlog.Insert), b.rowless(at, w, binlog.Insert))
}

// before runs the BEFORE triggers, and adds to w what its row must then agree with.
func (b *builder) before(at int32, w *write, change binlog.Change) int32 {
	at = b.fire(at, firing{write: w, change: change, before: true, register: -1})
	if len(b.inUse) == 1 && b.Routines.functions&writes != 0 && len(b.Tables[w.table].triggers(true, change)) > 0 {
		at = b.anyRows(at, &body{anything: true}) // a view's CHECK OPTION runs here, and may call a function
	}
	return at
}

// row logs the row, and runs the AFTER triggers for a change.
func (b *builder) row(at int32, w write, logged, change binlog.Change) int32 {
	mv := &move{table: w.table, change: logged, to: b.node(), direct: len(b.inUse) == 1, save: w.save, checks: w.checks}
	b.nodes[at].moves = append(b.nodes[at].moves, mv)
	if mv.save < 0 && w.free < registers {
		mv.save = w.free
		w.free++
	}
	return b.fire(mv.to, firing{write: &w, change: change, register: mv.save})
}

// rowless runs the AFTER triggers of a write that changed nothing.
func (b *builder) rowless(at int32, w write, change binlog.Change) int32 {
	return b.fire(b.withoutRow(at), firing{write: &w, change: change, register: -1})
}

// withoutRow gives the node from which a write goes on if it logs no row.
func (b *builder) withoutRow(at int32) int32 {
	if b.plainOnly && len(b.inUse) == 1 {
		return b.node() // nothing leads there
	}
	return at
}

func (b *builder) fire(at int32, f firing) int32 {
	for _, trigger := range b.Tables[f.table].triggers(f.before, f.change) {
		body := trigger.body()
		if !b.understood(body) {
			at = b.anyRows(at, body)
			continue
		}
		for _, s := range body.steps {
			at = b.step(at, s, f)
		}
	}
	return at
}

func (b *builder) step(at int32, s step, f firing) int32 {
	w := write{table: int32(b.find(s.table)), free: f.free, save: -1}
	if s.verb == insertsPlainly {
		return b.insertAll(at, w.table, s, f)
	}
	at = b.either(at)
	if s.verb == upserts {
		b.skip(b.write(at, insertsSome, w), at)
		s.verb = updates
	}
	b.skip(b.write(at, s.verb, w), at)
	return b.either(at)
}

// insertAll is a trigger's plain insert, which logs each of its rows unless the table is hidden.
func (b *builder) insertAll(start, table int32, s step, f firing) int32 {
	optional := b.mayBeHidden != nil && b.mayBeHidden[table]
	at := start
	for _, values := range s.rows {
		copies := b.copies(s, values, f)
		if optional && f.before { // the trigger's own row may have none to agree with
			copies = nil
		}
		at = b.insert(at, table, copies, f)
	}
	if optional {
		return b.either(start, at)
	}
	return at
}

// insert is one row of a trigger's plain insert. Of it and the trigger's own row, the first waits in a register for the second.
func (b *builder) insert(at, table int32, copies []copied, f firing) int32 {
	w := write{table: table, save: -1}
	if len(copies) > 0 && f.register >= 0 {
		w.checks = []check{{register: f.register, copies: copies}}
	} else if len(copies) > 0 && f.before && f.free < registers {
		w.save = f.free
		f.free++
		f.checks = append(slices.Clip(f.checks), check{register: w.save, copies: copies, isSource: true})
	}
	w.free = f.free
	return b.write(at, insertsPlainly, w)
}

// anyRows allows any rows in the tables that a body may write.
func (b *builder) anyRows(at int32, body *body) int32 {
	marks := make([]bool, len(b.Tables))
	b.reachable(body, marks)
	at = b.either(at)
	for i, marked := range marks {
		if marked && !slices.Contains(b.inUse, int32(i)) {
			b.nodes[at].moves = append(b.nodes[at].moves, &move{table: int32(i), to: at, save: -1})
			b.work++
		}
	}
	return b.either(at)
}

// copies finds the columns of a plain insert that must hold a value of the trigger's own row.
func (b *builder) copies(s step, values []field, f firing) (copies []copied) {
	from, to := b.Tables[f.table], b.Tables[b.find(s.table)]
	if len(values) != len(s.columns) && (len(s.columns) > 0 || len(values) != len(to.Columns)) {
		return nil
	}
	for i, value := range values {
		c := copied{old: value.old, source: from.column(value.column), target: i}
		if len(s.columns) > 0 {
			c.target = to.column(s.columns[i])
		}
		if value.column == "" || c.source < 0 || c.target < 0 || c.old && f.change == binlog.Insert || !c.old && f.change == binlog.Delete {
			continue
		}
		source, target := from.Columns[c.source], to.Columns[c.target]
		if source.copiesExactly() && target.copiesExactly() && source.Type == target.Type && source.Collation == target.Collation &&
			(c.old || !assigned(from, f.change, source)) && !assigned(to, binlog.Insert, target) {
			c.nullsAgree = source.Nullable && target.Nullable
			copies = append(copies, c)
		}
	}
	return copies
}

// assigned reports whether a BEFORE trigger may set a column.
func assigned(t *Table, change binlog.Change, c Column) bool {
	return slices.ContainsFunc(t.triggers(true, change), func(trigger *Trigger) bool { return trigger.body().assigns(c.Name) })
}
