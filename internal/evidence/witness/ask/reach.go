package ask

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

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
	listed   map[string][]string  // the tables and views of each database
	routines map[string][]program // by database, in lower case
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
		if at, removed := writes.RemovedAt(r.pending[n]); removed {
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
func (r *Reach) addText(owner binlog.TableName, text, sqlMode, charset string) {
	mode := sqltext.ParseMode(sqlMode)
	mode.Foreign = mode.Foreign || sqltext.Misleads(text, charset)
	tokens, _, err := sqltext.Scan(text, mode)
	history.Unspell(tokens, strings.HasPrefix(charset, "utf8"))
	if err != nil || text == "" {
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
	r.addText(owner, text, shown.Value(0, "sql_mode"), shown.Value(0, "character_set_client"))
	return nil
}

func (r *Reach) listRoutines(ctx context.Context) error {
	found, err := r.server.query(ctx, "SELECT ROUTINE_SCHEMA, ROUTINE_NAME, ROUTINE_TYPE FROM information_schema.ROUTINES "+
		"WHERE ROUTINE_SCHEMA <> 'sys' AND ROUTINE_TYPE IN ('FUNCTION', 'PROCEDURE', 'PACKAGE BODY')")
	r.routines = map[string][]program{}
	for _, row := range found.Rows {
		database := strings.ToLower(row[0])
		r.routines[database] = append(r.routines[database], program{row[2], binlog.TableName{Database: row[0], Name: row[1]}})
	}
	return err
}

func (r *Reach) follow(ctx context.Context, name binlog.TableName) error {
	if name.Database == history.Unspelled {
		r.Anything = "it qualifies a name with one that is not ASCII, in another character set than UTF-8"
		return nil
	}
	for _, routine := range r.routines[strings.ToLower(name.Database)] {
		if name.Name != history.Unspelled && !sqltext.MayBeOneRoutine(name.Name, routine.name.Name) {
			continue
		}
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
		if !history.MayMean(name.Name, table) {
			continue
		}
		if name.Name == history.Unspelled {
			r.add(binlog.TableName{Database: name.Database, Name: table}, r.Tables[history.Fold(name)])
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
		r.addText(name, create.Value(0, "Create View"), "", create.Value(0, "character_set_client"))
		return nil
	case strings.Contains(table, " UNION=("):
		r.addText(name, table[strings.LastIndex(table, " UNION=("):], "", "utf8")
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
