package detour

// Inside a transaction, a replica's SQL thread ignores a Rotate. So after one that a crash left unfinished, it
// goes on with the next file's offsets under the last file's name. It leaves that transaction at the next
// Format_description if it has InnoDB rows to roll back, and otherwise with the first real statement.
// The cursor repeats the Rotate after the former, and after each of the first few steps.

// rotateRepeats is more than the events that MariaDB puts before a file's first statement.
const rotateRepeats = 6

// crashRecovery tracks the Rotates that a replica is owed after a crash of the primary.
type crashRecovery struct {
	inTransaction bool // the replica may still be inside the unfinished transaction
	repeatsLeft   int  // steps that a Rotate must still follow
	rotateDue     bool // one must come before the next step
}

func (r *crashRecovery) afterStep(s *Step) {
	if s.Skip || s.Outside { // the replica applies nothing of it
		return
	}
	if s.Unfinished {
		*r = crashRecovery{inTransaction: true}
		return
	}
	if r.repeatsLeft > 0 {
		r.repeatsLeft--
		r.rotateDue = true
		r.inTransaction = r.repeatsLeft > 0
	}
}

func (r *crashRecovery) afterFileStart() {
	if r.inTransaction {
		r.repeatsLeft = rotateRepeats
		r.rotateDue = true
	}
}

// repeatRotate comes between two steps. It ends a detour, whose own Rotates the SQL thread ignores.
func (c *Cursor) repeatRotate() {
	if c.crash.rotateDue && c.replica.Server {
		c.crash.rotateDue = false
		c.moveToTrue()
	}
}
