package primary

import (
	"fmt"

	"binlogmend/internal/mysql/binlog"
)

// checkEnding is called when the next file opens after one that ended with no Rotate or Stop.
//
// That is right after a crash. But MySQL 5.1 also takes any event that it cannot read for the end of
// the file, if the file was still being written when the dump opened it, and silently goes on with
// the next. A new dump finds the file closed, and tells the truth.
func (d *serverDump) checkEnding(end binlog.Position) error {
	if d.format.AfterStart() || d.checking {
		return nil
	}
	again, err := d.server.dump(d.ctx, end, 0, false)
	if err != nil {
		return err
	}
	defer again.Close()
	again.checking = true
	for {
		e, err := again.Next()
		switch {
		case err != nil:
			return fmt.Errorf("the primary went on from %s to the next file; asked again: %w", end, err)
		case again.at.File != end.File:
			return nil
		case e.Type() != binlog.FormatEvent:
			return fmt.Errorf("the primary left out the events after %s", end)
		}
	}
}
