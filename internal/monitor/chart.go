package monitor

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A chart is drawn in a box of chartColumns by chartHeight, which the page's viewBox repeats.
const (
	chartColumns = 60
	chartHeight  = 100
)

// spans are the stretches that the charts show: the first that holds all since the start.
var spans = []struct {
	length time.Duration
	name   string
}{{2 * time.Minute, "2 minutes"}, {10 * time.Minute, "10 minutes"}, {historyTime, "hour"}}

// column sums up the samples of one sixtieth of the span.
type column struct {
	end               time.Time // of its last sample
	seconds           float64   // that its samples cover; 0 if it has none
	lagSeconds        float64   // the highest
	bytesIn, bytesOut float64
	mended            float64
}

// columnsOf aligns columns with the clock, so that a chart moves on without changing its shape.
func columnsOf(samples []moment, span time.Duration) (columns [chartColumns]column) {
	if len(samples) == 0 {
		return columns
	}
	width := span / chartColumns
	last := samples[len(samples)-1].time.Truncate(width)
	for i, now := range samples[1:] {
		before, index := samples[i], chartColumns-1-int(last.Sub(now.time.Truncate(width))/width)
		if index < 0 || index >= chartColumns { // too old, or the clock was set back
			continue
		}
		c := &columns[index]
		c.end, c.lagSeconds = now.time, max(c.lagSeconds, now.lagSeconds)
		c.seconds += now.time.Sub(before.time).Seconds()
		c.bytesIn += growth(before.bytesIn, now.bytesIn)
		c.bytesOut += growth(before.bytesOut, now.bytesOut)
		c.mended += growth(before.mended, now.mended)
	}
	return columns
}

func growth(before, now uint64) float64 { return float64(now - min(before, now)) }

// chart is one small picture, with the words that say the same.
type chart struct {
	Title, Value, Note string
	Peak               string
	Area, Line, Dashed string // SVG paths
	Tips               []tip
}

// tip is what a column says under the pointer.
type tip struct {
	Column int
	Text   string
}

// chartsOf gives the charts, and the name of the span that they show.
func chartsOf(samples []moment, now moment) (charts []chart, span string) {
	shown := spans[0]
	for _, longer := range spans[1:] {
		if len(samples) > 0 && now.time.Sub(samples[0].time) > shown.length {
			shown = longer
		}
	}
	columns := columnsOf(samples, shown.length)
	return []chart{lagChart(columns[:], now), trafficChart(columns[:]), mendedChart(columns[:])}, shown.name
}

func lagChart(columns []column, now moment) chart {
	lag := func(c column) float64 { return c.lagSeconds }
	peak := peakOf(columns, lag)
	c := chart{Title: "Lag", Value: seconds(now.lagSeconds), Note: "of the furthest behind", Peak: seconds(peak)}
	c.Line, c.Area = trace(columns, lag, max(peak, 10)) // so that a second or two does not fill the chart
	c.Tips = tipsOf(columns, func(c column) string { return seconds(c.lagSeconds) })
	return c
}

func trafficChart(columns []column) chart {
	in := func(c column) float64 { return c.bytesIn / max(c.seconds, 1) }
	out := func(c column) float64 { return c.bytesOut / max(c.seconds, 1) }
	rate := func(bytes float64) string { return humanize.IBytes(uint64(bytes)) + "/s" }
	peak, last := max(peakOf(columns, in), peakOf(columns, out)), columns[len(columns)-1]
	c := chart{Title: "Traffic", Value: rate(out(last)), Note: "out; " + rate(in(last)) + " in, dashed", Peak: rate(peak)}
	c.Line, c.Area = trace(columns, out, max(peak, 1))
	c.Dashed, _ = trace(columns, in, max(peak, 1))
	c.Tips = tipsOf(columns, func(c column) string { return rate(out(c)) + " out, " + rate(in(c)) + " in" })
	return c
}

func mendedChart(columns []column) chart {
	peak, total := peakOf(columns, func(c column) float64 { return c.mended }), 0.0
	var bars strings.Builder
	for x, c := range columns {
		if c.mended > 0 {
			total += c.mended
			fmt.Fprintf(&bars, "M%d.15 %.1fh.7V%dh-.7z", x, min(heightOf(c.mended, peak), chartHeight-3), chartHeight)
		}
	}
	return chart{
		Title: "Mended statements", Value: humanize.Commaf(total), Note: "in this chart", Peak: humanize.Commaf(peak), Area: bars.String(),
		Tips: tipsOf(columns, func(c column) string { return humanize.Commaf(c.mended) }),
	}
}

func peakOf(columns []column, value func(column) float64) (peak float64) {
	for _, c := range columns {
		peak = max(peak, value(c))
	}
	return peak
}

// heightOf counts from the top, as SVG does, and leaves some room there.
func heightOf(value, top float64) float64 { return chartHeight * (1 - 0.92*value/top) }

// trace gives a line through the columns that have samples, and the area below it.
func trace(columns []column, value func(column) float64, top float64) (line, area string) {
	var points []string
	first := 0
	for x, c := range columns {
		if c.seconds == 0 {
			continue
		}
		y := heightOf(value(c), top)
		if points == nil {
			first = x
			points = append(points, fmt.Sprintf("%d %.1f", x, y))
		}
		points = append(points, fmt.Sprintf("%d %.1f", x+1, y))
	}
	if points == nil {
		return "", ""
	}
	line = "M" + strings.Join(points, "L")
	return line, fmt.Sprintf("%sV%dH%dz", line, chartHeight, first)
}

func tipsOf(columns []column, text func(column) string) (tips []tip) {
	for x, c := range columns {
		if c.seconds > 0 {
			tips = append(tips, tip{x, c.end.Format(time.TimeOnly) + ": " + text(c)})
		}
	}
	return tips
}

// seconds gives a length of time in its two largest units.
func seconds(amount float64) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	n := int64(amount)
	switch {
	case n < minute:
		return fmt.Sprintf("%d s", n)
	case n < hour:
		return fmt.Sprintf("%d min %d s", n/minute, n%minute)
	case n < day:
		return fmt.Sprintf("%d h %d min", n/hour, n%hour/minute)
	}
	return fmt.Sprintf("%d d %d h", n/day, n%day/hour)
}
