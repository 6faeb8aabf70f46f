package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/trackstate/trackstate/checkpoint"
	"github.com/trackstate/trackstate/internal/probe"
)

// Config is a job's settings. Package dstream checks them and fills in the
// defaults, and its options say what each one means.
type Config struct {
	Interval time.Duration
	Clock    Clock
	Executor Executor
	// Store is nil in a job that keeps nothing.
	Store       checkpoint.Store
	Multiplier  int
	Partitions  int
	Workers     int
	Limit       Limit
	OnBadRecord Policy
	Retries     int
	Backoff     time.Duration
	Grace       time.Duration
	Drain       bool
	// Drop names the operators, tables and sources whose stored state may be
	// given up if it cannot be carried over.
	Drop      map[string]bool
	Listeners []Listener
	Logger    *slog.Logger
	// CheckpointBuffer is [checkpoint.Options.BufferBytes].
	CheckpointBuffer int64
	// Setup, if not nil, is called once the job has its checkpoint to itself and
	// before any state is loaded. What it returns is called when the job ends.
	Setup func(ctx context.Context, jobID string) (teardown func() error, err error)
}

// Job runs a graph once. Only one goroutine at a time, the job's own, touches
// the fields below gate.
type Job struct {
	cfg      Config
	graph    *Graph
	interval int64 // in milliseconds

	// stopping is cancelled for a clean stop. work is what batches run under;
	// it is cancelled only when Stop runs out of patience.
	stopping, work context.Context
	stop           context.CancelFunc
	abort          context.CancelCauseFunc
	recovered      chan struct{}
	done           chan struct{}
	err            error // set before done is closed
	gate           gate

	id         string
	store      *checkpoint.Job // nil without cfg.Store
	progress   progress
	saved      uint64         // the batch of the last checkpoint
	partitions map[string]int // of each operator's state as it is loaded
	inputs     []*input
	ticker     ticker
	rate       rateControl
	closers    []func() error
}

// Start runs the graph in the background, until its input ends, a batch fails
// or ctx is cancelled, which is a clean stop.
func Start(ctx context.Context, cfg Config, graph *Graph) *Job {
	j := &Job{
		cfg: cfg, graph: graph, interval: cfg.Interval.Milliseconds(),
		recovered: make(chan struct{}), done: make(chan struct{}), partitions: map[string]int{},
		rate: newRateControl(cfg.Limit, cfg.Interval),
	}
	j.stopping, j.stop = context.WithCancel(ctx)
	j.work, j.abort = context.WithCancelCause(context.WithValue(context.WithoutCancel(ctx), insideKey{}, j))
	j.gate.init()
	go j.run()
	return j
}

func (j *Job) run() {
	j.err = errGoexit
	defer j.close()
	j.err = Guard(func() error {
		if err := j.recover(); err != nil {
			return err
		}
		if probe.IsDry(j.work) {
			j.gate.open()
			return nil
		}
		j.acknowledgeInputs()
		j.ticker.start(j.cfg.Clock, j.interval)
		j.gate.open()
		close(j.recovered)
		if err := j.loop(); err != nil {
			return err
		}
		return j.finish()
	})
	if cause := context.Cause(j.work); cause != nil && j.err != nil {
		j.err = fmt.Errorf("%w: %w", cause, j.err)
	}
}

// stopIfSaveFails wakes a job that waits for a tick or for input when the
// checkpoint in flight fails. On its way out the job meets the store's error.
func (j *Job) stopIfSaveFails() {
	if j.store.Wait(j.work) != nil {
		j.stop()
	}
}

// finish takes the last checkpoint of a run that went well.
func (j *Job) finish() error {
	if j.progress.Batch > j.saved {
		if _, err := j.checkpoint(); err != nil {
			return err
		}
	}
	if j.store == nil {
		return nil
	}
	return j.store.Wait(j.work)
}

// close releases all that the run took, last first, and lets Wait return.
func (j *Job) close() {
	defer close(j.done)
	for _, closer := range slices.Backward(j.closers) {
		if err := Guard(closer); j.err == nil {
			j.err = err
		}
	}
	j.gate.end(j.err)
	j.err = cmp.Or(j.err, Guard(func() error {
		notify(j.cfg.Listeners, func(l Listener) func(error) { return l.OnEnd }, j.err)
		return nil
	}))
	j.stop()
	j.abort(nil)
}

// Recovered waits until the job has restored its state and replayed its
// journal, and returns the error that kept it from that.
func (j *Job) Recovered() error {
	select {
	case <-j.recovered:
	case <-j.done:
	}
	select {
	case <-j.recovered:
		return nil
	default:
		return j.err
	}
}

// Wait waits for the job to end, and returns why if that was not cleanly.
func (j *Job) Wait() error {
	<-j.done
	return j.err
}

// Stop asks for a clean stop and waits for it. If ctx ends first, the batch in
// progress is cancelled, which recovery treats as a crash, and Stop returns
// ctx's error without waiting further. From within a batch, Stop only asks.
func (j *Job) Stop(ctx context.Context) error {
	j.stop()
	if j.isInside(ctx) {
		return nil
	}
	select {
	case <-j.done:
		return j.err
	case <-ctx.Done():
	}
	select {
	case <-j.done:
		return j.err
	default:
		j.abort(fmt.Errorf("the job did not stop in time: %w", ctx.Err()))
		return ctx.Err()
	}
}

// insideKey marks the context that a job gives to its sources and sinks.
type insideKey struct{}

func (j *Job) isInside(ctx context.Context) bool { return ctx.Value(insideKey{}) == j }
