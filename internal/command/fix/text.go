package fix

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream/logfile"
	"binlogmend/internal/terminal"
)

// WriteText writes the result for a person.
func (r *Result) WriteText(w io.Writer) error {
	var t strings.Builder
	fmt.Fprintf(&t, "Wrote %s with %s, and %s.\n", plural(uint64(len(r.Files)), "file"), plural(r.Transactions, "transaction"), terminal.Escape(r.Positions))
	if r.Repaired == 0 {
		t.WriteString("No statement had a bad id.\n")
	} else {
		fmt.Fprintf(&t, "Repaired %s: %d split, %d settled by the schema, %d by a rule.\n", plural(r.Repaired, "statement"), r.Split, r.BySchema, r.ByRule)
	}
	for _, line := range r.Decisions.Lines() {
		t.WriteString(line + "\n")
	}
	if r.Closed > 0 {
		fmt.Fprintf(&t, "Supplied the missing end flag of %s, which mysqlbinlog needs.\n", plural(r.Closed, "statement"))
	}
	for _, at := range r.Skipped {
		fmt.Fprintf(&t, "A rule left out the transaction at %s.\n", terminal.Escape(at))
	}
	for _, line := range r.StrayRules {
		fmt.Fprintf(&t, "Note: the rule on line %d points at no event that it could apply to.\n", line)
	}
	for _, note := range r.Notes {
		if !note.Hole {
			fmt.Fprintf(&t, "Note: %s.\n", note)
		}
	}
	r.writeReplay(&t)
	if next, err := binlog.ParsePosition(r.Next); err == nil && next.File == logfile.UnknownFile {
		fmt.Fprintf(&t, "The primary's log goes on at offset %d, in a file that these relay logs do not name.\n", next.Offset)
	} else if err == nil {
		fmt.Fprintf(&t, "The primary's log then goes on at %s. That is the position for CHANGE MASTER.\n", terminal.Escape(r.Next))
	}
	_, err := io.WriteString(w, t.String())
	return err
}

func (r *Result) writeReplay(t *strings.Builder) {
	t.WriteString("\n")
	for _, warning := range r.Warnings {
		fmt.Fprintf(t, "WARNING: %s.\n", terminal.Escape(warning))
	}
	switch {
	case len(r.Replay) == 0 && len(r.Warnings) == 0:
		t.WriteString("There is nothing to replay.\n")
		return
	case len(r.Replay) == 0:
		t.WriteString("Do NOT replay these files as they are.\n")
		return
	}
	r.writeNeeds(t)
	switch {
	case slices.ContainsFunc(r.Notes, func(n logfile.Note) bool { return n.Kind == logfile.Incident }):
		t.WriteString("Do NOT replay all of these files: no replay gives the changes that the primary did not log, and it fails at the Incident.\n" +
			"To go on regardless, run fix again with --from the next transaction. This replays only what comes before the first hole:\n")
	case len(r.Warnings) > 0:
		t.WriteString("Do NOT replay all of these files: transactions may be missing in the middle. Find them, and run fix again.\n" +
			"This replays only what comes before the first hole:\n")
	default:
		t.WriteString("Replay them in one session:\n")
	}
	t.WriteString("  mysqlbinlog")
	if r.SkipGTIDs {
		t.WriteString(" " + SkipGTIDs)
	}
	if r.StopPosition != 0 {
		fmt.Fprintf(t, " --stop-position=%d", r.StopPosition)
	}
	for _, path := range r.Replay {
		if strings.HasPrefix(path, "-") {
			path = "./" + path
		}
		t.WriteString(" " + terminal.ShellWord(path))
	}
	t.WriteString(" | mysql")
	if r.largestPacket() > clientPacket {
		t.WriteString(" " + LargePackets)
	}
	t.WriteString("\n")
}

// The default max_allowed_packet of a 5.1 server, and of the mysql client.
const serverPacket, clientPacket = 1 << 20, 16 << 20

// LargePackets is the option with which the mysql client sends a statement of any size.
const LargePackets = "--max-allowed-packet=1G"

// largestPacket allows for base64, its line ends, and some text around it.
func (r *Result) largestPacket() uint64 { return r.LargestTransaction*3/2 + 1<<10 }

// writeNeeds says what the replay line needs of its programs and its target.
func (r *Result) writeNeeds(t *strings.Builder) {
	if r.SkipGTIDs {
		t.WriteString("For a MySQL target, take the mysqlbinlog of MySQL 5.1 to 5.7; for a MariaDB target, MariaDB's. From 5.6 on it needs\n" +
			"--skip-gtids for a 5.1 or 5.5 target. The others only warn of that option as it is spelled below.\n")
	}
	if size := r.largestPacket(); size > serverPacket {
		fmt.Fprintf(t, "The target's max_allowed_packet may have to be %s: mysqlbinlog makes one packet of each statement.\n", humanize.IBytes(min(size, 1<<30)))
	}
}

func plural(n uint64, thing string) string { return english.Plural(int(n), thing, "") }
