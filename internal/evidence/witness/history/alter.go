package history

import (
	"strings"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

// tableOptions leave every row as it is.
var tableOptions = strings.Fields(`COMMENT AUTO_INCREMENT ROW_FORMAT KEY_BLOCK_SIZE AVG_ROW_LENGTH MAX_ROWS MIN_ROWS PACK_KEYS CHECKSUM
	DELAY_KEY_WRITE STATS_PERSISTENT STATS_AUTO_RECALC ALGORITHM LOCK FORCE DEFAULT CHARACTER CHARSET COLLATE ENGINE TYPE`)

const unfollowedAlter = "an ALTER TABLE that does more than add columns or indexes"

// alterTable follows the clauses that keep the old columns of every row. It is given what follows the word TABLE.
func (s statement) alterTable(t sqltext.Tokens) {
	table := s.table(t, 0)
	_, _, next := t.Qualified(0, "")
	var newName []binlog.TableName
	var added []string
	redefines := false
	for _, c := range t[next:].Split(",") {
		if at := c.Index("ENGINE", "TYPE"); at >= 0 && !c.Is(c.Skip(at+1, "="), "MERGE", "MRG_MyISAM") {
			s.changesInBulk(table[0])
		}
		switch {
		case len(c) == 0, keepsRows(c):
		case c.Is(0, "RENAME") && !c.Is(1, "COLUMN"):
			newName = s.table(c, max(c.Skip(1, "TO"), c.Skip(1, "AS"), c.Skip(1, "=")))
		case changesUniqueKey(c) && c.Is(0, "DROP"):
			s.does(dropsIndex, table...)
		case changesUniqueKey(c) && !s.tokens.Is(1, "IGNORE"):
			s.does(addsUniqueKey, table...)
		case len(addedColumns(c)) > 0:
			added = append(added, addedColumns(c)...)
		case c.Is(0, "MODIFY", "CHANGE", "RENAME") && c.Index("FIRST", "AFTER", "UNIQUE", "KEY", "AS") < 0:
			redefines = true
		case c.Is(0, "ADD", "DROP", "MODIFY", "CHANGE", "CONVERT") && c.Index("PARTITION", "TABLE", "VERSIONING") < 0:
			s.alter(alteration{verb: reshapes, at: s.at, names: table, obstacle: s.unfollowed(unfollowedAlter)})
		default: // its names include the other table of an EXCHANGE PARTITION
			s.obstruct(table, unfollowedAlter)
			if c.Index("UNION") >= 0 {
				s.removes(table[0])
			}
			if at := c.Index("TABLE"); at >= 0 {
				s.obstruct(s.table(c, at+1), "an ALTER TABLE")
			}
		}
	}
	if len(added) > 0 {
		s.alter(alteration{verb: addsColumns, at: s.at, names: table, columns: added})
	}
	if redefines {
		s.does(redefinesColumns, table...)
	}
	if newName != nil && newName[0] != table[0] {
		s.rename(table[0], newName[0])
	}
}

func keepsRows(c sqltext.Tokens) bool {
	if engine := c.Index("ENGINE", "TYPE"); c.Is(0, tableOptions...) {
		// Only the engine that a table has at the end is seen, so a change to one that loses rows must not pass.
		return c.Index("PARTITION", "UNION") < 0 && (engine < 0 || c.Is(c.Skip(engine+1, "="), "InnoDB", "MyISAM"))
	}
	return c.Is(0, "ENABLE", "DISABLE") && c.Is(1, "KEYS") ||
		c.Is(0, "ADD") && c.Is(1, "INDEX", "KEY", "FULLTEXT", "SPATIAL") && c.Index("PARTITION") < 0 ||
		c.Is(0, "RENAME") && c.Is(1, "INDEX", "KEY") ||
		c.Is(0, "ALTER") && c.Index("DEFAULT") > 0
}

func changesUniqueKey(c sqltext.Tokens) bool {
	adds := c.Is(0, "ADD") && (c.Is(1, "UNIQUE") || c.Is(1, "CONSTRAINT") && c.Index("UNIQUE") > 0)
	return c.Index("PARTITION") < 0 && (adds || c.Is(0, "DROP") && c.Is(1, "INDEX", "KEY", "PRIMARY"))
}

// addedColumns gives the names in ADD COLUMN, unless it also adds a key or numbers the rows.
func addedColumns(c sqltext.Tokens) (names []string) {
	if !c.Is(0, "ADD") || c.Index("KEY", "INDEX", "UNIQUE", "AUTO_INCREMENT", "SERIAL", "REFERENCES", "CONSTRAINT", "PARTITION", "EXISTS", "CHECK", "VERSIONING") >= 0 {
		return nil
	}
	list := c[c.Skip(1, "COLUMN"):]
	if list.Is(0, "(") && list.Is(len(list)-1, ")") && len(list) > 1 {
		list = list[1 : len(list)-1]
	}
	for _, definition := range list.Split(",") {
		if !definition.IsName(0) {
			return nil
		}
		names = append(names, definition[0].Text)
	}
	return names
}
