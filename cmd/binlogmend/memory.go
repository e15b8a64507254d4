package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// ownMemory is what the process should need beside limits.memory, less its code.
const ownMemory = 96 << 20

// boundGarbage keeps the collector from doubling the heap past a budget. Where more is
// really in use, as for one huge event, the bound follows, or the collector would never rest.
func boundGarbage(ctx context.Context, budget int64) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	inForce := int64(0)
	ticker := time.NewTicker(200 * time.Millisecond)
	defer ticker.Stop()
	for {
		metrics.Read(live)
		if limit := max(budget, int64(live[0].Value.Uint64())*5/4); limit != inForce {
			debug.SetMemoryLimit(limit) // which pauses the process for a moment
			inForce = limit
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
