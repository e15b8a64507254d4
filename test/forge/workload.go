package forge

import "strconv"

// Workload appends the transaction numbered n, which inserts rows with key n.
type Workload func(l *Log, n int)

var (
	orders = NewTable(20, "orders", Key, Int, Int)

	soundAudit, soundQueue = NewTable(21, "audit", Key, Int), NewTable(22, "queue", Key)
	audit, queue           = NewTable(0, "audit", Key, Int), NewTable(0, "queue", Key)
	outbox                 = NewTable(0, "outbox", Key, Int)
	notes, sums            = NewTable(0, "notes", Key, Varchar), NewTable(0, "sums", Key, BigInt)
	files                  = NewTable(23, "files", Key, LongBlob)
)

// Schema creates the tables of the workloads, in the database shop.
var Schema = []string{
	"CREATE TABLE orders (id INT PRIMARY KEY, total INT, qty INT) ENGINE=InnoDB",
	"CREATE TABLE audit (id INT PRIMARY KEY, total INT) ENGINE=InnoDB",
	"CREATE TABLE outbox (id INT PRIMARY KEY, total INT) ENGINE=InnoDB",
	"CREATE TABLE queue (id INT PRIMARY KEY) ENGINE=InnoDB",
	"CREATE TABLE notes (id INT PRIMARY KEY, body VARCHAR(40)) ENGINE=InnoDB CHARSET=latin1",
	"CREATE TABLE sums (id INT PRIMARY KEY, cents BIGINT) ENGINE=InnoDB",
	"CREATE TABLE files (id INT PRIMARY KEY, body LONGBLOB) ENGINE=InnoDB",
}

func order(n int) Row { return orders.Insert(Int32(n), Int32(10), Int32(1)) }

// Sound is small events with no bad id.
func Sound(l *Log, n int) {
	l.Transaction([]*Table{orders, soundQueue, soundAudit}, order(n), soundAudit.Insert(Int32(n), nil), soundQueue.Insert(Int32(n)))
}

// Colliding is Sound with two of its tables under id 0, as in the capture trigger-two-widths.
func Colliding(l *Log, n int) {
	l.Transaction([]*Table{orders, queue, audit}, order(n), audit.Insert(Int32(n), nil), queue.Insert(Int32(n)))
}

// Split has rows of two tables in one event, as in the capture merged-event.
func Split(l *Log, n int) {
	l.Transaction([]*Table{orders, sums, notes}, SplitRows(n)...)
}

// SplitTables are the tables that Split maps, for building larger statements of SplitRows.
func SplitTables() []*Table { return []*Table{orders, sums, notes} }

// SplitRows are the rows of one Split transaction.
func SplitRows(n int) []Row {
	return []Row{order(n), notes.Insert(Int32(n), Text("order "+strconv.Itoa(n)+" placed")), sums.Insert(Int32(n), Int64(1000))}
}

// Twins has a row of audit and then one of outbox in one event. The bytes cannot tell them apart.
func Twins(l *Log, n int) {
	l.Transaction([]*Table{orders, outbox, audit}, order(n), audit.Insert(Int32(n), Int32(10)), outbox.Insert(Int32(n), Int32(1)))
}

// LargeRows is sound, with one row of so many bytes in each transaction.
func LargeRows(size int) Workload {
	body := Blob(make([]byte, size))
	return func(l *Log, n int) { l.Transaction([]*Table{files}, files.Insert(Int32(n), body)) }
}
