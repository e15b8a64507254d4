package main

import (
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"binlogmend/test/testbed"
)

const commitsPerSecond = 1000

// livePrimary is a MariaDB that commits at a steady pace.
type livePrimary struct {
	*testbed.Server
	writer *testbed.Session
	thread string // the writer's, in the operating system
}

func withLivePrimary(measure func(*livePrimary) error) error {
	server, err := testbed.Launch(testbed.MariaDB, testbed.Options{Binlog: true, NoInnoDB: true, Args: []string{"--max-connections=500"}})
	if err != nil {
		return err
	}
	defer server.Close()
	p := &livePrimary{Server: server}
	p.writer, err = server.Session()
	if err != nil {
		return err
	}
	defer p.writer.Close()
	err = p.writer.Exec("CREATE DATABASE shop", "CREATE TABLE shop.counter (n INT, body LONGBLOB)", "INSERT INTO shop.counter VALUES (0, '')")
	if err != nil {
		return err
	}
	thread, err := p.writer.Query("SELECT TID FROM information_schema.PROCESSLIST WHERE ID = CONNECTION_ID()")
	if err != nil {
		return err
	}
	p.thread = thread.Get(0, "TID")
	return measure(p)
}

func dumpThreads(primary *testbed.Server) (int, error) {
	count, err := primary.Value("SELECT COUNT(*) FROM information_schema.PROCESSLIST WHERE COMMAND = 'Binlog Dump'")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(count)
}

func awaitDumps(primary *testbed.Server, want int) error {
	return testbed.Poll(fmt.Sprintf("%d dump threads", want), func() (bool, error) {
		n, err := dumpThreads(primary)
		if err == nil && n > want { // one whose reader has left ends at its next write
			err = primary.Exec("FLUSH STATUS")
		}
		return n == want, err
	})
}

// attach connects a waiting client to each address, and lets them settle at the end of the binlog.
func (p *livePrimary) attach(addresses []string, standingDumps int) (clients []*client, err error) {
	if err := awaitDumps(p.Server, standingDumps); err != nil {
		return nil, err
	}
	end, err := p.Position()
	for _, address := range addresses {
		var c *client
		if err == nil {
			c, err = connect(address, end, true)
		}
		if err != nil {
			detach(clients)
			return nil, err
		}
		clients = append(clients, c)
	}
	time.Sleep(500 * time.Millisecond)
	return clients, nil
}

func detach(clients []*client) {
	for _, c := range clients {
		c.close()
	}
}

// commit makes n commits with rows of so many bytes, and gives when each was sent, and when it reached each client.
func (p *livePrimary) commit(n, size int, clients []*client) (sent []time.Time, arrived [][]time.Time, err error) {
	var readers errgroup.Group
	arrived = make([][]time.Time, len(clients))
	for i, c := range clients {
		readers.Go(func() (err error) {
			arrived[i], err = c.arrivals(n)
			return err
		})
	}
	statement := fmt.Sprintf("UPDATE shop.counter SET n = n + 1, body = REPEAT('x', %d)", size)
	for began := time.Now(); len(sent) < n; {
		time.Sleep(time.Until(began.Add(time.Duration(len(sent)) * time.Second / commitsPerSecond)))
		sent = append(sent, time.Now())
		if err := p.writer.Exec(statement); err != nil {
			return nil, nil, err
		}
	}
	return sent, arrived, readers.Wait()
}

func (o options) commits() int { return int(o.live.Seconds() * commitsPerSecond) }

func milliseconds(from, to []time.Time) (delays samples) {
	for i := range from {
		delays = append(delays, to[i].Sub(from[i]).Seconds()*1000)
	}
	return delays
}
