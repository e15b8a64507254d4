package ask

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/evidence/witness/history"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
)

const slaveStatus = "SHOW SLAVE STATUS"

// Status is where a replica stands.
type Status struct {
	Executed  binlog.Position
	Applying  bool   // its SQL thread runs
	PrimaryID string // the server_id of what it last read from; empty if it does not say

	fields wire.Result
}

var fromMySQL8 = strings.NewReplacer("Source", "Master", "Replica_", "Slave_")

// Status gives a *history.Obstacle if the server is no replica, or may not be asked.
func (s *Server) Status(ctx context.Context) (*Status, error) {
	fields, err := s.query(ctx, slaveStatus)
	if wire.Code(err) == mysql.ER_PARSE_ERROR {
		fields, err = s.query(ctx, "SHOW REPLICA STATUS")
	}
	if isDenied(err) {
		return nil, s.denied(slaveStatus)
	} else if err != nil {
		return nil, err
	}
	for i, name := range fields.Columns {
		fields.Columns[i] = fromMySQL8.Replace(name)
	}
	status := &Status{fields: fields, Applying: fields.Value(0, "Slave_SQL_Running") == "Yes"}
	if id := fields.Value(0, "Master_Server_Id"); id != "0" {
		status.PrimaryID = id
	}
	status.Executed, err = binlog.ParsePosition(fields.Value(0, "Relay_Master_Log_File") + ":" + fields.Value(0, "Exec_Master_Log_Pos"))
	switch {
	case len(fields.Rows) == 0:
		return nil, history.Because(history.Stranger, "the server is no replica: its SHOW SLAVE STATUS is empty")
	case len(fields.Rows) > 1:
		return nil, history.Because(history.Stranger, "the replica has several primaries, so its tables are not this one's alone")
	case err != nil:
		return nil, history.Because(history.Stranger, "the replica has no executed position in a binlog file: let it replicate from the proxy first")
	}
	status.Executed.Offset = max(status.Executed.Offset, binlog.FirstOffset)
	return status, nil
}

// Filters lists the fields of the status that show a filter.
func (s *Status) Filters() (fields []string) {
	for _, field := range s.fields.Columns {
		if strings.HasPrefix(field, "Replicate_") && !strings.HasSuffix(field, "_Ids") && s.fields.Value(0, field) != "" {
			fields = append(fields, field)
		}
	}
	return fields
}

// Filter names the option by which the replica leaves out a table's rows or sends them elsewhere, or gives "".
func (s *Status) Filter(table binlog.TableName) string {
	list := func(option string) []string {
		return strings.FieldsFunc(s.fields.Value(0, "Replicate_"+option), func(r rune) bool { return r == ',' })
	}
	matches := func(option string) bool {
		return slices.ContainsFunc(list(option), func(pattern string) bool { return like(table.String(), pattern) })
	}
	rewrites := "," + s.fields.Value(0, "Replicate_Rewrite_DB")
	switch {
	case strings.Contains(rewrites, ",("+table.Database+","), strings.Contains(rewrites, ","+table.Database+"->"):
		return "replicate-rewrite-db"
	case len(list("Do_DB")) > 0 && !slices.Contains(list("Do_DB"), table.Database):
		return "replicate-do-db"
	case len(list("Do_DB")) == 0 && slices.Contains(list("Ignore_DB"), table.Database):
		return "replicate-ignore-db"
	case slices.Contains(list("Do_Table"), table.String()):
		return ""
	case slices.Contains(list("Ignore_Table"), table.String()):
		return "replicate-ignore-table"
	case matches("Wild_Do_Table"):
		return ""
	case matches("Wild_Ignore_Table"):
		return "replicate-wild-ignore-table"
	case len(list("Do_Table")) > 0:
		return "replicate-do-table"
	case len(list("Wild_Do_Table")) > 0:
		return "replicate-wild-do-table"
	}
	return ""
}

var likeParts = regexp.MustCompile(`(?s)\\?.`)

func like(text, pattern string) bool {
	expression := likeParts.ReplaceAllStringFunc(strings.ToValidUTF8(pattern, "_"), func(part string) string {
		switch part {
		case "%":
			return ".*"
		case "_":
			return "."
		}
		return regexp.QuoteMeta(strings.TrimPrefix(part, `\`))
	})
	return regexp.MustCompile("(?is)^" + expression + "$").MatchString(text)
}
