package doctor

import (
	"io"
	"testing"
)

// MySQL 5.1 is not always installed, and this check keeps a server with corrupt memory from being used.
func TestError1610AsksForARestartOf51(t *testing.T) {
	const inText = "Could not execute Write_rows event on table shop.sums; Corrupted replication event was detected, Error_code: 1610; " +
		"handler error HA_ERR_CORRUPT_EVENT; the event's master log mysql-bin.000001, end_log_pos 1618"
	for _, c := range []struct {
		version string
		sql     thread
		restart bool
	}{
		{"5.1.45-log", thread{errno: 1610}, true},
		{"5.1.73", thread{errno: 1610}, true},
		{"5.1.45", thread{errno: 1264, message: inText}, true},
		{"5.7.20", thread{errno: 1610, message: inText}, false},
		{"10.11.6-MariaDB", thread{errno: 1610}, false},
	} {
		ex := &examination{report: &report{out: io.Discard}, replica: &replica{variables: map[string]string{"version": c.version}}, status: status{sql: c.sql}}
		if o, err := ex.checkRestart(t.Context(), nil, false); err != nil || (o != nil) != c.restart {
			t.Errorf("%s with error %d: got %v, %v", c.version, c.sql.errno, o, err)
		}
	}
}
