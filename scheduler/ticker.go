package scheduler

import (
	"context"
	"time"
)

// ticker paces live batches by the clock, whatever their batch times are.
type ticker struct {
	clock    Clock
	interval int64
	next     int64 // the first tick that has had no batch
}

func (t *ticker) start(clock Clock, interval int64) {
	t.clock, t.interval = clock, interval
	t.next = t.current() + interval
}

// current returns the latest tick that has come.
func (t *ticker) current() int64 {
	return nextMultiple(t.clock.Now().UnixMilli(), t.interval) - t.interval
}

// idle returns how long wait would wait.
func (t *ticker) idle() time.Duration { return timeOf(t.next).Sub(t.clock.Now()) }

// wait waits for the next tick. It returns the current one, which is a later
// one if ticks were missed, and how long ago the awaited one was.
func (t *ticker) wait(ctx context.Context) (tick int64, delay time.Duration, err error) {
	// A clock that was set back must not stall the job until it catches up.
	// One interval of slack allows for a timer that fired a little early.
	if now := t.current(); t.next > now+2*t.interval {
		t.next = now + t.interval
	}
	if err := t.clock.WaitUntil(ctx, timeOf(t.next)); err != nil {
		return 0, 0, err
	}
	tick, delay = max(t.current(), t.next), max(0, -t.idle())
	t.next = tick + t.interval
	return tick, delay, nil
}
