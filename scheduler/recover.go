package scheduler

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/trackstate/trackstate/checkpoint"
	"github.com/trackstate/trackstate/internal/probe"
)

// recovery is one job's way from its checkpoint to its first new batch.
type recovery struct {
	*Job
	info RecoveryInfo
	// first and last are the journaled plans after the checkpoint, or nil.
	first, last *Plan
	// inDoubt is set if the output of last may not have been committed.
	inDoubt bool
}

// remote is an [Executor] whose workers read and write the store themselves.
type remote interface {
	// Join is called once the pipeline has been found to fit the checkpoint.
	Join(ctx context.Context, store *checkpoint.Job) error
	// Ready is called when operators have been restored and what that changed
	// is durable.
	Ready(ctx context.Context) error
}

// recover brings the job to where the last run left it. Whatever can be refused
// is refused before anything is stored or any input is read.
func (j *Job) recover() error {
	if now := j.cfg.Clock.Now(); now.UnixMilli() < 0 {
		return fmt.Errorf("the clock stands at %v; want 1970 or later", now)
	}
	if err := j.cfg.Executor.Start(j.stopping, j.graph); err != nil {
		return err
	}
	j.closers = append(j.closers, j.cfg.Executor.Close)
	r := &recovery{Job: j}
	manifest, err := r.openStore()
	if err != nil {
		return err
	}
	if j.progress, err = readProgress(manifest); err != nil {
		return err
	}
	j.saved = j.progress.Batch
	match, err := matchStored(j.graph, &j.progress, manifest.Tables, j.cfg.Drop)
	if err != nil {
		return err
	}
	if err := r.checkJournal(match); err != nil {
		return err
	}
	if j.cfg.Setup != nil {
		teardown, err := j.cfg.Setup(j.work, j.id)
		if err != nil {
			return err
		}
		j.closers = append(j.closers, teardown)
	}
	if err := r.load(match); err != nil || probe.IsDry(j.work) {
		return err
	}
	return r.resume(match)
}

// resume connects the restored job and replays its journal. Sources come last
// of what can fail, since some take in records that they cannot give back.
//
// If the pipeline is not the stored one it takes a checkpoint first, so that
// initial state and migrations are applied once, and every journaled batch
// follows a manifest that describes its operators.
func (r *recovery) resume(match *match) error {
	if err := r.openOutputs(r.nextOutput(), r.inDoubt); err != nil {
		return err
	}
	if executor, ok := r.cfg.Executor.(remote); ok {
		if err := executor.Join(r.stopping, r.store); err != nil {
			return err
		}
	}
	if err := r.openInputs(r.last); err != nil {
		return err
	}
	for _, name := range match.dropped {
		r.cfg.Logger.Warn("dropping stored state", "name", name)
	}
	if match.changed {
		r.progress.Drained = false
		if err := r.checkpointNow(); err != nil {
			return err
		}
	}
	if err := r.ready(); err != nil {
		return err
	}
	if err := r.replay(); err != nil {
		return err
	}
	r.announceStart()
	return nil
}

func (r *recovery) openStore() (manifest checkpoint.Manifest, err error) {
	if r.cfg.Store == nil {
		r.id = strings.ToLower(rand.Text())
		return manifest, nil
	}
	r.store, err = checkpoint.Open(r.work, r.cfg.Store, checkpoint.Options{
		Logger: r.cfg.Logger, BufferBytes: r.cfg.CheckpointBuffer,
		OnSaved: func(saved checkpoint.Saved) {
			notify(r.cfg.Listeners, func(l Listener) func(checkpoint.Saved) { return l.OnCheckpoint }, saved)
		},
	})
	if err != nil {
		return manifest, err
	}
	r.closers = append(r.closers, r.store.Close)
	r.id, manifest = r.store.ID(), r.store.Manifest()
	last, committed := r.store.Journaled()
	if last <= manifest.Batch {
		return manifest, nil
	}
	r.info.ToReplay, r.inDoubt = int(last-manifest.Batch), !committed
	if r.first, err = r.journaled(manifest.Batch + 1); err != nil {
		return manifest, err
	}
	r.last, err = r.journaled(last)
	return manifest, err
}

// nextOutput returns the number of the first batch that sinks may be given.
func (r *recovery) nextOutput() uint64 {
	if r.inDoubt {
		return r.last.Number
	}
	return r.progress.Batch + uint64(r.info.ToReplay) + 1
}

// load restores every operator.
func (r *recovery) load(match *match) error {
	for _, op := range r.graph.Operators {
		if saved := r.progress.Operators[op.Name].Planner; op.Planner != nil && saved != nil {
			if err := op.Planner.Load(saved); err != nil {
				return fmt.Errorf("operator %q: %w: %w", op.Name, checkpoint.ErrDamaged, err)
			}
		}
		if err := r.restore(op, partitionsIn(r.first, op, op.Partitions), match.tables[op]); err != nil {
			return err
		}
	}
	return nil
}

func (r *recovery) ready() error {
	if executor, ok := r.cfg.Executor.(remote); ok {
		return executor.Ready(r.work)
	}
	return nil
}

// partitionsIn returns the count that a plan, which may be nil, has for op.
func partitionsIn(plan *Plan, op *Operator, otherwise int) int {
	if plan != nil {
		if step, ok := plan.Steps[op.Name]; ok {
			return step.Partitions
		}
	}
	return otherwise
}

// restore loads an operator from these tables, or seeds it if they are nil.
func (r *recovery) restore(op *Operator, partitions int, tables []checkpoint.Table) error {
	var stored map[string]Stored
	if tables != nil {
		stored = make(map[string]Stored, len(tables))
	}
	for _, table := range tables {
		stored[table.Name] = Stored{
			Table: table,
			Each:  func(n int, fn func(int) error) error { return pool(r.cfg.Workers).each(r.work, n, fn) },
			Read: func(fn func([]checkpoint.Row) error) error {
				return r.store.Read(r.work, table.Name, func(rows []checkpoint.Row) error {
					r.info.Rows += int64(len(rows))
					r.announceProgress()
					return fn(rows)
				})
			},
		}
	}
	r.partitions[op.Name] = partitions
	if err := Guard(func() error { return r.cfg.Executor.Restore(r.work, op, partitions, stored) }); err != nil {
		return fmt.Errorf("operator %q: %w", op.Name, err)
	}
	return nil
}

// checkpointNow takes a checkpoint and waits until it is durable.
func (r *recovery) checkpointNow() error {
	if _, err := r.checkpoint(); err != nil || r.store == nil {
		return err
	}
	return r.store.Wait(r.work)
}

// replay runs the journaled batches again, and then applies the new settings.
func (r *recovery) replay() error {
	if r.last == nil {
		return nil
	}
	for r.progress.Batch < r.last.Number {
		plan, err := r.journaled(r.progress.Batch + 1)
		if err != nil {
			return err
		}
		if err := r.replayOne(plan); err != nil {
			return fmt.Errorf("recovery: %w", batchError(plan, err))
		}
		r.info.Replayed++
		r.announceProgress()
	}
	if err := r.checkpointNow(); err != nil {
		return err
	}
	return r.repartition(nil)
}

func (r *recovery) replayOne(plan *Plan) error {
	r.decide(plan)
	if err := r.repartition(plan); err != nil {
		return err
	}
	// A committed batch got past its bad records, whatever the policy is now.
	began, run := time.Now(), &Run{Plan: plan, OnBadRecord: SkipBad}
	inDoubt := r.inDoubt && plan.Number == r.last.Number
	if inDoubt {
		run.OnBadRecord = r.cfg.OnBadRecord
	}
	if err := r.cfg.Executor.Run(r.work, run); err != nil {
		return err
	}
	r.warnIfSkipped(run)
	if inDoubt {
		if err := r.writeOutputs(run, true); err != nil {
			return err
		}
		r.announce(BatchInfo{Batch: r.batchOf(plan, true), Processing: time.Since(began), Operators: r.operatorInfos()}, run)
	}
	return r.advance(run)
}

// repartition gives each operator the partition count that a plan has for it,
// or with no plan its setting. Stored rows belong to no partition, so the way
// from one count to another is through a checkpoint.
func (r *recovery) repartition(plan *Plan) error {
	for _, op := range r.graph.Operators {
		want := op.Partitions
		if plan != nil {
			want = partitionsIn(plan, op, r.partitions[op.Name])
		}
		if want == r.partitions[op.Name] {
			continue
		}
		if r.progress.Batch > r.saved {
			if err := r.checkpointNow(); err != nil {
				return err
			}
		}
		if err := r.restore(op, want, tablesOf(op, r.store.Manifest().Tables)); err != nil {
			return err
		}
		if err := r.ready(); err != nil {
			return err
		}
	}
	return nil
}

func (r *recovery) announceProgress() {
	notify(r.cfg.Listeners, func(l Listener) func(RecoveryInfo) { return l.OnRecovery }, r.info)
}

func (r *recovery) announceStart() {
	r.cfg.Logger.Info("job started", "job", r.id, "after_batch", r.progress.Batch, "replayed", r.info.Replayed)
	notify(r.cfg.Listeners, func(l Listener) func(StartInfo) { return l.OnStart }, StartInfo{
		JobID: r.id, Batch: r.progress.Batch, Replayed: r.info.Replayed,
		Interval: r.cfg.Interval, Nodes: r.graph.Nodes, Sinks: len(r.graph.Outputs), Operators: r.operatorInfos(), Lookup: r.lookup,
	})
}
