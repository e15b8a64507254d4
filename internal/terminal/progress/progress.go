// Package progress draws a bar on a terminal, and nothing anywhere else.
package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

const (
	interval  = 100 * time.Millisecond
	cells     = 24
	clearLine = "\r\x1b[K"
)

// Bar is one line that is drawn again and again.
type Bar struct {
	terminal     *os.File // nil if there is none
	start, drawn time.Time
}

// New makes a bar for w.
func New(w io.Writer) *Bar {
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		return &Bar{terminal: file, start: time.Now()}
	}
	return &Bar{}
}

// Show tells of the bytes that are done. A total of 0 is unknown.
func (b *Bar) Show(done, total int64) {
	if b.terminal == nil || time.Since(b.drawn) < interval {
		return
	}
	b.drawn = time.Now()
	text := line(done, total, b.drawn.Sub(b.start))
	// A line that wraps could not be drawn over.
	if width, _, err := term.GetSize(int(b.terminal.Fd())); err == nil && width > 0 {
		text = text[:min(len(text), width-1)]
	}
	fmt.Fprint(b.terminal, clearLine+text)
}

// Clear takes the bar away.
func (b *Bar) Clear() {
	if !b.drawn.IsZero() {
		fmt.Fprint(b.terminal, clearLine)
	}
}

func line(done, total int64, spent time.Duration) string {
	text := humanize.Bytes(uint64(done))
	if total > 0 {
		total = max(total, done) // a live log grows
		full := int(cells * done / total)
		text = fmt.Sprintf("%3d%% [%s%s] %s of %s", 100*done/total, strings.Repeat("#", full), strings.Repeat(".", cells-full), text, humanize.Bytes(uint64(total)))
	}
	if spent < time.Second || done == 0 {
		return text
	}
	rate := float64(done) / spent.Seconds()
	text += ", " + humanize.Bytes(uint64(rate)) + "/s"
	if total > 0 {
		text += fmt.Sprintf(", %s left", time.Duration(float64(total-done)/rate)*time.Second)
	}
	return text
}
