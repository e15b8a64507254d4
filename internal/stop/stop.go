// Package stop says why a replica is sent nothing: for good, which is an Error,
// or for the time being, which is a Wait.
package stop

import (
	"errors"
	"fmt"
	"strings"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/terminal"
)

// Error is a stop: what a replica would meet again if it reconnected.
type Error struct {
	Reason      Reason
	At          binlog.Position    // the event
	Transaction binlog.Position    // where that starts, if the reason is Judged
	Tables      []binlog.TableName // those in doubt, sorted; none if they are unknown
	Detail      string
}

// At makes a stop whose detail gives the cause and the fix.
func At(at binlog.Position, reason Reason, detail string) *Error {
	return &Error{Reason: reason, At: at, Detail: detail}
}

// As finds the stop in an error. Any other error is passing.
func As(err error) (*Error, bool) { return errors.AsType[*Error](err) }

// Is reports whether an error is a stop.
func Is(err error) bool {
	_, is := As(err)
	return is
}

// Error puts position, tables and cure first, because a 5.1 replica shows only 128 characters.
// Others show a few hundred, so the detail, which can be long, comes last.
func (e *Error) Error() string {
	text := "stop at " + e.At.String()
	switch {
	case e.Reason == Primary, e.Reason == GTID:
		return e.Detail
	case e.Reason == LostPosition:
		return text + ": restart from the executed position: " + e.Detail +
			"; CHANGE MASTER TO the Relay_Master_Log_File and Exec_Master_Log_Pos of SHOW SLAVE STATUS"
	case !e.Reason.Judged():
		return text + ": " + e.Detail
	}
	if len(e.Tables) > 0 {
		names := make([]string, len(e.Tables))
		for i, table := range e.Tables {
			names[i] = terminal.Escape(table.String())
		}
		text += " (" + strings.Join(names, ", ") + ")"
	}
	text += fmt.Sprintf(": %s; its transaction starts at %s", reasons[e.Reason].text, e.Transaction)
	if e.Detail != "" {
		text += "; " + e.Detail
	}
	return text
}

// Next is the operator's next step.
func (e *Error) Next() string {
	return strings.Replace(reasons[e.Reason].next, "POSITION", terminal.ShellWord(e.At.String()), 1)
}

// Message is the text of the error 1236 that a replica gets.
func (e *Error) Message() string { return "[" + e.Reason.Code() + "] " + e.Signed() }

// Signed is Message without the code. The primary's own words are not signed.
func (e *Error) Signed() string {
	if e.Reason == Primary {
		return e.Detail
	}
	return "binlogmend: " + e.Error()
}
