package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// batchStart is what the loop knows of a batch before it runs, for its figures.
type batchStart struct {
	began time.Time
	delay time.Duration
	live  bool
}

// runNew takes a batch from its plan to its checkpoint.
func (j *Job) runNew(plan *Plan, start batchStart) error {
	if j.store != nil {
		if err := j.store.Err(); err != nil {
			return err
		}
	}
	j.decide(plan)
	run, clockBefore := &Run{Plan: plan, OnBadRecord: j.cfg.OnBadRecord}, j.cfg.Clock.Now()
	if err := j.commit(run); err != nil {
		return batchError(plan, err)
	}
	j.acknowledgeInputs()
	info := BatchInfo{Batch: j.batchOf(plan, false), Delay: start.delay, Processing: time.Since(start.began)}
	for _, in := range j.inputs {
		info.Sources = append(info.Sources, SourceFigures{in.Name, in.last.Backlog, in.last.Done, in.last.Total})
	}
	if start.live {
		backlog := slices.ContainsFunc(j.inputs, func(in *input) bool { return in.last.Backlog })
		j.rate.observe(run.records(), backlog, j.cfg.Clock.Now().Sub(clockBefore))
	}
	info.Operators = j.operatorInfos()
	if j.isCheckpointDue(plan) {
		if err := j.checkpointAfter(&info); err != nil {
			return err
		}
	}
	j.announce(info, run)
	return nil
}

// commit journals a new batch while its stages run, and then writes its output.
// If it fails the gate stays shut, since the state is no longer any batch's.
func (j *Job) commit(run *Run) error {
	j.doing(PhaseReaders, "", nil)
	if err := j.gate.shut(j.work); err != nil {
		return err
	}
	j.doing(PhaseCompute, "", nil)
	journaled := make(chan error, 1)
	go func() { journaled <- Guard(func() error { return j.journal(run.Plan) }) }()
	executed := Guard(func() error { return j.cfg.Executor.Run(j.work, run) })
	if err := cmp.Or(<-journaled, executed); err != nil {
		return err
	}
	if err := j.writeOutputs(run, false); err != nil {
		return err
	}
	if err := j.advance(run); err != nil {
		return err
	}
	j.gate.open()
	return nil
}

func batchError(plan *Plan, err error) error { return fmt.Errorf("batch %d: %w", plan.Number, err) }

func (j *Job) batchOf(plan *Plan, maybeRepeat bool) Batch {
	return Batch{JobID: j.id, Number: plan.Number, Time: timeOf(plan.Time), MaybeRepeat: maybeRepeat}
}

func (j *Job) announce(info BatchInfo, run *Run) {
	j.addRun(&info, run)
	j.cfg.Logger.Debug("batch committed", "batch", info.Number, "records", info.Records, "took", info.Processing)
	notify(j.cfg.Listeners, func(l Listener) func(BatchInfo) { return l.OnBatch }, info)
}

// isCheckpointDue reports whether any operator is due. A job in which none
// ever is still has a journal to cut short.
func (j *Job) isCheckpointDue(plan *Plan) bool {
	paced := false
	for _, op := range j.graph.Operators {
		if plan.Steps[op.Name].Due {
			return true
		}
		paced = paced || op.Every > 0
	}
	return !paced && plan.Number%uint64(j.cfg.Multiplier) == 0
}

// checkpointAfter takes a checkpoint and adds it to a batch's figures.
func (j *Job) checkpointAfter(info *BatchInfo) (err error) {
	j.doing(PhaseCheckpoint, "", nil)
	began, before := time.Now(), info.Operators
	if info.CheckpointBytes, err = j.checkpoint(); err != nil {
		return err
	}
	info.Checkpointed, info.CheckpointTime, info.Operators = true, time.Since(began), j.operatorInfos()
	for i := range before {
		info.Operators[i].Evicted = before[i].Markers - info.Operators[i].Markers
	}
	return nil
}
