package proxy

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
)

// endOfLog is where a dump that is to get only new events must start. While the primary is away, that is the archive's end.
func (p *Proxy) endOfLog(ctx context.Context) (binlog.Position, error) {
	end, err := p.setup.Primary.End(ctx)
	if archived := p.setup.ArchivedEnd(); err != nil && archived.File != "" {
		return archived, nil
	}
	return end, err
}

// masterStatus answers SHOW MASTER STATUS.
func (s *session) masterStatus(ctx context.Context) reply {
	end, err := s.proxy.endOfLog(ctx)
	if err != nil {
		return primaryFailed(err)
	}
	table := wire.TextTable([]string{"File", "Position", "Binlog_Do_DB", "Binlog_Ignore_DB"})
	table.Columns[1].Type = wire.Unsigned
	row := []string{end.File, strconv.FormatUint(end.Offset, 10), s.facts.DoDB, s.facts.IgnoreDB}
	if _, hasGTIDs := s.facts.Variables["gtid_mode"]; hasGTIDs {
		table.Columns = append(table.Columns, wire.Column{Name: "Executed_Gtid_Set"})
		row = append(row, s.facts.GTIDSet)
	}
	if end.File != "" {
		table.Rows = [][]string{row}
	}
	return reply{table: table, validity: always}
}

// binaryLogs answers SHOW BINARY LOGS with all that a dump can ask for: what only the archive still has, then the primary's files.
func (s *session) binaryLogs(ctx context.Context) reply {
	archived := s.proxy.setup.ArchivedFiles()
	files, err := s.proxy.setup.Primary.Files(ctx)
	if wire.Code(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		files, err = s.proxy.filesWithoutSuper(ctx, archived)
	}
	if err != nil && len(archived) == 0 {
		return primaryFailed(err)
	}
	purged := slices.DeleteFunc(slices.Clone(archived), func(f primary.File) bool {
		return len(files) > 0 && binlog.Position{File: f.Name}.Compare(binlog.Position{File: files[0].Name}) >= 0
	})
	table := wire.Table{Columns: []wire.Column{{Name: "Log_name"}, {Name: "File_size", Type: wire.Unsigned}}}
	for _, file := range slices.Concat(purged, files) {
		table.Rows = append(table.Rows, []string{file.Name, strconv.FormatUint(file.Size, 10)})
	}
	return reply{table: table, validity: always}
}

// filesWithoutSuper serves where the primary's own list needs SUPER, as before 5.1.64. A dump with no name shows
// the first file, and the status the last. A size that is not known is 0, as a server gives it for a file that it cannot open.
func (p *Proxy) filesWithoutSuper(ctx context.Context, archived []primary.File) ([]primary.File, error) {
	end, err := p.setup.Primary.End(ctx)
	if err != nil {
		return nil, err
	}
	dump, err := p.setup.Primary.Dump(ctx, binlog.Position{Offset: binlog.FirstOffset}, 0)
	if err != nil {
		return nil, err
	}
	defer dump.Close()
	if _, err := dump.Next(); err != nil {
		return nil, err
	}
	sizes := map[string]uint64{}
	for _, file := range archived {
		sizes[file.Name] = file.Size
	}
	files := []primary.File{{Name: end.File, Size: end.Offset}}
	for name := end.File; name != dump.At().File; {
		var numbered bool
		name, numbered = binlog.StepFile(name, -1)
		if !numbered {
			return nil, errors.New("its files have several names, and SHOW BINARY LOGS needs SUPER there")
		}
		files = append(files, primary.File{Name: name, Size: sizes[name]})
	}
	slices.Reverse(files)
	return files, nil
}

// primaryFailed gives the primary's own error. Any other may name its address, which is for the log alone.
func primaryFailed(err error) reply {
	if refusal, is := errors.AsType[*mysql.MyError](err); is {
		return reply{refusal: mysql.NewError(refusal.Code, "binlogmend's primary says: "+refusal.Message)}
	}
	return reply{refusal: errPrimaryAway}
}

var errPrimaryAway = mysql.NewError(mysql.ER_UNKNOWN_ERROR, "binlogmend cannot reach its primary; its log says why")

// dumpStart is where to read for a client that asks for a position, which may be the end of a piece of a split.
func (s *session) dumpStart(ctx context.Context, at binlog.Position) (binlog.Position, error) {
	if s.server || at.Offset <= binlog.FirstOffset {
		return at, nil
	}
	end := s.facts.Position
	if at.Compare(end) > 0 || s.primaryAway {
		end, _ = s.proxy.endOfLog(ctx) // zero if it is not known
	}
	if at == end {
		return at, nil
	}
	return s.proxy.setup.Source.RowsStart(ctx, at)
}
