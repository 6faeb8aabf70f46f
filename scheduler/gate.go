package scheduler

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"golang.org/x/sync/semaphore"
)

// ErrNoState is for reading the state of a job that has not started, or that
// failed while its state was between two batches.
var ErrNoState = errors.New("the job has no state to read")

// gate keeps readers of the state out while the job changes it. Readers and
// the job take turns, so that neither starves.
type gate struct {
	turns *semaphore.Weighted

	// held is true while the job has the gate to itself. Only the job uses it.
	held bool

	mu     sync.Mutex
	broken error
	// Scans share one turn, which look-ups join. So a look-up made in the body
	// of a scan does not queue behind a batch that waits for that scan.
	scans, sharers int
}

const wholeGate = math.MaxInt64

// init leaves the gate shut, for recovery.
func (g *gate) init() {
	g.turns = semaphore.NewWeighted(wholeGate)
	g.held = g.turns.TryAcquire(wholeGate)
}

func (g *gate) shut(ctx context.Context) error {
	err := g.turns.Acquire(ctx, wholeGate)
	g.held = err == nil
	return err
}

func (g *gate) open() {
	g.held = false
	g.turns.Release(wholeGate)
}

// end opens the gate for good. A job that ends with it shut has left the state
// half changed.
func (g *gate) end(cause error) {
	if !g.held {
		return
	}
	g.mu.Lock()
	g.broken = fmt.Errorf("%w: %w", ErrNoState, cause)
	g.mu.Unlock()
	g.open()
}

// join lets a look-up share the turn of a scan in progress.
func (g *gate) join() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.scans > 0 {
		g.sharers++
	}
	return g.scans > 0
}

// enter waits for a turn, and adds it to the one that readers already share.
func (g *gate) enter(ctx context.Context, scans int) error {
	if err := g.turns.Acquire(ctx, 1); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.broken != nil || g.sharers > 0 {
		g.turns.Release(1)
	}
	if g.broken == nil {
		g.sharers++
		g.scans += scans
	}
	return g.broken
}

func (g *gate) leave(scans int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.scans -= scans
	if g.sharers--; g.sharers == 0 {
		g.turns.Release(1)
	}
}

// Read calls fn while the state stands between two batches. A scan may take
// long, and may make look-ups of its own. A sink that passes the context it was
// given does not wait: it reads the state that its batch has left.
func (j *Job) Read(ctx context.Context, scan bool, fn func() error) error {
	if inSink, ok := ctx.Value(sinkKey{}).(*sinkCall); ok && inSink.job == j && inSink.TryRLock() {
		defer inSink.RUnlock()
		return fn()
	}
	scans := 0
	if scan {
		scans = 1
	}
	if scan || !j.gate.join() {
		if err := j.gate.enter(ctx, scans); err != nil {
			return err
		}
	}
	defer j.gate.leave(scans)
	return fn()
}

// sinkCall is in the context of a sink. It is locked for good when the sink
// returns, so a goroutine that keeps that context goes through the gate.
type sinkCall struct {
	sync.RWMutex
	job *Job
}

type sinkKey struct{}
