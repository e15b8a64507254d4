package rewrite_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"binlogmend/rewrite"
)

// captured reads a transaction from one of the captures of a primary with the bug.
func captured(name string, start, end uint64) *rewrite.Transaction {
	data, err := os.ReadFile("../testdata/corpus/" + name + "/mysql-bin.000001")
	if err != nil {
		log.Fatal(err)
	}
	return &rewrite.Transaction{Start: rewrite.Position{File: "mysql-bin.000001", Offset: start}, Events: data[start:end]}
}

func ExampleRewriter_Repair() {
	tx := captured("merged-event", 1069, 1406)

	var r rewrite.Rewriter
	var repaired bytes.Buffer
	verdict, err := r.Repair(context.Background(), tx, &repaired)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("changed:", verdict.Changed, "split:", verdict.Split, "refusals:", len(verdict.Refusals))
	fmt.Println(len(tx.Events), "bytes became", repaired.Len())
	// Output:
	// changed: true split: true refusals: 0
	// 337 bytes became 366
}

// A transaction that is too large for memory is read from a file.
func ExampleTransaction() {
	f, err := os.Open("../testdata/corpus/merged-event/mysql-bin.000001")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	const start, end = 1069, 1406
	tx := &rewrite.Transaction{
		Start:   rewrite.Position{File: "mysql-bin.000001", Offset: start},
		Spilled: io.NewSectionReader(f, start, end-start),
	}
	verdict, err := new(rewrite.Rewriter).Repair(context.Background(), tx, io.Discard)
	fmt.Println(verdict.Split, err)
	// Output: true <nil>
}

func ExampleFinding() {
	r := rewrite.Rewriter{Observe: func(f *rewrite.Finding) {
		fmt.Println("the statement at", f.At, "was repaired by its", f.Basis)
		for _, bad := range f.Bad {
			fmt.Println(bad.Table, "had id", bad.ID, "shared:", bad.Shared)
		}
	}}
	if _, err := r.Repair(context.Background(), captured("merged-event", 1069, 1406), io.Discard); err != nil {
		log.Fatal(err)
	}
	// Output:
	// the statement at mysql-bin.000001:1137 was repaired by its bytes
	// shop.sums had id 0 shared: true
	// shop.notes had id 0 shared: true
}

// A refusal is part of the verdict, not an error of Repair.
func ExampleRefusal() {
	verdict, err := new(rewrite.Rewriter).Repair(context.Background(), captured("twins-no-evidence", 927, 1151), io.Discard)
	if err != nil {
		log.Fatal(err)
	}
	for _, refusal := range verdict.Refusals {
		fmt.Println(refusal.Reason, refusal.Tables)
		fmt.Println(refusal)
	}
	// Output:
	// twins [shop.audit shop.outbox]
	// stop at mysql-bin.000001:1086 (shop.audit, shop.outbox): the rows fit more than one of these tables; its transaction starts at mysql-bin.000001:927
}

func ExampleNewRules() {
	r := rewrite.Rewriter{Rules: rewrite.NewRules(rewrite.Rule{
		At:   rewrite.Position{File: "mysql-bin.000001", Offset: 1086},
		Rows: []rewrite.Table{{Database: "shop", Name: "outbox"}},
	})}
	r.Observe = func(f *rewrite.Finding) { fmt.Println("used:", f.Rules) }
	verdict, err := r.Repair(context.Background(), captured("twins-no-evidence", 927, 1151), io.Discard)
	fmt.Println(verdict.Refusals, err)
	// Output:
	// used: [at mysql-bin.000001:1086 rows [shop.outbox]]
	// [] <nil>
}

func ExampleRule() {
	orders, history := rewrite.Table{Database: "shop", Name: "orders"}, rewrite.Table{Database: "shop", Name: "history"}
	at := rewrite.Position{File: "mysql-bin.000042", Offset: 1086}

	fmt.Println(&rewrite.Rule{At: at, Rows: []rewrite.Table{history, orders}})
	fmt.Println(&rewrite.Rule{At: at, Skip: true})
	fmt.Println(&rewrite.Rule{Between: []rewrite.Table{orders, history}, Rows: []rewrite.Table{orders, history}})
	// Output:
	// at mysql-bin.000042:1086 rows [shop.history, shop.orders]
	// at mysql-bin.000042:1086 skip
	// between [shop.history, shop.orders] rows [shop.orders, shop.history]
}

func ExampleRules_Touch() {
	rules := rewrite.NewRules(rewrite.Rule{At: rewrite.Position{File: "mysql-bin.000042", Offset: 1086}, Skip: true})

	fmt.Println(rules.Touch(rewrite.Position{File: "mysql-bin.000042", Offset: 900}, 1200))
	fmt.Println(rules.Touch(rewrite.Position{File: "mysql-bin.000042", Offset: 1200}, 1500))
	// Output:
	// true
	// false
}

// unwritten is evidence that a table got no row.
type unwritten rewrite.Table

func (u unwritten) Narrow(_ context.Context, s *rewrite.Statement) error {
	for i, event := range s.Events {
		left := event.Readings.Keep(func(row rewrite.Row) bool { return s.Tables[row.Table].Name != rewrite.Table(u) })
		if len(left) > 0 {
			s.Events[i].Readings = left
		}
	}
	return nil
}

func ExampleEvidence() {
	r := rewrite.Rewriter{
		Evidence: unwritten{Database: "shop", Name: "audit"},
		Observe:  func(f *rewrite.Finding) { fmt.Println("settled by the", f.Basis) },
	}
	verdict, err := r.Repair(context.Background(), captured("twins-no-evidence", 927, 1151), io.Discard)
	fmt.Println(verdict.Refusals, err)
	// Output:
	// settled by the schema
	// [] <nil>
}

func ExampleScreen() {
	needsRepair := func(tx *rewrite.Transaction) bool {
		var screen rewrite.Screen
		for rest := rewrite.Event(tx.Events); len(rest) > 0; rest = rest[rest.Size():] {
			if e := rest[:rest.Size()]; !screen.Pass(e, e.Role(tx.Checksum)) {
				return true
			}
		}
		return false
	}
	fmt.Println(needsRepair(captured("healthy", 1122, 1469)))
	fmt.Println(needsRepair(captured("merged-event", 1069, 1406)))
	// Output:
	// false
	// true
}
