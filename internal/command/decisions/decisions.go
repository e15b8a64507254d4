// Package decisions is the command that lists, copies and drops the decisions under data_dir.
package decisions

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"

	"binlogmend/internal/evidence/decisions"
	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/terminal"
)

// Around narrows a filter to the decided statement that has an event at a position.
func Around(ctx context.Context, store *decisions.Store, filter decisions.Filter, at binlog.Position) (decisions.Filter, error) {
	filter.From, filter.Until = binlog.Position{File: at.File}, binlog.Position{File: at.File, Offset: at.Offset + 1}
	start := at
	for d, err := range store.List(ctx, filter) {
		if err != nil {
			return filter, err
		}
		for distance := range d.Choices.Events() {
			if at.Offset <= d.At.Offset+distance {
				start = d.At
			}
		}
	}
	filter.From, filter.Until.Offset = start, start.Offset+1
	return filter, nil
}

// ExportFile writes an export for its owner alone, and leaves an older one in place unless the new one is whole.
func ExportFile(ctx context.Context, store *decisions.Store, filter decisions.Filter, path string) (n int, err error) {
	if err := checkReplaceable(path); err != nil {
		return 0, err
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".part-")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.Remove(file.Name()) }() // it has another name after a success
	n, err = store.Export(ctx, file, filter)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return 0, err
	}
	return n, os.Rename(file.Name(), path)
}

// checkReplaceable keeps a slip of the hand from putting an export in the place of the store or the config.
func checkReplaceable(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if info.Mode().IsRegular() && (info.Size() == 0 || decisions.IsExport(path)) {
		return nil
	}
	return fmt.Errorf("%s exists and is no export of decisions: name another file, or - for standard output", path)
}

// Import adds the decisions of an export, and says how many.
func Import(ctx context.Context, w io.Writer, store *decisions.Store, export io.Reader) error {
	total, added, err := store.Import(ctx, export)
	if err != nil {
		return fmt.Errorf("nothing was imported: %w", err)
	}
	_, err = fmt.Fprintf(w, "Imported %s; %s of them new. A running proxy uses them at once: run START SLAVE on a replica that has stopped.\n",
		Count(int64(total)), humanize.Comma(int64(added)))
	return err
}

// Drop removes decisions, and says what follows from that.
func Drop(ctx context.Context, w io.Writer, store *decisions.Store, filter decisions.Filter) error {
	counts, err := store.Drop(ctx, filter)
	if err != nil {
		return err
	}
	text := "Dropped " + summary(counts) + " from " + terminal.Escape(store.Path()) + ".\n"
	if counts[reading.ByWitness]+counts[reading.Equivalent] > 0 {
		text += "A replica that has not passed those statements will stop there until they are settled again.\n" +
			"Rows that a replica has applied stay as they are. Drop the same on every other proxy.\n"
	}
	_, err = io.WriteString(w, text)
	return err
}

// Count is "1 decision" or "2,000 decisions".
func Count(n int64) string {
	if n == 1 {
		return "1 decision"
	}
	return humanize.Comma(n) + " decisions"
}

func summary(counts map[reading.Kind]int64) string {
	var total int64
	var kinds []string
	for _, kind := range reading.Kinds {
		total += counts[kind]
		if counts[kind] > 0 {
			kinds = append(kinds, humanize.Comma(counts[kind])+" "+string(kind))
		}
	}
	if total == 0 {
		return "no decisions"
	}
	return Count(total) + " (" + strings.Join(kinds, ", ") + ")"
}
