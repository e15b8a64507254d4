package detour

// Inside a transaction, a replica's SQL thread ignores a Rotate. So after one that a crash left unfinished, it
// goes on with the next file's offsets under the last file's name. It leaves that transaction at the next
// Format_description if it has InnoDB rows to roll back, and otherwise with the first real statement.
// The cursor repeats the Rotate after the former, and after each of the first few steps.

// reminders is more than the events that MariaDB puts before a file's first statement.
const reminders = 6

// aftermath is what a crash of the primary has left to do.
type aftermath struct {
	open bool // the replica may be inside an unfinished transaction
	left int  // steps that a Rotate must still follow
	due  bool // one must come now
}

func (a *aftermath) pass(s *Step) {
	switch {
	case s.Skip, s.Outside: // the replica applies nothing of it
	case s.Unfinished:
		*a = aftermath{open: true}
	case a.left > 0:
		a.left--
		a.due, a.open = true, a.left > 0
	}
}

func (a *aftermath) startFile() {
	if a.open {
		a.left, a.due = reminders, true
	}
}

// remind comes between two steps. It ends a detour, whose own Rotates the SQL thread ignores.
func (c *Cursor) remind() {
	if c.crash.due && c.replica.Server {
		c.crash.due, c.file = false, ""
		c.move()
	}
}
