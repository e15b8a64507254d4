package ask

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

// Reach is what some writes that were logged as text may have read or written.
type Reach struct {
	Tables map[binlog.TableName]binlog.Position // under history.Fold, with the first such write
	// Anything says why they may have reached any other table too, or is empty.
	Anything string

	server   *Server
	pending  []binlog.TableName
	listed   map[string][]string            // the tables and views of each database
	routines map[binlog.TableName][]program // under history.Fold
}

// Reach follows the names in writes through views, triggers, routines and MERGE tables.
func (s *Server) Reach(ctx context.Context, writes history.Writes) (*Reach, error) {
	r := &Reach{Tables: map[binlog.TableName]binlog.Position{}, server: s, listed: map[string][]string{}}
	for _, name := range slices.SortedFunc(maps.Keys(writes.Names), func(a, b binlog.TableName) int { return writes.Names[a].Compare(writes.Names[b]) }) {
		r.add(name, writes.Names[name])
	}
	switch grant := s.Lacks("SELECT", "TRIGGER"); {
	case len(writes.Names) == 0:
		return r, nil
	case writes.Outlived.File != "":
		r.Anything = "a trigger, view or routine that it may have used was dropped at " + writes.Outlived.String()
	case grant != "":
		r.Anything = "its triggers and routines cannot be seen without " + grant
	}
	err := r.listRoutines(ctx)
	for n := 0; n < len(r.pending) && err == nil && r.Anything == ""; n++ {
		if at, removed := writes.Removed[history.Fold(r.pending[n])]; removed {
			r.Anything = "it may have used " + r.pending[n].String() + ", which was dropped, renamed or altered at " + at.String()
			break
		}
		err = r.follow(ctx, r.pending[n])
	}
	return r, err
}

func (r *Reach) add(name binlog.TableName, at binlog.Position) {
	if _, known := r.Tables[history.Fold(name)]; !known {
		r.Tables[history.Fold(name)], r.pending = at, append(r.pending, name)
	}
}

// addText takes in the names in the text of something that a write has reached.
func (r *Reach) addText(owner binlog.TableName, text string, mode sqltext.Mode) {
	tokens, _, err := sqltext.Scan(text, mode)
	garbled := func(t sqltext.Token) bool { return !utf8.ValidString(t.Text) }
	if err != nil || text == "" || slices.ContainsFunc(tokens, garbled) {
		r.Anything = cmp.Or(r.Anything, "the text behind "+owner.String()+" cannot be read")
	}
	for _, name := range history.Names(tokens, owner.Database) {
		r.add(name, r.Tables[history.Fold(owner)])
	}
}

// program is a trigger or routine.
type program struct {
	kind string // as SHOW CREATE takes it
	name binlog.TableName
}

// addProgram takes its text from SHOW CREATE: in the lists of them, 5.1 drops the escapes in strings.
func (r *Reach) addProgram(ctx context.Context, owner binlog.TableName, p program) error {
	shown, err := r.server.query(ctx, "SHOW CREATE "+p.kind+" "+p.name.Quoted())
	if err != nil && !isDenied(err) {
		return err
	}
	const textColumn = 2 // whose name depends on the kind
	text := ""
	if len(shown.Rows) > 0 && len(shown.Rows[0]) > textColumn {
		text = shown.Rows[0][textColumn]
	}
	mode := sqltext.ParseMode(shown.Value(0, "sql_mode"))
	mode.Foreign = mode.Foreign || !sqltext.ASCII(text) && sqltext.HidesQuotes(shown.Value(0, "character_set_client"))
	r.addText(owner, text, mode)
	return nil
}

func (r *Reach) listRoutines(ctx context.Context) error {
	found, err := r.server.query(ctx, "SELECT ROUTINE_SCHEMA, ROUTINE_NAME, ROUTINE_TYPE FROM information_schema.ROUTINES "+
		"WHERE ROUTINE_SCHEMA <> 'sys' AND ROUTINE_TYPE IN ('FUNCTION', 'PROCEDURE', 'PACKAGE BODY')")
	r.routines = map[binlog.TableName][]program{}
	for _, row := range found.Rows {
		name := binlog.TableName{Database: row[0], Name: row[1]}
		r.routines[history.Fold(name)] = append(r.routines[history.Fold(name)], program{row[2], name})
	}
	return err
}

func (r *Reach) follow(ctx context.Context, name binlog.TableName) error {
	for _, routine := range r.routines[history.Fold(name)] {
		if err := r.addProgram(ctx, name, routine); err != nil {
			return err
		}
	}
	if _, known := r.listed[name.Database]; !known && name.Database != "" {
		found, err := r.server.query(ctx, "SHOW TABLES FROM "+binlog.QuoteName(name.Database))
		if err != nil && !isMissing(err) { // most are aliases
			return err
		}
		r.listed[name.Database] = slices.Concat(found.Rows...)
	}
	for _, table := range r.listed[name.Database] {
		if !strings.EqualFold(table, name.Name) {
			continue
		}
		if err := r.followTable(ctx, binlog.TableName{Database: name.Database, Name: table}); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reach) followTable(ctx context.Context, name binlog.TableName) error {
	create, err := r.server.query(ctx, "SHOW CREATE TABLE "+name.Quoted())
	switch table := create.Value(0, "Create Table"); {
	case isDenied(err):
		r.Anything = "the view or table " + name.String() + " cannot be seen; for a view, grant SHOW VIEW on the primary"
		return nil
	case isMissing(err):
		r.Anything = "the view or table " + name.String() + " cannot be seen"
		return nil
	case err != nil:
		return err
	case table == "":
		r.addText(name, create.Value(0, "Create View"), sqltext.Mode{})
		return nil
	case strings.Contains(table, " UNION=("):
		r.addText(name, table[strings.LastIndex(table, " UNION=("):], sqltext.Mode{})
	}
	pattern := strings.NewReplacer(`\`, "_", "%", "_").Replace(name.Name)
	triggers, err := r.server.query(ctx, "SHOW TRIGGERS FROM "+binlog.QuoteName(name.Database)+" LIKE "+sqltext.Literal(pattern))
	for i := range triggers.Rows {
		if triggers.Value(i, "Table") == name.Name && err == nil {
			err = r.addProgram(ctx, name, program{"TRIGGER", binlog.TableName{Database: name.Database, Name: triggers.Value(i, "Trigger")}})
		}
	}
	return err
}
