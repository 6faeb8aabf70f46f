package scheduler

import (
	"math"
	"time"
)

// Plan is every decision behind one batch, and the journal's entry for it.
// Times are Unix milliseconds.
type Plan struct {
	Number   uint64
	Time     int64
	Interval int64
	// Partitions is the count for shuffles that keep no state.
	Partitions int
	Hold       Hold
	// Drain asks operators to fire all that is pending: the input is over.
	Drain bool
	// Woken is set in a batch without input that runs only for a planner's sake.
	Woken bool
	// Inputs has each source's share, by name.
	Inputs map[string]Share
	// Steps has the operators that run in this batch, by name.
	Steps map[string]Step
}

// Share is one source's part in a batch.
type Share struct {
	Splits []Split
	// Position is where the source stands after the batch.
	Position []byte
	// Ended is set once a bounded source has nothing after this batch.
	Ended bool
}

// Step is one operator's part in a batch.
type Step struct {
	Partitions int
	// Count numbers the operator's batches from 1. Due is set on every Nth.
	Count int64
	Due   bool
	// Origin is the time of the operator's first batch ever.
	Origin int64
	// Expire is the time before which entries expire in this batch, or [Never].
	Expire int64
	// Watermark is the event time that the batch may take as reached, and Late
	// the one at or before which its records are late. Either may be [Never].
	Watermark, Late int64
}

// Never is earlier than every time.
const Never = math.MinInt64

// Hold keeps a job's own downtime from timing out keys that were not idle.
type Hold struct {
	// Backlog is set until the input that piled up has been read.
	Backlog bool `json:"backlog,omitempty"`
	// Until is the batch time at which the grace period ends.
	Until int64 `json:"until,omitempty"`
}

// Holding reports whether timeouts that go by batch time have to wait.
func (p *Plan) Holding() bool { return p.Hold.Backlog || p.Time < p.Hold.Until }

// Includes reports whether a stream with this slide has a batch at this time.
// A slide of 0 is the batch interval, whatever that was when p was made.
func (p *Plan) Includes(slide int64) bool { return slide == 0 || p.Time%slide == 0 }

// Batch identifies a batch to a sink.
type Batch struct {
	// JobID is new with each fresh checkpoint. Without one, with each run.
	JobID string
	// Number counts the job's batches from 1, across restarts.
	Number uint64
	// Time is a multiple of the batch interval, in UTC, and always rises.
	Time time.Time
	// MaybeRepeat is set if the sink may have been given this batch before,
	// with the same records: on a retry, and on the first batch after a crash.
	MaybeRepeat bool
}

func timeOf(ms int64) time.Time { return time.UnixMilli(ms).UTC() }

// nextMultiple returns the least multiple of step that is later than after.
func nextMultiple(after, step int64) int64 { return after - after%step + step }

// newPlan plans the batch after the last. Sources that ranges leaves out, which
// may be all, contribute nothing.
func (j *Job) newPlan(at int64, ranges map[string]Range) *Plan {
	plan := &Plan{
		Number: j.progress.Batch + 1, Time: at, Interval: j.interval,
		Partitions: j.cfg.Partitions, Hold: j.progress.Hold,
		Inputs: make(map[string]Share, len(j.graph.Sources)),
	}
	for _, s := range j.inputs {
		share := Share{ranges[s.Name].Splits, ranges[s.Name].Next, s.last.End}
		if share.Position == nil {
			share.Position = j.progress.Sources[s.Name].Position
		}
		plan.Inputs[s.Name] = share
	}
	return plan
}

// decide adds the steps that a plan lacks: all of them in a new batch, and in a
// replayed one those of operators that were added since.
func (j *Job) decide(plan *Plan) {
	if plan.Steps == nil {
		plan.Steps = make(map[string]Step, len(j.graph.Operators))
	}
	for _, op := range j.graph.Operators {
		if _, journaled := plan.Steps[op.Name]; journaled || !plan.Includes(op.Slide) {
			continue
		}
		past := j.progress.Operators[op.Name]
		step := Step{
			Partitions: op.Partitions, Count: past.Batches + 1, Due: op.Every > 0 && (past.Batches+1)%op.Every == 0,
			Origin: past.Origin, Expire: Never, Watermark: Never, Late: Never,
		}
		if past.Batches == 0 {
			step.Origin = plan.Time
		}
		if op.Planner != nil {
			op.Planner.Decide(plan, &step)
		}
		plan.Steps[op.Name] = step
	}
}
