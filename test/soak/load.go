package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"binlogmend/test/testbed"
)

// The bytes always tell a note from a sum: a note is longer than a sum and all
// text, and a sum's lowest byte, 200, is more than a note's length can be.
// Only the schema tells the twins, ledger and outbox, apart.
const schema = `
CREATE DATABASE shop;
USE shop;
CREATE TABLE journal (id INT PRIMARY KEY, kind VARCHAR(20)) ENGINE=InnoDB;
CREATE TABLE orders (id INT PRIMARY KEY, total INT, qty INT) ENGINE=InnoDB;
CREATE TABLE notes (id INT PRIMARY KEY, body VARCHAR(40)) ENGINE=InnoDB;
CREATE TABLE sums (id INT PRIMARY KEY, cents BIGINT) ENGINE=InnoDB;
CREATE TABLE jobs (id INT PRIMARY KEY, cost INT, tries INT) ENGINE=InnoDB;
CREATE TABLE queue (id INT PRIMARY KEY) ENGINE=InnoDB;
CREATE TABLE audit (id INT PRIMARY KEY, cost INT) ENGINE=InnoDB;
CREATE TABLE files (id INT PRIMARY KEY, body LONGBLOB) ENGINE=InnoDB;
CREATE TABLE payments (id INT PRIMARY KEY, amount INT, fee INT) ENGINE=InnoDB;
CREATE TABLE ledger (id INT PRIMARY KEY, amount INT) ENGINE=InnoDB;
CREATE TABLE outbox LIKE ledger;
DELIMITER //
CREATE TRIGGER payment_made AFTER INSERT ON payments FOR EACH ROW BEGIN
  INSERT INTO ledger VALUES (NEW.id, NEW.amount);
  INSERT INTO outbox VALUES (-NEW.id, NEW.fee);
END//
CREATE TRIGGER order_placed AFTER INSERT ON orders FOR EACH ROW BEGIN
  INSERT INTO notes VALUES (NEW.id, CONCAT('order ', NEW.id, ' placed'));
  INSERT INTO sums VALUES (NEW.id * 2, NEW.total * 256 + 200), (NEW.id * 2 + 1, NEW.qty * 256 + 200);
END//
CREATE TRIGGER order_changed AFTER UPDATE ON orders FOR EACH ROW BEGIN
  UPDATE notes SET body = CONCAT('order ', NEW.id, ' is now for ', NEW.qty) WHERE id = NEW.id;
  UPDATE sums SET cents = cents + 256 WHERE id IN (NEW.id * 2, NEW.id * 2 + 1);
END//
CREATE TRIGGER order_dropped AFTER DELETE ON orders FOR EACH ROW BEGIN
  DELETE FROM notes WHERE id = OLD.id;
  DELETE FROM sums WHERE id IN (OLD.id * 2, OLD.id * 2 + 1);
END//
CREATE TRIGGER job_added AFTER INSERT ON jobs FOR EACH ROW BEGIN
  INSERT INTO audit VALUES (NEW.id, NEW.cost);
  INSERT INTO queue VALUES (NEW.id);
END//
`

// alteredTables are logged under id 0.
var alteredTables = []string{"notes", "sums", "queue", "audit", "ledger", "outbox"}

const (
	largeSize  = 300 << 10 // more than a proxy holds in memory once limits.memory is used up
	writers    = 2
	writePause = 50 * time.Millisecond // on average, between one writer's transactions
)

// load writes to the primary.
type load struct {
	primary   *testbed.Server
	calm      atomic.Bool // no splits, so that replicas leave their detours
	noTwins   atomic.Bool
	lastID    atomic.Int64
	committed atomic.Int64
	gate      sync.RWMutex // locked to pause it
}

// work makes the statements of a transaction.
type work func(l *load, random *rand.Rand) []string

func (l *load) newIDs(n int) (first int64) { return l.lastID.Add(int64(n)) - int64(n) + 1 }

func (l *load) insert(table string, rows int, random *rand.Rand) string {
	sql, first := "INSERT INTO shop."+table+" VALUES ", l.newIDs(rows)
	for i := range int64(rows) {
		sql += fmt.Sprintf("(%d, %d, %d),", first+i, random.IntN(1e6), random.IntN(100))
	}
	return sql[:len(sql)-1]
}

func (l *load) someOrders(random *rand.Rand) string {
	from := random.Int64N(l.lastID.Load() + 1)
	return fmt.Sprintf(" WHERE id BETWEEN %d AND %d", from, from+random.Int64N(8))
}

func sound(*load, *rand.Rand) []string { return nil }

func colliding(l *load, random *rand.Rand) []string {
	return []string{l.insert("jobs", 1+random.IntN(3), random)}
}

func placing(l *load, random *rand.Rand) []string {
	return []string{l.insert("orders", 1+random.IntN(1+random.IntN(12)), random)}
}

func twins(l *load, random *rand.Rand) []string {
	return []string{l.insert("payments", 1+random.IntN(3), random)}
}

func changing(l *load, random *rand.Rand) []string {
	return []string{"UPDATE shop.orders SET qty = qty + 1" + l.someOrders(random)}
}

func dropping(l *load, random *rand.Rand) []string {
	return []string{"DELETE FROM shop.orders" + l.someOrders(random)}
}

func mixed(l *load, random *rand.Rand) []string {
	return slices.Concat(colliding(l, random), placing(l, random), changing(l, random), placing(l, random))
}

// large spills. It is also split, unless the load is calm.
func large(l *load, random *rand.Rand) []string {
	id, rest := l.newIDs(1), placing
	if l.calm.Load() {
		rest = colliding
	}
	file := fmt.Sprintf("INSERT INTO shop.files VALUES (%d, REPEAT(MD5(%[1]d), %d))", id, largeSize/32)
	return slices.Concat(rest(l, random), []string{file}, rest(l, random))
}

var (
	calmWork = []work{sound, colliding, colliding}
	busyWork = []work{sound, colliding, placing, placing, placing, changing, dropping, mixed}
)

// commit runs one transaction. Each leaves a row in the journal for good, so no later change can hide its loss.
func (l *load) commit(session *testbed.Session, w work, random *rand.Rand) error {
	statements := w(l, random)
	entry := fmt.Sprintf("INSERT INTO shop.journal VALUES (%d, '%d statements')", l.newIDs(1), len(statements))
	err := session.Exec(slices.Concat([]string{"BEGIN"}, statements, []string{entry, "COMMIT"})...)
	if err == nil {
		l.committed.Add(1)
	}
	return err
}

// once commits transactions on a connection of its own.
func (l *load) once(random *rand.Rand, works ...work) error {
	const deadlock = 1213
	session, err := l.primary.Session()
	if err != nil {
		return err
	}
	defer session.Close()
	for _, w := range works {
		err := l.commit(session, w, random)
		for testbed.ErrorCode(err) == deadlock {
			err = l.commit(session, w, random)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// write is one writer. After any error it connects again: what counts is what the primary holds in the end.
func (l *load) write(ctx context.Context, random *rand.Rand) {
	for sleep(ctx, writePause) {
		session, err := l.primary.Session()
		if err != nil {
			continue
		}
		for err == nil && sleep(ctx, upTo(random, 2*writePause)) {
			l.gate.RLock()
			err = l.commit(session, l.choose(random), random)
			l.gate.RUnlock()
		}
		session.Close()
	}
}

func (l *load) choose(random *rand.Rand) work {
	switch {
	case random.IntN(400) == 0:
		return large
	case l.calm.Load():
		return pick(random, calmWork)
	case random.IntN(10) == 0 && !l.noTwins.Load():
		return twins
	}
	return pick(random, busyWork)
}

// pause waits for the open transactions, and holds back more until resume is called.
func (l *load) pause() (resume func()) {
	l.gate.Lock()
	return l.gate.Unlock
}
