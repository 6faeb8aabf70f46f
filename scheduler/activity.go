package scheduler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// Phase is a part of the batch loop in which a job can spend time.
type Phase string

// The phases, in the order in which a batch meets them.
const (
	PhaseIdle       Phase = "idle"       // waiting for the next tick
	PhaseSource     Phase = "source"     // asking a source for its next range
	PhaseReaders    Phase = "readers"    // waiting for readers of the state
	PhaseCompute    Phase = "compute"    // running the stages and journaling
	PhaseSink       Phase = "sink"       // writing to a sink
	PhaseCheckpoint Phase = "checkpoint" // serializing the state
)

// Activity is what a job has begun to do. It lasts until the next one, or until
// the batch's figures come.
type Activity struct {
	Phase Phase
	// Name is that of the source or sink.
	Name string
	// Err is set when a sink has failed, and is about to be tried again.
	Err error
}

func (j *Job) doing(phase Phase, name string, err error) {
	notify(j.cfg.Listeners, func(l Listener) func(Activity) { return l.OnActivity }, Activity{phase, name, err})
}

// Errors of [StartInfo.Lookup].
var (
	ErrNoOperator = errors.New("no operator with keyed state has that name")
	ErrKeySyntax  = errors.New("not a key of the operator's type")
)

// textTable is a [Table] that can be read without knowing its types.
type textTable interface {
	LookupText(ctx context.Context, key string) (json.RawMessage, bool, error)
}

func (j *Job) lookup(ctx context.Context, operator, key string) (json.RawMessage, bool, error) {
	for _, op := range j.graph.Operators {
		i := slices.IndexFunc(op.Tables, func(t Table) bool { return op.Name == operator && t.Describe().Name == operator })
		if i < 0 {
			continue
		}
		if table, ok := op.Tables[i].(textTable); ok {
			return table.LookupText(ctx, key)
		}
	}
	return nil, false, fmt.Errorf("%w: %q", ErrNoOperator, operator)
}
