package kube

import (
	"context"
	"time"
)

// Clock is the real time, for workflows that take theirs as an interface.
type Clock struct{}

// Now returns the current time.
func (Clock) Now() time.Time { return time.Now() }

// Sleep waits for d, or returns ctx's error if that ends first.
func (Clock) Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}
