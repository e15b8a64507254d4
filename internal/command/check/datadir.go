package check

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"

	"binlogmend/config"
	"binlogmend/internal/evidence/decisions"
	"binlogmend/internal/stream/archive"
)

// leastRoom is for decisions, which cannot be had again, and a little of the binlog.
const leastRoom = 64 << 20

func (c checker) dataDir(ctx context.Context) {
	path := c.config.DataDir
	if path == "" {
		return
	}
	free, used, err := archive.Check(path)
	if err != nil {
		c.say(Failed, "data_dir", path+" cannot be used: "+innermost(err).Error(),
			"make that folder and let this user write to it, or set data_dir; a read-only container needs a volume there")
		return
	}
	c.report(judgeRoom(path, free, used, c.config.Archive))
	store := decisions.Open(path)
	defer store.Close()
	if _, err := store.Counts(ctx); err != nil {
		c.say(Failed, "decisions", err.Error(), "let this user read and write "+store.Path()+", or put back a copy of it")
	}
}

func judgeRoom(path string, free, used int64, bounds *config.Archive) Result {
	finding := fmt.Sprintf("%s is writable, with %s free", path, size(free))
	switch {
	case free < leastRoom:
		return Result{Warning, "data_dir", path + " has only " + size(free) + " free", "make room on that disk, or set data_dir to a larger one"}
	case bounds != nil && free+used < bounds.MaxSize:
		return Result{Warning, "data_dir", fmt.Sprintf("%s, but the archive may grow by %s", finding, size(bounds.MaxSize-used)),
			fmt.Sprintf("make room on that disk, or lower archive.max_size to less than %dMiB", (free+used)>>20)}
	}
	return Result{Passed, "data_dir", finding, ""}
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
