package history

import "fmt"

// Cause is one word, for programs, on why witnesses cannot settle a statement.
type Cause string

// The causes.
const (
	Drift      Cause = "drift"       // no reading leads from the replica's rows to the primary's
	Filter     Cause = "filter"      // the replica does not hold the table
	ForeignKey Cause = "foreign_key" // it changes rows with no event, or makes their order matter
	Statement  Cause = "statement"   // a write was logged as text
	DDL        Cause = "ddl"         // the table was changed in a way that is not followed
	Table      Cause = "table"       // its engine, columns or keys
	Grant      Cause = "grant"       // an account may not read it
	Gap        Cause = "gap"         // the log lacks some changes, or they cannot be read
	Busy       Cause = "busy"        // the primary kept changing the rows
	Bound      Cause = "bound"       // there are too many readings to search
	Stranger   Cause = "replica"     // the server is no replica of this primary
)

// Obstacle is why witnesses cannot settle a statement. It holds no row values.
type Obstacle struct {
	Cause Cause
	Text  string
}

// Because words an Obstacle.
func Because(cause Cause, format string, args ...any) *Obstacle {
	return &Obstacle{cause, fmt.Sprintf(format, args...)}
}

func (o *Obstacle) Error() string { return o.Text }
