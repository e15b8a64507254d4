package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"

	"binlogmend/test/testbed"
)

// audit pauses the load, and checks the replicas' tables and then the idle proxies.
func (g *rig) audit(ctx context.Context, random *rand.Rand) error {
	g.primaryTurn.Lock()
	defer g.primaryTurn.Unlock()
	defer g.load.pause()()
	if err := g.catchUp(ctx, random); err != nil {
		return err
	}
	rows, err := g.compare()
	if err != nil {
		return err
	}
	if g.mode == archiving {
		if err := g.auditArchives(ctx); err != nil {
			return err
		}
	}
	for _, r := range g.replicas {
		defer r.link.down()()
	}
	if err := settle(ctx, "the proxies to give back what they took", g.leak); err != nil {
		return err
	}
	g.report.audited(rows)
	return errors.Join(g.proxies[0].mishap(), g.proxies[1].mishap())
}

func (g *rig) catchUp(ctx context.Context, random *rand.Rand) error {
	if err := g.load.once(random, sound); err != nil {
		return err
	}
	end, err := g.primary.Position()
	for _, r := range g.replicas {
		if err == nil {
			err = r.reach(ctx, end)
		}
	}
	return err
}

// compare checks every table of every replica against the primary's, and gives the number of rows.
func (g *rig) compare() (rows int, err error) {
	tables, err := g.primary.Query("SELECT table_name, GROUP_CONCAT(column_name ORDER BY ordinal_position)" +
		" FROM information_schema.columns WHERE table_schema = 'shop' GROUP BY table_name")
	if err != nil {
		return 0, err
	}
	for _, table := range tables.Rows {
		want, err := checksumOf(g.primary, table[0], table[1])
		if err != nil {
			return 0, err
		}
		for _, r := range g.replicas {
			if got, err := checksumOf(r.Server, table[0], table[1]); err != nil {
				return 0, err
			} else if got != want {
				return 0, fmt.Errorf("shop.%s differs: the %s replica has %+v, and the primary %+v", table[0], r.Flavor, got, want)
			}
		}
		rows += want.rows
	}
	return rows, nil
}

type checksum struct {
	rows int
	sum  uint64
}

// checksumOf does not use CHECKSUM TABLE, whose result varies with the server's version.
func checksumOf(s *testbed.Server, table, columns string) (c checksum, err error) {
	text, err := s.Value(fmt.Sprintf("SELECT CONCAT(COUNT(*), ' ', BIT_XOR(CAST(CONV(LEFT(MD5(CONCAT_WS('|', %s)), 15), 16, 10) AS UNSIGNED)))"+
		" FROM shop.%s", columns, table))
	if err == nil {
		_, err = fmt.Sscan(text, &c.rows, &c.sum)
	}
	return c, err
}

// leak is nil if the proxies, which have no replica, hold nothing more than at their start.
func (g *rig) leak() error {
	files, err := os.ReadDir(g.spill.path)
	if len(files) > 0 {
		err = fmt.Errorf("%s is left in the spill folder", files[0].Name())
	}
	return errors.Join(err, g.proxies[0].leak(), g.proxies[1].leak(), g.dumpsLeft())
}

func (g *rig) dumpsLeft() error {
	if ids, err := g.dumpThreads(); len(ids) <= g.proxies[0].idleDumps()+g.proxies[1].idleDumps() {
		return err
	}
	// A primary notices that a killed proxy is gone only when it has something to send.
	return errors.Join(errors.New("a dump is left on the primary"), g.primary.Exec("FLUSH LOGS"))
}

func (g *rig) dumpThreads() (ids []string, err error) {
	threads, err := g.primary.Query("SHOW PROCESSLIST")
	for i := range threads.Rows {
		if threads.Get(i, "Command") == "Binlog Dump" {
			ids = append(ids, threads.Get(i, "Id"))
		}
	}
	return ids, err
}
