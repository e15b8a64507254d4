package e2e

import (
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	"binlogmend/test/corpus"
	"binlogmend/test/testbed"
)

func TestMysqlbinlogReadsThroughTheProxy(t *testing.T) {
	eachReplicaFlavor(t, func(t *testing.T, f testbed.Flavor) {
		c := corpus.Get(t, "merged-event")
		primary := testbed.StartCapture(t, f, c, false) // MySQL's mysqlbinlog refuses MariaDB's version
		proxy := bytesOnlyProxy(t, primary.Addr)
		begins := loggedBegins(t, primary, testbed.Origin.File)
		transactions := caseOutline(c, begins)
		check := func(want [][]string, args ...string) (printedBegins []string) {
			t.Helper()
			got, printedBegins := mysqlbinlogOutline(t, f, proxy.Addr, args...)
			if !slices.Equal(got, slices.Concat(want...)) {
				t.Fatalf("mysqlbinlog %s printed\n%v, want\n%v", args, got, want)
			}
			return printedBegins
		}

		printedBegins := check(transactions)
		for i, begin := range begins {
			start, stop := fmt.Sprint("--start-position=", begin), fmt.Sprint("--stop-position=", begin)
			check(transactions[i:], start)
			check(transactions[:i], "--stop-position="+printedBegins[i])

			// mysqlbinlog adds up the lengths of events, so after a split it reaches a position of the primary's early.
			got, _ := mysqlbinlogOutline(t, f, proxy.Addr, stop)
			want := slices.Concat(transactions[:i]...)
			if len(got) > len(want) || len(got) < len(want)-1 || !slices.Equal(got, want[:len(got)]) {
				t.Errorf("mysqlbinlog %s printed\n%v, want every row of\n%v", stop, got, want)
			}
		}
	})
}

// caseOutline is, for each transaction of a case with one file, its BEGIN, the table of each row, and its COMMIT.
func caseOutline(c corpus.Case, begins []uint64) (transactions [][]string) {
	for i, begin := range begins {
		outline := []string{"BEGIN"}
		for _, event := range c.Rows {
			if event.Start > begin && (i+1 == len(begins) || event.Start < begins[i+1]) {
				outline = append(outline, event.Tables...)
			}
		}
		transactions = append(transactions, append(outline, "COMMIT"))
	}
	return transactions
}

var mysqlbinlogLine = regexp.MustCompile(`(?m)^(?:# at (\d+)|(BEGIN|START TRANSACTION)\b|(COMMIT)\b|### INSERT INTO (\S+))`)

// mysqlbinlogOutline reads an outline from what mysqlbinlog prints, and the "# at" of each BEGIN.
func mysqlbinlogOutline(t *testing.T, f testbed.Flavor, address string, args ...string) (outline, begins []string) {
	t.Helper()
	host, port, err := net.SplitHostPort(address)
	testbed.Must(t, err)
	out := f.Run(t, "mysqlbinlog", append(args, "--read-from-remote-server", "--host="+host, "--port="+port,
		"--user="+testbed.User, "--password="+testbed.Password, "--verbose", "--base64-output=decode-rows", testbed.Origin.File)...)
	if out.Code != 0 {
		t.Fatalf("mysqlbinlog %s exited with %d: %s", args, out.Code, out.Stderr)
	}
	var at string
	for _, match := range mysqlbinlogLine.FindAllStringSubmatch(out.Stdout, -1) {
		switch {
		case match[1] != "":
			at = match[1]
		case match[2] != "":
			outline, begins = append(outline, "BEGIN"), append(begins, at)
		default:
			outline = append(outline, match[3]+strings.ReplaceAll(match[4], "`", ""))
		}
	}
	return outline, begins
}
