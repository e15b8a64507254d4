package heal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
)

func shop(name string) binlog.TableName { return binlog.TableName{Database: "shop", Name: name} }

func offset(n int) binlog.Position {
	return binlog.Position{File: "mysql-bin.000001", Offset: uint64(n)}
}

// triesOf calls see each second, and gives the seconds at which a heal began. The binlog grows by 10 each second.
func triesOf(t *testing.T, seconds int, outcome error, see func(a *agenda, second int)) (tries []int) {
	synctest.Test(t, func(t *testing.T) {
		a, began := newAgenda(), time.Now()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go a.serve(ctx, func(context.Context, binlog.TableName) (cure, error) {
			second := int(time.Since(began).Seconds())
			tries = append(tries, second)
			return cure{time.Now(), offset(10*second + 3), offset(10*second + 5)}, outcome
		}, func(binlog.TableName, error, time.Duration) {})
		for second := range seconds {
			synctest.Wait()
			see(a, second)
			synctest.Wait()
			time.Sleep(time.Second)
		}
		synctest.Wait()
	})
	return tries
}

func TestPace(t *testing.T) {
	zero := func(a *agenda, second int) { a.sawZero(shop("t"), offset(10*second)) }
	alter := func(a *agenda, second int) { a.sawAlter(shop("t"), offset(10*second)) }
	once := func(a *agenda, second int) {
		if second == 0 {
			alter(a, second)
		}
	}
	for name, test := range map[string]struct{ got, want []int }{
		"each ALTER is healed at once": {triesOf(t, 6, nil, alter), []int{0, 1, 2, 3, 4, 5}},
		"what was logged before a flush asks for no other": {
			triesOf(t, 9, nil, func(a *agenda, _ int) { zero(a, 0) }), []int{0},
		},
		"but an ALTER that may have followed it does": {
			triesOf(t, 2, nil, func(a *agenda, second int) { a.sawAlter(shop("t"), offset(4*second)) }), []int{0, 1},
		},
		"a flush that does not help is repeated ever more slowly": {triesOf(t, 40, nil, zero), []int{0, 1, 3, 7, 15, 31}},
		"somebody's FLUSH is a new cause": {
			triesOf(t, 5, nil, func(a *agenda, second int) { a.sawFlush(); zero(a, second) }), []int{0, 1, 2, 3, 4},
		},
		"a table in use is tried again, with a wait that doubles up to ten minutes": {
			triesOf(t, 2300, errInUse, once), []int{0, 1, 3, 7, 15, 31, 63, 127, 255, 511, 1023, 1623, 2223},
		},
		"a table that is gone is not": {triesOf(t, 100, errGone, once), []int{0}},
		"any other failure holds back all tables": {
			triesOf(t, 100, errors.New("the primary is away"), func(a *agenda, second int) { a.sawAlter(shop(fmt.Sprint(second)), offset(10*second)) }),
			[]int{0, 10, 30, 70},
		},
	} {
		if !slices.Equal(test.got, test.want) {
			t.Errorf("%s: tries at %v, want %v", name, test.got, test.want)
		}
	}
}

func TestQuietTablesAreForgotten(t *testing.T) {
	var known []int
	triesOf(t, 3000, nil, func(a *agenda, second int) {
		if second%2999 == 0 {
			a.sawZero(shop(fmt.Sprint(second)), offset(10*second))
			synctest.Wait()
			a.mu.Lock()
			known = append(known, len(a.tables))
			a.mu.Unlock()
		}
	})
	if !slices.Equal(known, []int{1, 1}) {
		t.Errorf("tables known: %v", known)
	}
}

var alters = map[string]string{
	"ALTER TABLE t COMMENT 'x'":                       "shop.t",
	"/* why */ alter ignore table `a``b`.`c d` add x": "a`b.c d",
	"/*!40000 ALTER TABLE `t` DISABLE KEYS */":        "shop.t",
	"CREATE UNIQUE INDEX `on` USING BTREE ON d.t (a)": "d.t",
	"DROP INDEX i ON t":                               "shop.t",
	"ALTER DATABASE shop CHARACTER SET utf8":          "",
	"CREATE TRIGGER x AFTER INSERT ON t FOR EACH ROW": "",
	"INSERT INTO t VALUES ('ALTER TABLE t')":          "",
	"ALTER TABLE":                                     "",
}

func TestAlteredTable(t *testing.T) {
	for text, want := range alters {
		table, found := alteredTable(sqltext.Leading(text, sqltext.Mode{}, 24), "shop")
		if found != (want != "") || found && table.String() != want {
			t.Errorf("%s: %s, %t", text, table, found)
		}
	}
}

func FuzzAlteredTable(f *testing.F) {
	for text := range alters {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if table, found := alteredTable(sqltext.Leading(text, sqltext.Mode{}, 24), ""); found && table.Database == "" {
			t.Errorf("%q gives a table in no database", text)
		}
	})
}
