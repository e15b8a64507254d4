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
	listed   map[string][]string           // the tables and views of each database
	routines map[binlog.TableName][]string // their bodies, under history.Fold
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
	err := r.readRoutines(ctx)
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

// addText takes in the names in the body of something that a write has reached.
func (r *Reach) addText(owner binlog.TableName, body string) {
	tokens, _, err := sqltext.Scan(body, sqltext.Mode{ANSIQuotes: true})
	if err != nil || body == "" {
		r.Anything = cmp.Or(r.Anything, "the text behind "+owner.String()+" cannot be read")
	}
	for _, name := range history.Names(tokens, owner.Database) {
		r.add(name, r.Tables[history.Fold(owner)])
	}
}

func (r *Reach) readRoutines(ctx context.Context) error {
	found, err := r.server.query(ctx, "SELECT ROUTINE_SCHEMA, ROUTINE_NAME, ROUTINE_DEFINITION FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA <> 'sys'")
	r.routines = map[binlog.TableName][]string{}
	for _, row := range found.Rows {
		name := history.Fold(binlog.TableName{Database: row[0], Name: row[1]})
		r.routines[name] = append(r.routines[name], row[2])
	}
	return err
}

func (r *Reach) follow(ctx context.Context, name binlog.TableName) error {
	for _, body := range r.routines[history.Fold(name)] {
		r.addText(name, body)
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
		r.addText(name, create.Value(0, "Create View"))
		return nil
	case strings.Contains(table, " UNION=("):
		r.addText(name, table[strings.LastIndex(table, " UNION=("):])
	}
	pattern := strings.NewReplacer(`\`, "_", "%", "_").Replace(name.Name)
	triggers, err := r.server.query(ctx, "SHOW TRIGGERS FROM "+binlog.QuoteName(name.Database)+" LIKE "+sqltext.Literal(pattern))
	for i := range triggers.Rows {
		if triggers.Value(i, "Table") == name.Name {
			r.addText(name, triggers.Value(i, "Statement"))
		}
	}
	return err
}
