package proxy

import (
	"context"

	"binlogmend/internal/monitor"
)

// Live counts the replicas on the feed.
func (p *Proxy) Live() (n int) {
	for _, replica := range (view{p}).Status().Replicas {
		if replica.State == monitor.Live {
			n++
		}
	}
	return n
}

// BytesIn is what all dumps have read from the primary.
func (p *Proxy) BytesIn() uint64 { return view{p}.Status().Totals.BytesIn }

// FeedBytes is the size of the feed's window.
func (p *Proxy) FeedBytes() int64 { return p.feed.Size() }

// Ready is what /readyz reports.
func (p *Proxy) Ready(ctx context.Context) error { return view{p}.Ready(ctx) }

// PrimaryPosition is what the status shows.
func (p *Proxy) PrimaryPosition() string { return view{p}.Status().Primary.Position }

// Status is what /status serves.
func (p *Proxy) Status() monitor.Status { return view{p}.Status() }
