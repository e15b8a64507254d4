package ask

import (
	"context"
	"slices"
	"strings"
	"time"

	"binlogmend/internal/evidence/witness/stored"
	"binlogmend/internal/mysql/binlog"
)

const (
	lookups   = 1000      // values in one query that has an index
	maxFilter = 512 << 10 // bytes of them in one that has none: half of the least max_allowed_packet in use
	maxPasses = 4         // over a table; past that, one pass that sends every row is cheaper
	passTime  = time.Hour
)

// wanted is one record of a question.
type wanted struct {
	condition   string // a literal, or a comparison of several columns
	fingerprint stored.Fingerprint
	n           int32
}

// Count answers a question. The server only narrows down the rows, by an index if it has one, and they are compared here.
func (s *Server) Count(ctx context.Context, q stored.Question) error {
	filter, indexed := filterColumns(q)
	all := make([]wanted, q.Size)
	size := 0
	for n := range all {
		record := q.Record(n)
		all[n] = wanted{condition(q, filter, record), record.Fingerprint(), int32(n)}
		size += len(all[n].condition)
	}
	holdsWriters := s.spare && !q.Table.Transactional()
	if len(filter) == 0 || !indexed && !holdsWriters && size > maxPasses*maxFilter {
		return s.countAmong(ctx, q, "", all)
	}
	slices.SortFunc(all, func(a, b wanted) int { return strings.Compare(a.condition, b.condition) })
	for len(all) > 0 {
		conditions, taken := nextChunk(all, indexed)
		if err := s.countAmong(ctx, q, where(q, filter, conditions), all[:taken]); err != nil {
			return err
		}
		all = all[taken:]
	}
	return nil
}

func nextChunk(all []wanted, indexed bool) (conditions []string, taken int) {
	size := 0
	for ; taken < len(all); taken++ {
		next := all[taken].condition
		if taken > 0 && next == all[taken-1].condition {
			continue
		}
		if size > maxFilter || indexed && len(conditions) == lookups {
			break
		}
		conditions, size = append(conditions, next), size+len(next)+len(" OR ")
	}
	return conditions, taken
}

// filterColumns picks, among the question's, the start of the best index or else the column with the most values.
func filterColumns(q stored.Question) (filter []int, indexed bool) {
	best := 0
	for _, index := range q.Table.Indexes {
		var usable []int
		for _, column := range index.Columns {
			if !slices.Contains(q.Columns, column) || !q.Table.Columns[column].Searchable() {
				break
			}
			usable = append(usable, slices.Index(q.Columns, column))
		}
		score := len(usable)
		if index.Unique && score > 0 && score == len(index.Columns) {
			score = 1000 - score
		}
		if score > best {
			filter, best = usable, score
		}
	}
	if best > 0 {
		return filter, true
	}
	return mostVaried(q), false
}

func mostVaried(q stored.Question) (filter []int) {
	const sample = 100
	best := 0
	for at, column := range q.Columns {
		values := map[string]bool{}
		for n := 0; n < q.Size && q.Table.Columns[column].Searchable(); n += q.Size/sample + 1 {
			form, _ := q.Record(n).Form(at)
			values[string(form)] = true
		}
		if len(values) > best {
			filter, best = []int{at}, len(values)
		}
	}
	return filter
}

const null = "NULL"

func condition(q stored.Question, filter []int, record *stored.Record) string {
	var terms []string
	for _, at := range filter {
		column, literal := &q.Table.Columns[q.Columns[at]], null
		if form, isNull := record.Form(at); !isNull {
			literal = column.Literal(form)
		}
		if len(filter) == 1 {
			return literal
		}
		terms = append(terms, binlog.QuoteName(column.Name)+"<=>"+literal)
	}
	return strings.Join(terms, " AND ")
}

func where(q stored.Question, filter []int, conditions []string) string {
	if len(filter) > 1 {
		return " WHERE " + strings.Join(conditions, " OR ")
	}
	name := binlog.QuoteName(q.Table.Columns[q.Columns[filter[0]]].Name)
	var terms []string
	if at := slices.Index(conditions, null); at >= 0 {
		conditions, terms = slices.Delete(conditions, at, at+1), []string{name + " IS NULL"}
	}
	if len(conditions) > 0 {
		terms = append(terms, name+" IN ("+strings.Join(conditions, ",")+")")
	}
	return " WHERE " + strings.Join(terms, " OR ")
}

// countAmong answers for some records from the rows that one query gives. Other rows may come too.
func (s *Server) countAmong(ctx context.Context, q stored.Question, where string, some []wanted) error {
	counts := make(map[stored.Fingerprint]int32, len(some))
	for _, w := range some {
		counts[w.fingerprint] = 0
	}
	var record stored.Record
	var form []byte
	err := s.each(ctx, q.Table, selection(q)+where, func(row [][]byte) error {
		record.Reset()
		for at, text := range row[:min(len(row), len(q.Columns))] {
			if text == nil {
				record.AddNull()
				continue
			}
			column := &q.Table.Columns[q.Columns[at]]
			form = column.AppendSelected(form[:0], text)
			if q.AsKey {
				form = column.AsKey(form)
			}
			record.Add(form)
		}
		fingerprint := record.Fingerprint()
		if _, asked := counts[fingerprint]; asked {
			counts[fingerprint]++
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, w := range some {
		q.Answer(int(w.n), counts[w.fingerprint])
	}
	return nil
}

func selection(q stored.Question) string {
	expressions := make([]string, len(q.Columns))
	for at, column := range q.Columns {
		expressions[at] = q.Table.Columns[column].Expression()
	}
	return "SELECT SQL_NO_CACHE " + strings.Join(expressions, ", ") + " FROM " + q.Table.Name.Quoted()
}
