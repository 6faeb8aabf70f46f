package scheduler

import (
	"time"

	"github.com/trackstate/trackstate/checkpoint"
	"github.com/trackstate/trackstate/staterdd"
)

// Listener is told what a job does. Any field may be nil. The job waits for
// each call, so calls should be short, and must not wait for the job. Calls of
// OnCheckpoint come from a goroutine of their own, the others one at a time.
//
// Spark equivalent: StreamingListener.
type Listener struct {
	// OnRecovery follows the restore and the replay, step by step.
	OnRecovery func(RecoveryInfo)
	// OnStart is called once the job has recovered.
	OnStart func(StartInfo)
	// OnBatch is called after each batch and the pause for its checkpoint, but
	// not for a replayed batch whose output had already been committed.
	OnBatch func(BatchInfo)
	// OnCheckpoint is called when a checkpoint has become durable.
	OnCheckpoint func(checkpoint.Saved)
}

// RecoveryInfo is how far a restart has come.
type RecoveryInfo struct {
	// Rows counts the stored rows read so far.
	Rows int64
	// Replayed counts the journaled batches run so far, of ToReplay.
	Replayed, ToReplay int
}

// StartInfo is where a job stands before its first new batch.
type StartInfo struct {
	JobID string
	// Batch is the last one that an earlier run began, or 0 in a new job.
	Batch uint64
	// Replayed counts the batches that were run again from the journal.
	Replayed  int
	Interval  time.Duration
	Nodes     []Node
	Operators []OperatorInfo
}

// BatchInfo has one batch's figures.
//
// Spark equivalent: BatchInfo.
type BatchInfo struct {
	Batch
	// Records counts what the sources read, and BadRecords what was skipped.
	Records, BadRecords int64
	// Delay is how long after its tick a live batch started.
	Delay time.Duration
	// Processing runs from the start of the batch until its output is committed.
	Processing time.Duration
	// Checkpointed is set if the state was serialized after this batch. The
	// next batch waited CheckpointTime for that, and CheckpointBytes were
	// encoded, before compression.
	Checkpointed    bool
	CheckpointTime  time.Duration
	CheckpointBytes int64
	Sources         []SourceInfo
	Operators       []OperatorInfo
}

// SourceInfo has one source's figures for one batch; see [Range].
type SourceInfo struct {
	Name        string
	Backlog     bool
	Done, Total int64
}

// OperatorInfo has one stateful operator's figures for one batch.
type OperatorInfo struct {
	Name, Kind string
	// Records counts the records that reached the operator, Late those of them
	// that were dropped as late, and TimedOut the timeouts that fired.
	Records, Late, TimedOut int64
	// Keys and Markers are counted last, after any checkpoint.
	Keys, Markers int
	// Evicted counts the markers that this batch's checkpoint evicted.
	Evicted int
	// Partitions breaks the keys and markers down.
	Partitions []staterdd.Stats
	// Watermark is the zero time if the operator has none.
	Watermark time.Time
}

// notify calls one field of each listener that has it.
func notify[T any](listeners []Listener, field func(Listener) func(T), info T) {
	for _, l := range listeners {
		if fn := field(l); fn != nil {
			fn(info)
		}
	}
}

// operatorInfos counts what each operator holds now.
func (j *Job) operatorInfos() []OperatorInfo {
	infos := make([]OperatorInfo, len(j.graph.Operators))
	for i, op := range j.graph.Operators {
		var total staterdd.Stats
		partitions := j.cfg.Executor.Stats(op)
		for _, stats := range partitions {
			total.Add(stats)
		}
		infos[i] = OperatorInfo{
			Name: op.Name, Kind: op.Kind,
			Keys: total.Keys, Markers: total.Deleted + total.TimedOut, Partitions: partitions,
		}
	}
	return infos
}

// addReports adds what a run's tasks counted.
func (info *BatchInfo) addReports(run *Run) {
	byName := make(map[string]*OperatorInfo, len(info.Operators))
	for i := range info.Operators {
		op := &info.Operators[i]
		byName[op.Name] = op
		if step, ok := run.Plan.Steps[op.Name]; ok && step.Watermark != Never {
			op.Watermark = timeOf(step.Watermark)
		}
	}
	for _, report := range run.Reports {
		info.Records += report.Read
		info.BadRecords += report.Skipped
		for _, note := range report.Notes {
			op := byName[note.Operator]
			op.Records += note.Records
			op.Late += note.Late
			op.TimedOut += note.TimedOut
		}
	}
}
