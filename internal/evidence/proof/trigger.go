package proof

import (
	"errors"
	"sync"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

// Trigger is a row trigger. It is safe for concurrent use.
type Trigger struct {
	Name   string
	Table  binlog.TableName
	Before bool
	Change binlog.Change

	body func() *body // parsed when it is first needed
}

var errNoTrigger = errors.New("it is no CREATE TRIGGER of a known form")

// ParseTrigger reads a CREATE TRIGGER statement that ran with a default database.
//
//	CREATE [DEFINER = ...] TRIGGER name {BEFORE | AFTER} {INSERT | UPDATE | DELETE}
//	ON table FOR EACH ROW [{FOLLOWS | PRECEDES} name] body
func ParseTrigger(database, definition string, mode sqltext.Mode) (*Trigger, error) {
	tokens, _, err := sqltext.Scan(definition, mode)
	if err != nil {
		return nil, err
	}
	t := &Trigger{}
	at := tokens.Skip(tokens.Index("TRIGGER")+1, "IF", "NOT", "EXISTS")
	database, t.Name, at = tokens.Qualified(at, database)
	t.Before = tokens.Is(at, "BEFORE")
	for _, change := range changes {
		if tokens.Is(at+1, change.String()) {
			t.Change = change
		}
	}
	if !tokens.Is(0, "CREATE") || t.Name == "" || !tokens.Is(at, "BEFORE", "AFTER") || t.Change == 0 || !tokens.Is(at+2, "ON") {
		return nil, errNoTrigger
	}
	t.Table.Database, t.Table.Name, at = tokens.Qualified(at+3, database)
	start := tokens.Skip(at, "FOR", "EACH", "ROW")
	if start == at || t.Table.Name == "" {
		return nil, errNoTrigger
	}
	if tokens.Is(start, "FOLLOWS", "PRECEDES") && !tokens.Is(start+1, ":") {
		start = min(start+2, len(tokens))
	}
	database = t.Table.Database
	t.body = sync.OnceValue(func() *body {
		tokens, versioned, _ := sqltext.Scan(definition, mode) // again, since the text takes less room than its tokens
		b := parseBody(database, tokens[start:])
		if versioned { // what the server left out depends on its version
			b.anything, b.setsAll = true, true
		}
		return b
	})
	return t, nil
}

var changes = [...]binlog.Change{binlog.Insert, binlog.Update, binlog.Delete}
