package proxy

import (
	"context"

	"binlogmend/internal/mysql/binlog"
)

// dumpStart is where to read for a client that asks for a position, which may be the end of a piece of a split.
func (s *session) dumpStart(ctx context.Context, at binlog.Position) (binlog.Position, error) {
	if s.server || at == s.facts.Position {
		return at, nil
	}
	return s.proxy.setup.Source.RowsStart(ctx, at)
}
