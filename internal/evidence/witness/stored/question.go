package stored

// Question asks how many of a table's rows have certain values in some columns.
type Question struct {
	Table   *Table
	Columns []int
	AsKey   bool // forms go through Column.AsKey
	// Size is the number of different records that are asked for, and Record gives the nth. It is valid until the next call.
	Size   int
	Record func(n int) *Record
	// Answer is told the count of each.
	Answer func(n int, rows int32)
}
