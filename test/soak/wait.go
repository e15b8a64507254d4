package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"binlogmend/test/testbed"
)

// sleep is false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// until is testbed.Poll that also ends with ctx.
func until(ctx context.Context, what string, check func() (bool, error)) error {
	return testbed.Poll(what, func() (bool, error) {
		if ctx.Err() != nil {
			return false, context.Cause(ctx)
		}
		return check()
	})
}

// settle waits for a check to pass, and otherwise gives its last complaint.
func settle(ctx context.Context, what string, check func() error) error {
	var last error
	err := until(ctx, what, func() (bool, error) { last = check(); return last == nil, nil })
	if err != nil && last != nil && ctx.Err() == nil {
		return fmt.Errorf("%w: %w", err, last)
	}
	return err
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func upTo(random *rand.Rand, d time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(d) + 1))
}

func pick[T any](random *rand.Rand, list []T) T { return list[random.IntN(len(list))] }

func fork(random *rand.Rand) *rand.Rand { return rand.New(rand.NewPCG(random.Uint64(), 0)) }
