package demo

import (
	"bytes"
	"io"
	"log/slog"
	"strings"
	"testing"

	"binlogmend/test/corpus"
)

func TestTheCaptureIsTheCorpusCase(t *testing.T) {
	if !bytes.Equal(capture, corpus.Get(t, "merged-event").Files(t)[0].Data) {
		t.Error("the embedded capture differs from merged-event")
	}
}

func TestRunShowsEachStatementBeforeAndAfter(t *testing.T) {
	var out strings.Builder
	if err := Run(t.Context(), &out, Options{}, slog.New(slog.DiscardHandler)); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"mysql-bin.000001:589   unchanged  ALTER TABLE notes ADD INDEX (body)\n",
		"mysql-bin.000001:1922  unchanged\n", `
mysql-bin.000001:1069  renumbered and split
  from the primary                           | from the proxy
  BEGIN                                      | BEGIN
  map   id 20 is orders                      | map   id 20 is orders
  map   id 0 is sums                         | map   id 1491361143 is sums
  map   id 0 is notes                        | map   id 1968558504 is notes
  rows  id 20: 13 bytes for orders           | rows  id 20: 13 bytes for orders
  rows  id 0: 33 bytes for sums or notes?    | rows  id 1968558504: 20 bytes for notes
                                             | rows  id 1491361143: 13 bytes for sums
  COMMIT                                     | COMMIT
`,
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the demo lacks\n%s\nin\n%s", want, &out)
		}
	}
}

func TestRunNamesTheFixForABadAddress(t *testing.T) {
	for flag, options := range map[string]Options{"--listen": {Listen: "3307"}, "--web": {Web: "9307"}} {
		err := Run(t.Context(), new(strings.Builder), options, slog.New(slog.DiscardHandler))
		if err == nil || !strings.Contains(err.Error(), flag+" a free HOST:PORT") {
			t.Errorf("%s: got %v", flag, err)
		}
	}
}

func TestRunEndsWithoutComplaint(t *testing.T) {
	var complaints bytes.Buffer
	log := slog.New(slog.NewTextHandler(&complaints, &slog.HandlerOptions{Level: slog.LevelError}))
	for range 100 { // the order in which its parts end is the scheduler's
		if err := Run(t.Context(), io.Discard, Options{}, log); err != nil || complaints.Len() > 0 {
			t.Fatalf("it ended with %v: %s", err, &complaints)
		}
	}
}
