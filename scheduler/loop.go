package scheduler

import (
	"slices"
	"time"
)

// markIfIdle is the least wait for a tick that is worth a commit mark. Without
// one, a batch counts as committed once the next is journaled.
const markIfIdle = 50 * time.Millisecond

// loop runs new batches until the input ends or the job is asked to stop.
func (j *Job) loop() error {
	first := true // the run has had no batch that could read input
	for j.stopping.Err() == nil {
		at, start := nextMultiple(j.progress.Time, j.interval), batchStart{}
		if start.live = j.isLive(); start.live {
			j.doing(PhaseIdle, "", nil)
			tick, delay, err := j.awaitTick()
			if j.stopping.Err() != nil {
				break
			} else if err != nil {
				return err
			}
			at, start.delay = max(at, tick), delay
		} else if first {
			at = max(at, j.ticker.current())
		}
		if first {
			j.holdAfterDowntime(at)
		}
		if ended, err := j.readBatch(at, start); err != nil {
			return err
		} else if ended {
			return j.runOut()
		}
		first = first && j.progress.Time < at
	}
	return j.flushInputs(first)
}

func (j *Job) awaitTick() (tick int64, delay time.Duration, err error) {
	if j.ticker.idle() >= markIfIdle {
		if err := j.markCommitted(); err != nil {
			return 0, 0, err
		}
	}
	return j.ticker.wait(j.stopping)
}

// markCommitted keeps a later run from offering the last batch again.
func (j *Job) markCommitted() error {
	if j.store == nil {
		return nil
	}
	return j.store.MarkCommitted(j.work, j.progress.Batch)
}

// holdAfterDowntime makes idle timeouts wait if the run's first batch, at time
// at, does not follow straight on from the last run's last.
func (j *Job) holdAfterDowntime(at int64) {
	if j.progress.Batch > 0 && at > nextMultiple(j.progress.Time, j.interval) {
		j.progress.Hold = Hold{Backlog: true, Until: at + j.cfg.Grace.Milliseconds()}
	}
}

// readBatch runs the batch at time at, and reports whether the input has ended.
func (j *Job) readBatch(at int64, start batchStart) (ended bool, err error) {
	if err := j.runWakes(at, false); err != nil || j.stopping.Err() != nil {
		return false, err
	}
	start.began = time.Now()
	ranges, err := j.planInputs(j.stopping, j.inputs)
	if err != nil {
		_ = j.markCommitted() // without the mark the batch is only in doubt
		return false, err
	}
	ended = !slices.ContainsFunc(j.inputs, func(in *input) bool { return !in.last.End })
	if isEmpty(ranges) && (ended || j.stopping.Err() != nil) {
		return ended, nil
	}
	if !slices.ContainsFunc(j.inputs, (*input).isCatchingUp) {
		j.progress.Hold.Backlog = false
	}
	return ended, j.runNew(j.newPlan(at, ranges), start)
}

// runWakes runs, with no input, the batches earlier than before that some
// operator cannot have skipped. Unless the input is ending, a stop cuts it short.
func (j *Job) runWakes(before int64, ending bool) error {
	for ending || j.stopping.Err() == nil {
		if ran, err := j.runWake(before, ending); err != nil || !ran {
			return err
		}
	}
	return nil
}

// runWake runs the first of those batches, if there is one.
func (j *Job) runWake(before int64, ending bool) (ran bool, err error) {
	at := j.firstWake(before, ending)
	if at == before {
		return false, nil
	}
	if ending { // on the way there, other operators still miss nothing
		at = j.firstWake(at, false)
	}
	plan := j.newPlan(at, nil)
	plan.Woken = true
	return true, j.runNew(plan, batchStart{began: time.Now()})
}

// firstWake returns the earliest time that an operator asks for, or else before.
func (j *Job) firstWake(before int64, ending bool) int64 {
	for _, op := range j.graph.Operators {
		if op.Planner == nil {
			continue
		}
		if wake, ok := op.Planner.Wake(j.progress.Time, ending); ok && wake > j.progress.Time {
			before = min(before, wake)
		}
	}
	return before
}

// runOut gives operators the batches that they need once the input has ended.
// With a checkpoint, what is pending waits for the next run, unless drained.
func (j *Job) runOut() error {
	const forEver = 1<<63 - 1
	if !j.cfg.Drain {
		if err := j.runTrailing(); err != nil || j.store != nil {
			return err
		}
	}
	if err := j.runWakes(forEver, true); err != nil || !j.cfg.Drain || j.progress.Drained {
		return err
	}
	// The draining batch has to be one in which every operator runs.
	step := j.interval
	for _, op := range j.graph.Operators {
		step = lcm(step, max(op.Slide, 1))
	}
	at := nextMultiple(j.progress.Time, step)
	if j.progress.Batch == 0 {
		at = nextMultiple(max(0, j.ticker.current()-1), step)
	}
	if err := j.runWakes(at, false); err != nil || j.stopping.Err() != nil {
		return err
	}
	plan := j.newPlan(at, nil)
	plan.Drain, plan.Hold = true, Hold{}
	if err := j.runNew(plan, batchStart{began: time.Now()}); err != nil {
		return err
	}
	return j.runWakes(forEver, true)
}

// runTrailing runs one more batch for each operator that trails its input.
func (j *Job) runTrailing() error {
	for _, op := range j.graph.Operators {
		if planner, ok := op.Planner.(Trailing); !ok || !planner.Trails() {
			continue
		}
		at := nextMultiple(j.progress.Time, max(op.Slide, j.interval))
		if err := j.runWakes(at, false); err != nil || j.stopping.Err() != nil {
			return err
		}
		if err := j.runNew(j.newPlan(at, nil), batchStart{began: time.Now()}); err != nil {
			return err
		}
	}
	return nil
}

func lcm(a, b int64) int64 {
	x, y := a, b
	for y != 0 {
		x, y = y, x%y
	}
	return a / x * b
}

// flushInputs runs, at a clean stop, the records that inputs have taken in and
// could not give again. If that makes the run's first batch, it takes the
// current tick like any other, or its keys would be stamped before the downtime.
func (j *Job) flushInputs(first bool) error {
	var buffered []*input
	for _, in := range j.inputs {
		if b, ok := in.Input.(Buffered); ok {
			b.Seal()
			buffered = append(buffered, in)
		}
	}
	for ; len(buffered) > 0; first = false {
		began := time.Now()
		ranges, err := j.planInputs(j.work, buffered)
		if err != nil || isEmpty(ranges) {
			return err
		}
		at := nextMultiple(j.progress.Time, j.interval)
		if first {
			at = max(at, j.ticker.current())
			j.holdAfterDowntime(at)
		}
		for ran := true; ran; {
			if ran, err = j.runWake(at, false); err != nil {
				return err
			}
		}
		if err := j.runNew(j.newPlan(at, ranges), batchStart{began: began}); err != nil {
			return err
		}
	}
	return nil
}
