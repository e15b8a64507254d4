package proxy_test

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"

	"binlogmend/internal/monitor"
	"binlogmend/proxy"
	"binlogmend/test/forge"
	"binlogmend/test/hybrid"
	"binlogmend/test/testbed"
)

// schemaScene is a proxy with schema_evidence on and no data_dir. Its primary has a trigger that fills the twins audit and outbox.
type schemaScene struct {
	*primary
	front  *hybrid.Primary
	tables *testbed.Server
	proxy  *running
}

var triggering = forge.NewTable(31, "orders", forge.Key)

func newSchemaScene(t *testing.T) *schemaScene {
	s := &schemaScene{primary: startPrimary(t, false), tables: testbed.Start(t, testbed.MariaDB, testbed.Options{})}
	s.tables.MustExec(t, "CREATE DATABASE shop", "USE shop", "CREATE TABLE orders (id INT PRIMARY KEY)",
		"CREATE TABLE audit (id INT PRIMARY KEY, v INT)", "CREATE TABLE outbox LIKE audit",
		"CREATE TRIGGER x AFTER INSERT ON orders FOR EACH ROW BEGIN INSERT INTO audit VALUES (@a, NULL); INSERT INTO outbox VALUES (@b, NULL); END")
	s.front = hybrid.Start(t, s.address, s.tables)
	cfg := parseConfig(t, s.front.Addr, "")
	cfg.SchemaEvidence = true
	served, err := proxy.New(cfg, slog.New(slog.DiscardHandler))
	testbed.Must(t, err)
	s.proxy = &running{Proxy: served, address: testbed.FreeAddress()}
	background(t, s.proxy.address, func(ctx context.Context, listener net.Listener) {
		if err := served.Serve(ctx, listener, nil); err != nil {
			t.Error(err)
		}
	})
	return s
}

func (s *schemaScene) order() {
	s.commit([]*forge.Table{triggering, outbox, audit}, triggering.Insert(s.nextKey()), audit.Insert(s.nextKey(), nil), outbox.Insert(s.nextKey(), nil))
}

func (s *schemaScene) alter(sql string) {
	s.tables.MustExec(s.t, sql)
	s.log.Query("shop", sql)
	s.flush()
}

// live attaches a replica, which has had one statement settled when it is on the feed.
func (s *schemaScene) live() *dump {
	s.order()
	d := newReplica().follow(s.t, s.proxy.address)
	d.reach(s.t, s.primary)
	testbed.Eventually(s.t, "a live replica", func() bool { return s.proxy.Live() == 1 })
	s.order()
	d.reach(s.t, s.primary)
	return d
}

func TestReplicasShareOneLookAtTheSchema(t *testing.T) {
	s := newSchemaScene(t)
	s.order()
	var dumps []*dump
	for range 5 {
		dumps = append(dumps, newReplica().follow(t, s.proxy.address))
	}
	s.order()
	for _, d := range dumps {
		d.reach(t, s.primary)
	}
	queries, _ := s.front.Heard()
	queries = slices.DeleteFunc(queries, func(sql string) bool { return !strings.HasPrefix(sql, "SHOW CREATE TABLE") })
	if len(queries) != 3 {
		t.Errorf("want each of three tables opened once, got %q", queries)
	}
}

func TestTwinsAreSettledAfterAPurge(t *testing.T) {
	s := newSchemaScene(t)
	d := s.live()
	s.rotate()
	s.sound(1)
	d.reach(t, s.primary)
	s.front.PurgeTo(s.file())
	s.order()
	d.reach(t, s.primary)
}

func TestADetourOutlivesAnALTEROfATwin(t *testing.T) {
	s := newSchemaScene(t)
	d := s.live()
	if !d.inDetour() {
		t.Fatalf("the replica reads %s", d.read)
	}
	d.close()
	s.alter("ALTER TABLE outbox ADD UNIQUE (v)")
	s.order()
	d.replica.follow(t, s.proxy.address).reach(t, s.primary)
}

func TestALiveReplicaWaitsForTheSchemaOfAFullPrimary(t *testing.T) {
	s := newSchemaScene(t)
	d := s.live()
	s.front.SetFull(true)
	s.order() // the snapshot still holds
	d.reach(t, s.primary)

	s.alter("ALTER TABLE outbox ADD UNIQUE (v)")
	s.order()
	testbed.Eventually(t, "the wait in status", func() bool {
		return slices.ContainsFunc(s.proxy.Status().Replicas, func(r monitor.Replica) bool {
			return r.Waiting != "" && strings.Contains(r.Cause, "Too many connections")
		})
	})
	s.front.SetFull(false)
	d.reach(t, s.primary)
}
