package proxy_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"

	"binlogmend/internal/command/demo/fileprimary"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/test/corpus"
	"binlogmend/test/forge"
	"binlogmend/test/testbed"
)

// placedEvents is what a client that is no server gets from an offset of the first file, less the dump's opening.
func placedEvents(t *testing.T, address, password string, from uint32) []binlog.Event {
	t.Helper()
	r := newReplica()
	r.client, r.password, r.read.Offset = true, password, uint64(from)
	return slices.DeleteFunc(eventsFrom(t, r, address), func(e binlog.Event) bool { return e.LogPos() == 0 })
}

func TestEachPieceCarriesTheEndOfItsRowsAndIsAPlaceToResume(t *testing.T) {
	t.Parallel()
	left, right := forge.NewTable(0, "left", forge.Key, forge.LongBlob), forge.NewTable(0, "right", forge.Key, forge.BigInt)
	for _, checksum := range []bool{false, true} {
		source := startPrimary(t, checksum)
		source.split(2)
		for _, size := range []int{10, 9 << 20} { // the second spills
			source.commit([]*forge.Table{left, right}, right.Insert(source.nextKey(), forge.Int64(-1)), left.Insert(source.nextKey(), forge.Blob(make([]byte, 9))),
				right.Insert(source.nextKey(), forge.Int64(-1)), left.Insert(source.nextKey(), forge.Blob(make([]byte, size))))
		}
		p := startProxy(t, source.address, "")
		logged, got := placedEvents(t, source.address, "", 4), placedEvents(t, p.address, "secret", 4)
		file := append([]byte(binlog.Magic), slices.Concat(logged...)...)
		if len(got) < len(logged)+7 {
			t.Fatalf("%d events came as %d: want more splits", len(logged), len(got))
		}
		for i, e := range got {
			if i > 0 && e.LogPos() <= got[i-1].LogPos() || checksum && !e.ChecksumOK() {
				t.Fatalf("event %d has log_pos %d after %d, or a wrong checksum", i, e.LogPos(), got[i-1].LogPos())
			}
			var rows binlog.Rows
			endsEvent := slices.ContainsFunc(logged, func(l binlog.Event) bool { return l.LogPos() == e.LogPos() })
			if !endsEvent && (rows.Parse(e, checksum) != nil || !bytes.HasSuffix(file[:e.LogPos()], rows.Data)) {
				t.Fatalf("the rows of event %d do not end at %d in the primary's file", i, e.LogPos())
			}
			if endsEvent && i%4 != 0 {
				continue // other tests resume at the primary's own positions
			}
			rest := placedEvents(t, p.address, "secret", e.LogPos())
			if !slices.EqualFunc(rest, got[i+1:], func(a, b binlog.Event) bool { return bytes.Equal(a, b) }) {
				t.Fatalf("from %d come %d events, want the %d that followed it", e.LogPos(), len(rest), len(got)-i-1)
			}
		}
	}
}

func TestOnlyAClientMayStartAtAPieceAndNobodyBesideOne(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.split(1)
	p := startProxy(t, source.address, "")
	events := placedEvents(t, p.address, "secret", 4)
	piece := uint64(events[len(events)-3].LogPos()) // before the last piece and the Xid

	server, client := newReplica(), newReplica()
	server.read.Offset = piece
	client.read.Offset, client.client = piece+1, true
	mustContain(t, server.run(p.address, never), 1236)
	mustContain(t, client.run(p.address, never), 1236, "no event starts there")
}

func TestAFileNameMayEndWithAZeroByte(t *testing.T) {
	t.Parallel()
	source := startPrimary(t, false)
	source.split(1)
	r := newReplica()
	r.client, r.read = true, source.End()
	r.read.File += "\x00"
	source.truth = nil
	source.split(1)
	testbed.Must(t, r.run(startProxy(t, source.address, "").address, never))
	r.applied.mustEqual(t, source.truth)
}

// releasedStreams are digests of all that the first release sends a server for each of some captures.
// A replica may get half of a statement from that release and the rest from this one.
var releasedStreams = map[string]string{
	"across-files":           "b0268a23c36db926",
	"all-column-types":       "f55aaf2d30cbfe36",
	"create-select":          "452ce7570226f00a",
	"healthy":                "6d349e4223688f93",
	"ids-past-32-bits":       "cde1f579f76b1bff",
	"large-row":              "b5a20a3a2815b2b8",
	"lock-tables":            "40d9e4a0f903f615",
	"lone-zero":              "f86c12e038c85d41",
	"merged-bulk":            "8a3441f73cedb2d6",
	"merged-event":           "e5687b0004b0ec49",
	"merged-foreign-key":     "9b7f88d9c48ab369",
	"multi-table-statements": "dcc055a98a6ce121",
	"myisam-three-tables":    "487f84986e23581c",
	"same-width":             "248cdb516b982fc6",
	"savepoint-in-trigger":   "a4642aa15cc2bf40",
	"self-join":              "6b36c687349c22be",
	"trigger-branches":       "0c8af69d24c1415d",
	"trigger-two-widths":     "4748231d3aeac3d4",
}

func serveCapture(t *testing.T, name string) (address string) {
	t.Helper()
	capture := corpus.Get(t, name).Files(t)
	source, err := fileprimary.New(capture[0].Name, capture[0].Data)
	testbed.Must(t, err)
	for _, file := range capture[1:] {
		source.Append(file.Name, file.Data)
	}
	address = testbed.FreeAddress()
	background(t, address, source.Serve)
	return address
}

func streamDigest(t *testing.T, address string) string {
	t.Helper()
	return fmt.Sprintf("%.8x", sha256.Sum256(slices.Concat(eventsFrom(t, newReplica(), address)...)))
}

func TestServersGetTheBytesOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	for name, want := range releasedStreams {
		if got := streamDigest(t, startProxy(t, serveCapture(t, name), "").address); got != want {
			t.Errorf("%s: the stream's digest is %s, want %s", name, got, want)
		}
	}
}
