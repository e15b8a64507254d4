package e2e

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"golang.org/x/sync/errgroup"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// hugeTwins is one statement whose trigger copies each row of its first table into all the others.
type hugeTwins struct {
	rows, twins, replicas int
	varying               bool // the rows differ in size, so that no two events have the same readings
}

func (h hugeTwins) primary(b *testing.B) *testbed.Server {
	source := forge.NewTable(20, "source", forge.Key, forge.Varchar, forge.Int)
	tables := []*forge.Table{source}
	script, body := "SET sql_log_bin = 0;\nCREATE DATABASE shop;\nUSE shop;\n", ""
	script += "CREATE TABLE source (id INT PRIMARY KEY, v VARCHAR(40), w INT) ENGINE=InnoDB CHARSET=latin1;\n"
	for i := range h.twins {
		tables = append(tables, forge.NewTable(0, fmt.Sprint("t", i), forge.Key, forge.Varchar))
		script += fmt.Sprintf("CREATE TABLE t%d (id INT PRIMARY KEY, v VARCHAR(40)) ENGINE=InnoDB CHARSET=latin1;\n", i)
	}
	if h.twins == 2 { // a shadow copy, with no other table
		tables = tables[1:]
	}
	for _, twin := range tables[1:] {
		body += fmt.Sprintf("INSERT INTO %s VALUES (NEW.id, NEW.v); ", twin.Name.Name)
	}
	rows := make([]forge.Row, h.rows)
	for i := range rows {
		id, table, size := i/len(tables), tables[i%len(tables)], 12
		if h.varying {
			size = 4 + id*id%1009%17
		}
		values := [][]byte{forge.Int32(id), forge.Text(strings.Repeat("v", size)), nil}
		rows[i] = table.Insert(values[:len(table.Columns)]...)
	}
	log := forge.NewLog(false)
	log.Transaction(tables, rows...)
	log.Rotate("mysql-bin.000002")
	server := testbed.Start(b, testbed.MariaDB, testbed.Options{ServerID: 1, History: corpus.Series("mysql-bin", log.Bytes)})
	testbed.Must(b, server.Script(script+"DELIMITER //\nCREATE TRIGGER copies AFTER INSERT ON "+tables[0].Name.Name+" FOR EACH ROW BEGIN "+body+"END//\n"))
	return server
}

// BenchmarkHugeTwins times a new proxy until every replica has the statement, split by the schema, and gives its peak memory.
func BenchmarkHugeTwins(b *testing.B) {
	for _, h := range []hugeTwins{
		{50_000, 2, 1, false}, {500_000, 2, 1, false}, {500_000, 2, 5, false}, {500_000, 2, 5, true}, {3_400_000, 2, 1, false},
		{7 * 8540, 6, 1, false}, {61 * 980, 60, 1, false}, {61 * 980, 60, 5, true}, {61 * 8000, 60, 1, false},
	} {
		b.Run(fmt.Sprintf("rows=%d/twins=%d/replicas=%d/varying=%t", h.rows, h.twins, h.replicas, h.varying), func(b *testing.B) {
			server := h.primary(b)
			for b.Loop() {
				b.StopTimer()
				proxy := testbed.StartProxy(b, testbed.ProxyOptions{Primary: server.Addr})
				b.StartTimer()
				var replicas errgroup.Group
				for range h.replicas {
					replicas.Go(func() error { return countTwinsEvents(b, proxy.Addr, h.rows) })
				}
				testbed.Must(b, replicas.Wait())
				reportProxyUse(b, proxy.PID())
			}
		})
	}
}

// countTwinsEvents reads the whole log, in which each row must have become an event.
func countTwinsEvents(b *testing.B, address string, want int) error {
	conn, err := client.Connect(address, testbed.User, testbed.Password, "")
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if _, err := conn.Execute("SET @master_binlog_checksum = 'NONE'"); err != nil {
		return err
	}
	// The packet's header, COM_BINLOG_DUMP, the offset, the flag not to wait, and no server id.
	conn.ResetSequence()
	err = conn.WritePacket(append([]byte{0, 0, 0, 0, mysql.COM_BINLOG_DUMP, 4, 0, 0, 0, 1, 0, 0, 0, 0, 0}, testbed.Origin.File...))
	for packet := []byte(nil); err == nil && want > 0 && b.Context().Err() == nil; {
		packet, err = conn.ReadPacketReuseMem(packet[:0])
		if err == nil && packet[0] != mysql.OK_HEADER {
			return fmt.Errorf("%d events are missing at %q", want, packet)
		} else if err == nil && binlog.Event(packet[1:]).Type() == binlog.WriteRowsEvent {
			want--
		}
	}
	return err
}

func reportProxyUse(b *testing.B, pid int) {
	status, statusErr := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	stat, statErr := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	testbed.Must(b, errors.Join(statusErr, statErr))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kib, user, system float64
	_, err := fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " ")+peak, &user, &system, &kib)
	testbed.Must(b, err)
	b.ReportMetric(kib*1024/1e6, "peak-MB")
	b.ReportMetric((user+system)/100, "cpu-s")
}
