package decisions

import (
	"context"
	"database/sql"

	"binlogmend/internal/evidence/reading"
)

// dropped names the count of decisions that were ever dropped.
const dropped = "dropped"

// Counts gives the number of stored decisions of every kind, at the cost of one small read. It is nil with no folder.
func (s *Store) Counts(ctx context.Context) (map[string]uint64, error) {
	if s.file.path == "" {
		return nil, nil
	}
	var stored map[string]uint64
	err := s.file.read(ctx, func(tx *sql.Tx) (err error) {
		stored, err = readCounts(ctx, tx)
		return err
	})
	counts := map[string]uint64{}
	for _, kind := range reading.Kinds {
		counts[string(kind)] = stored[string(kind)]
	}
	return counts, err
}

func readCounts(ctx context.Context, tx *sql.Tx) (map[string]uint64, error) {
	rows, err := tx.QueryContext(ctx, "SELECT name, n FROM counts")
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }() // they were only read
	counts := map[string]uint64{}
	for rows.Next() {
		var name string
		var n uint64
		if err := rows.Scan(&name, &n); err != nil {
			return nil, err
		}
		counts[name] = n
	}
	return counts, rows.Err()
}

func addToCount(ctx context.Context, tx *sql.Tx, name string, n int64) error {
	_, err := tx.ExecContext(ctx, "UPDATE counts SET n = n + ? WHERE name = ?", n, name)
	return err
}
