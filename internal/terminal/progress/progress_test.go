package progress

import (
	"testing"
	"time"
)

func TestLine(t *testing.T) {
	for _, c := range []struct {
		done, total int64
		spent       time.Duration
		want        string
	}{
		{0, 4e9, 2 * time.Second, "  0% [........................] 0 B of 4.0 GB"},
		{1e9, 4e9, 25 * time.Second, " 25% [######..................] 1.0 GB of 4.0 GB, 40 MB/s, 1m15s left"},
		{5e3, 4e3, 0, "100% [########################] 5.0 kB of 5.0 kB"},
		{6e6, 0, 2 * time.Second, "6.0 MB, 3.0 MB/s"},
	} {
		if got := line(c.done, c.total, c.spent); got != c.want {
			t.Errorf("%q, want %q", got, c.want)
		}
	}
}
