package doctor

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/sqltext"
	"binlogmend/internal/mysql/wire"
)

// filters reports whether the replica leaves out or renames any table.
func (s status) filters() bool {
	return slices.ContainsFunc(s.all.Columns, func(column string) bool {
		return strings.HasPrefix(column, "Replicate_") && !strings.HasSuffix(column, "_Ids") && s.get(column) != ""
	})
}

// hidesRewrites reports whether the replica may have a replicate-rewrite-db that it does not show.
func (s status) hidesRewrites() bool { return !slices.Contains(s.all.Columns, "Replicate_Rewrite_DB") }

// rewriteRule matches MySQL's (from,to) and MariaDB's from->to.
var rewriteRule = regexp.MustCompile(`(?:^|,)(?:\(([^,]+),([^,]+)\)|([^,]+?)->([^,]+))`)

// rewrites are the replica's replicate-rewrite-db, in the order in which it tries them.
func (s status) rewrites() (from, to []string) {
	for _, m := range rewriteRule.FindAllStringSubmatch(s.get("Replicate_Rewrite_DB"), -1) {
		from, to = append(from, m[1]+m[3]), append(to, m[2]+m[4])
	}
	return from, to
}

// loggedAs is the primary's name for a database of the replica.
func (s status) loggedAs(database string) string {
	from, to := s.rewrites()
	if i := slices.Index(to, database); i >= 0 {
		return from[i]
	}
	return database
}

// targets gives the tables of the replica that may have got the rows of a logged one. It has none for a table that it filters out and never made.
func (ex *examination) targets(ctx context.Context, logged binlog.TableName) ([]binlog.TableName, error) {
	table := ex.replica.stored(logged)
	if from, to := ex.status.rewrites(); slices.Contains(from, table.Database) {
		table.Database = to[slices.Index(from, table.Database)]
	}
	// information_schema cannot tell a table that is absent from one that the account may not see.
	_, err := ex.replica.Query(ctx, "SELECT 1 FROM "+table.Quoted()+" LIMIT 0")
	switch code := wire.Code(err); {
	case err != nil && code == 0:
		return nil, err
	case code != mysql.ER_NO_SUCH_TABLE && code != mysql.ER_BAD_DB_ERROR:
		return []binlog.TableName{table}, nil
	case !ex.status.hidesRewrites():
		return nil, nil
	}
	namesakes, err := ex.replica.Query(ctx, "SELECT TABLE_SCHEMA FROM information_schema.TABLES WHERE TABLE_NAME = "+sqltext.Literal(table.Name)+
		" AND TABLE_SCHEMA NOT IN ('mysql', 'information_schema', 'performance_schema')")
	var tables []binlog.TableName
	for _, row := range namesakes.Rows {
		tables = append(tables, binlog.TableName{Database: row[0], Name: table.Name})
	}
	return tables, err
}
