package explain

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"binlogmend/internal/evidence/reading"
	"binlogmend/internal/mysql/binlog"
	"binlogmend/internal/mysql/wire"
	"binlogmend/internal/primary"
)

// column is a logged column, with what the primary adds to it.
type column struct {
	binlog.Column
	name     string // @1, @2 and so on unless described
	declared string // its type without arguments, such as varchar; "" unless described
	unsigned bool
	charset  string   // "" for bytes
	labels   []string // of an ENUM or a SET
}

// describer runs SHOW FULL COLUMNS. It is nil if there is no primary.
type describer func(context.Context, binlog.TableName) (wire.Result, error)

func showColumns(primary *primary.Server) describer {
	return func(ctx context.Context, table binlog.TableName) (wire.Result, error) {
		// It can wait behind a lock, and the report is of use without names.
		ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		c, err := primary.Session(ctx)
		if err != nil {
			return wire.Result{}, err
		}
		defer c.Close()
		return c.Query(ctx, "SHOW FULL COLUMNS FROM "+table.Quoted())
	}
}

// description is a table's columns. The binlog names none of them.
type description struct {
	columns    []column
	whyUnnamed string // why they have no names, if so
}

// describe asks the primary, and takes its word only if the table is still laid out as it was logged.
func describe(ctx context.Context, ask describer, table reading.Table) description {
	bare := description{columns: make([]column, len(table.Columns))}
	for i, logged := range table.Columns {
		bare.columns[i] = column{Column: logged, name: "@" + strconv.Itoa(i+1)}
	}
	if ask == nil {
		bare.whyUnnamed = "no primary could be asked"
		return bare
	}
	const noSuchDatabase, noSuchTable, tableDenied, databaseDenied = 1049, 1146, 1142, 1044
	shown, err := ask(ctx, table.Name)
	switch code := wire.Code(err); {
	case code == noSuchDatabase, code == noSuchTable:
		bare.whyUnnamed = "the primary no longer has the table"
	case code == tableDenied, code == databaseDenied:
		bare.whyUnnamed = "the primary's account needs GRANT SELECT"
	case err != nil:
		bare.whyUnnamed = fmt.Sprintf("the primary did not give them (%v)", err)
	default:
		if columns := fit(table.Columns, shown); columns != nil {
			return description{columns: columns}
		}
		bare.whyUnnamed = "the primary shows other columns than were logged"
	}
	return bare
}

// loggedAs lists, for each type in a Table_map, those that a table can declare.
var loggedAs = map[binlog.ColumnType]string{
	binlog.TypeTiny: "tinyint", binlog.TypeShort: "smallint", binlog.TypeInt24: "mediumint",
	binlog.TypeLong: "int", binlog.TypeLongLong: "bigint", binlog.TypeBit: "bit",
	binlog.TypeFloat: "float", binlog.TypeDouble: "double", binlog.TypeDecimal: "decimal", binlog.TypeOldDecimal: "decimal",
	binlog.TypeYear: "year", binlog.TypeDate: "date", binlog.TypeNewDate: "date",
	binlog.TypeTime: "time", binlog.TypeDatetime: "datetime", binlog.TypeTimestamp: "timestamp",
	binlog.TypeTime2: "time", binlog.TypeDatetime2: "datetime", binlog.TypeTimestamp2: "timestamp",
	binlog.TypeChar: "char binary", binlog.TypeVarchar: "varchar varbinary", binlog.TypeOldVarchar: "varchar varbinary",
	binlog.TypeEnum: "enum", binlog.TypeSet: "set", binlog.TypeJSON: "json",
	binlog.TypeBlob:     "tinyblob blob mediumblob longblob tinytext text mediumtext longtext",
	binlog.TypeGeometry: "geometry point linestring polygon multipoint multilinestring multipolygon geometrycollection geomcollection",
}

func fit(logged []binlog.Column, shown wire.Result) (columns []column) {
	if len(shown.Rows) != len(logged) {
		return nil
	}
	for i := range logged {
		c := parseType(shown.Value(i, "Type"))
		if !slices.Contains(strings.Fields(loggedAs[logged[i].Type]), c.declared) {
			return nil
		}
		c.Column, c.name = logged[i], shown.Value(i, "Field")
		c.charset, _, _ = strings.Cut(shown.Value(i, "Collation"), "_")
		if c.charset == "binary" {
			c.charset = ""
		}
		columns = append(columns, c)
	}
	return columns
}

// parseType reads a type as SHOW COLUMNS prints it: int(10) unsigned, or enum with its labels.
func parseType(text string) (c column) {
	end := strings.IndexAny(text+" ", "( ")
	c.declared = text[:end]
	if c.declared == "enum" || c.declared == "set" {
		c.labels = parseLabels(text[end:])
	} else {
		c.unsigned = strings.Contains(text, " unsigned")
	}
	return c
}

var labelEscapes = map[byte]byte{'0': 0, 'n': '\n', 'r': '\r', '\\': '\\'}

// parseLabels reads quoted strings, in which a quote is doubled and a backslash escapes.
func parseLabels(text string) (labels []string) {
	var label []byte
	for i, quoted := 0, false; i < len(text); i++ {
		switch char, more := text[i], i+1 < len(text); {
		case !quoted:
			quoted, label = char == '\'', label[:0]
		case char == '\\' && more:
			i++
			label = append(label, labelEscapes[text[i]])
		case char != '\'':
			label = append(label, char)
		case more && text[i+1] == '\'':
			i++
			label = append(label, char)
		default:
			labels, quoted = append(labels, string(label)), false
		}
	}
	return labels
}

// describes reports whether d was made for these columns. Two maps of one name may differ.
func (d description) describes(table reading.Table) bool {
	return slices.EqualFunc(d.columns, table.Columns, func(c column, logged binlog.Column) bool {
		logged.Nullable = c.Nullable
		return c.Column == logged
	})
}
