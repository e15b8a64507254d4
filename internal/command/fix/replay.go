package fix

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/stream/logfile"
)

// hole is a place that a replay must not pass.
type hole struct {
	logfile.Note
	stop uint64 // in the copy of its file, the start of the first unit after it; 0 if there is none
}

func seriesOf(files []logfile.File) (series []string) {
	for _, f := range files {
		if !slices.Contains(series, f.Series()) {
			series = append(series, f.Series())
		}
	}
	return series
}

// oneSeriesToAFolder refuses to guess. A replica's binlogs and relay logs, for one, hold the same transactions.
func oneSeriesToAFolder(files []logfile.File) error {
	folders := map[string][]logfile.File{}
	for _, f := range files {
		folders[f.Folder] = append(folders[f.Folder], f)
	}
	for _, f := range files {
		found := folders[f.Folder]
		delete(folders, f.Folder)
		if f.Folder == "" {
			continue
		}
		if series := seriesOf(found); len(series) > 1 {
			for i := range series {
				series[i] = filepath.Join(f.Folder, filepath.Base(series[i]))
			}
			return fmt.Errorf("the folder %s holds %d series of logs, which may hold the same transactions: name one of %s",
				f.Folder, len(series), strings.Join(series, ", "))
		}
	}
	return nil
}

func (f *fixer) note(note logfile.Note) {
	if note.Hole && f.hole == nil {
		f.hole = &hole{Note: note}
	}
}

// passHole is told of each unit, just before it is written.
func (f *fixer) passHole(unit logfile.Place) {
	if h := f.hole; h != nil && h.stop == 0 && unit.Path == h.Path && unit.Offset >= h.Offset {
		h.stop = f.out.offset
	}
}

// planReplay chooses the files that are safe to replay, and says what keeps the others out.
func (f *fixer) planReplay(summary *logfile.Summary) {
	r, end := &f.result, len(f.inputs)
	r.Warnings = []string{}
	if h := f.hole; h != nil {
		end = slices.IndexFunc(f.inputs, func(input logfile.File) bool { return input.Path == h.Path })
		if h.Headless {
			end = 0
		} else if h.Offset > binlog.FirstOffset {
			end, r.StopPosition = end+1, h.stop
		}
	}
	for _, note := range summary.Notes {
		if note.Hole {
			r.Warnings = append(r.Warnings, note.String())
		}
	}
	if series := seriesOf(f.inputs); len(series) > 1 {
		end, r.StopPosition = 0, 0
		r.Warnings = append(r.Warnings, fmt.Sprintf("these are %d series (%s), which have no known order and may hold the same transactions: "+
			"repair one at a time for its replay line", len(series), strings.Join(series, ", ")))
	}
	for i := 1; i < end; i++ {
		if why := summary.Files[i].Misfit(summary.Files[i-1]); why != "" {
			end, r.StopPosition = i, 0
			r.Warnings = slices.Insert(r.Warnings, 0, fmt.Sprintf("%s is not the next file: %s", summary.Files[i].Path, why))
		}
	}
	if !slices.ContainsFunc(summary.Files[:end], func(e logfile.Extent) bool { return e.Format != nil }) {
		end = 0 // mysqlbinlog refuses a file with no event
	}
	r.Replay = r.Files[:end:end]
	r.SkipGTIDs = slices.ContainsFunc(summary.Files[:end], func(e logfile.Extent) bool { return e.Format != nil && BeforeGTIDs(e.Format.Version) })
	if len(r.Warnings) > 0 {
		r.Next = ""
	}
}

// BeforeGTIDs reports whether a server refuses the SET GTID_NEXT that the mysqlbinlog of MySQL 5.6 and later prints.
func BeforeGTIDs(version string) bool { return binlog.ParseVersion(version) < 50600 }

// SkipGTIDs is the option against that. With "loose", a mysqlbinlog that has no such option only warns.
const SkipGTIDs = "--loose-skip-gtids"
