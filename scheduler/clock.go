package scheduler

import (
	"context"
	"sync"
	"time"
)

// Clock is the only source of time that affects a job's results.
type Clock interface {
	// Now returns the current time.
	Now() time.Time
	// WaitUntil returns nil once Now is t or later, or ctx's error before that.
	WaitUntil(ctx context.Context, t time.Time) error
}

// SystemClock is the wall clock.
type SystemClock struct{}

// Now returns the wall-clock time.
func (SystemClock) Now() time.Time { return time.Now() }

// WaitUntil sleeps until t.
func (SystemClock) WaitUntil(ctx context.Context, t time.Time) error {
	timer := time.NewTimer(time.Until(t))
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ManualClock moves only when told to. It is safe for concurrent use.
//
// Spark equivalent: ManualClock.
type ManualClock struct {
	mu    sync.Mutex
	now   time.Time
	moved chan struct{} // closed and replaced by each Advance
}

// NewManualClock returns a clock that stands at start.
func NewManualClock(start time.Time) *ManualClock {
	return &ManualClock{now: start, moved: make(chan struct{})}
}

// Now returns the time at which the clock stands.
func (c *ManualClock) Now() time.Time {
	now, _ := c.read()
	return now
}

// Advance moves the clock by d. A negative d sets it back.
func (c *ManualClock) Advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now = c.now.Add(d)
	close(c.moved)
	c.moved = make(chan struct{})
}

// WaitUntil blocks until the clock has been advanced to t.
func (c *ManualClock) WaitUntil(ctx context.Context, t time.Time) error {
	for {
		now, moved := c.read()
		if !now.Before(t) {
			return nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *ManualClock) read() (time.Time, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now, c.moved
}
