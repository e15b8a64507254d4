package stop

import (
	"fmt"
	"testing"

	"binlogmend/internal/mysql/binlog"
)

// Replicas' errors and operators' scripts hold the codes, and dashboards the labels.
func TestCodesAndLabelsNeverChange(t *testing.T) {
	want := map[Reason]string{
		Twins: "BM01 twins", NoReading: "BM02 no_reading", Unreadable: "BM03 unreadable", NoMap: "BM04 no_map",
		RuleMisfit: "BM05 rule_misfit", CorruptEvent: "BM06 corrupt", CorruptLog: "BM07 corrupt", LostPosition: "BM08 position",
		Past4GiB: "BM09 position", EventLimit: "BM10 limit", SpillLimit: "BM11 limit", Checksum: "BM12 checksum", GTID: "BM13 gtid",
		Primary: "BM14 primary", PacketLimit: "BM15 primary", NoSpillDir: "BM16 limit", OtherHistory: "BM17 history",
	}
	for _, reason := range Reasons() {
		if got := reason.Code() + " " + reason.String(); got != want[reason] {
			t.Errorf("got %q, want %q", got, want[reason])
		}
		message := At(binlog.Position{File: "mysql-bin.000001", Offset: 4}, reason, "[BM01] in a name").Message()
		if got, _, found := ParseMessage(fmt.Sprintf("Got fatal error 1236: '%.20s'", message)); !found || got != reason {
			t.Errorf("%q is read as %d", message, got)
		}
	}
}

func FuzzParseMessage(f *testing.F) {
	f.Add("[BM01] binlogmend: stop at")
	f.Add("[BM99] [BM00] ")
	f.Fuzz(func(t *testing.T, shown string) {
		if reason, text, found := ParseMessage(shown); found && (reason.String() == "" || len(text) >= len(shown)) {
			t.Errorf("got %d and %q", reason, text)
		}
	})
}

func TestWaitsNest(t *testing.T) {
	var waits Waits
	ctx := waits.Watch(t.Context())
	outer, inner := Waiting(ctx, ForSchema, "the search for DDL"), Waiting(ctx, ForDump, "no dump is free")
	if wait, _ := waits.Current(); wait.Cause != ForSchema || wait.Detail != "the search for DDL: no dump is free" {
		t.Errorf("got %+v", wait)
	}
	inner()
	outer()
	if wait, waiting := waits.Current(); waiting {
		t.Errorf("it still waits for %+v", wait)
	}
}
