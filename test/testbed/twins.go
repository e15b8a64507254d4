package testbed

import (
	"fmt"
	"testing"

	"binlogmend/internal/mysql/binlog"
)

// ZeroIDs is a Tap that gives every table id 0, as if the primary had the bug. It must write no checksums.
func ZeroIDs(t testing.TB, primary string) string {
	t.Helper()
	return Tap(t, func(_ int, e binlog.Event) bool {
		ZeroID(e)
		return true
	}, primary)
}

// ZeroID gives a Table_map or Rows event with no checksum id 0, in place.
func ZeroID(e binlog.Event) {
	if role := e.Role(false); (role == binlog.RoleTableMap || role == binlog.RoleRows) && !e.IsDummy(false) {
		e.SetTableID(0)
	}
}

// Entangle gives triggers that write nothing, but make each write to one of two tables map the other as well.
func Entangle(a, b string) (sql []string) {
	for _, pair := range [][2]string{{a, b}, {b, a}} {
		for _, event := range []string{"INSERT", "UPDATE", "DELETE"} {
			sql = append(sql, fmt.Sprintf("CREATE TRIGGER %s_%s AFTER %[2]s ON %[1]s FOR EACH ROW IF 0 THEN DELETE FROM %[3]s; END IF", pair[0], event, pair[1]))
		}
	}
	return sql
}
