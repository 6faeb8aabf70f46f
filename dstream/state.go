package dstream

import (
	"fmt"
	"reflect"
	"time"

	"github.com/trackstate/trackstate/checkpoint"
	"github.com/trackstate/trackstate/internal/keys"
	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
)

// keepState makes v a stateful operator with the context's cadence and
// partition count. It runs even if nothing reads its output, as its state may
// be what the user is after.
func (v *vertex) keepState() *scheduler.Operator {
	v.root = true
	v.operator = &scheduler.Operator{Every: int64(v.ssc.cfg.Multiplier), Partitions: v.ssc.cfg.Partitions}
	return v.operator
}

// step returns what was decided for v's operator in a batch.
func (v *vertex) step(plan *scheduler.Plan) scheduler.Step { return plan.Steps[v.id.Name] }

// partitions returns the partition count of v's operator in a batch.
func (v *vertex) partitions(plan *scheduler.Plan) int { return v.step(plan).Partitions }

// note adds to the figures of v's operator, and to what its planner observes.
func (v *vertex) note(t *task, note scheduler.Note) {
	note.Operator = v.id.Name
	t.Report.Notes = append(t.Report.Notes, note)
}

// checkpointEvery sets the cadence of v's operator as a span of batch time.
func (v *vertex) checkpointEvery(interval time.Duration) {
	v.ssc.mustBeBuilding("Checkpoint")
	slide := time.Duration(v.period()) * time.Millisecond
	v.require(interval > 0 && interval%slide == 0, "the checkpoint interval is %v; want a positive multiple of the slide, %v", interval, slide)
	v.operator.Every = int64(interval / slide)
}

// decider is the planner of an operator that remembers nothing outside its
// tables. Other planners may embed it for the methods that they do not need.
type decider func(plan *scheduler.Plan, step *scheduler.Step)

func (d decider) Decide(plan *scheduler.Plan, step *scheduler.Step) {
	if d != nil {
		d(plan, step)
	}
}
func (decider) Observe(*scheduler.Plan, scheduler.Step, [][]byte) error { return nil }
func (decider) Wake(int64, bool) (int64, bool)                          { return 0, false }
func (decider) Save() []byte                                            { return nil }
func (decider) Load([]byte) error                                       { return nil }

// table is a staterdd.Table that belongs to an operator and is checkpointed.
type table[K comparable, S any] struct {
	staterdd.Table[K, S]
	owner *vertex
	part  string // empty for the operator's main table
}

// newTable adds a table to v's operator. It records a mistake in v if K cannot
// be a key or S would not come back whole from a checkpoint.
func newTable[K comparable, S any](v *vertex, part string) *table[K, S] {
	t := &table[K, S]{owner: v, part: part}
	var err error
	t.Keys, err = keys.For[K]()
	v.refuse(err)
	t.States, err = checkpoint.NewCodec[S]()
	v.refuse(err)
	v.operator.Tables = append(v.operator.Tables, t)
	return t
}

// placement sends records to the partitions that hold their keys.
func (t *table[K, S]) placement() placement[K] {
	return placement[K]{codec: t.Keys, custom: t.Partitioner, count: t.owner.partitions}
}

func (t *table[K, S]) partName() string { return t.part }

func (t *table[K, S]) name() string {
	if t.part == "" {
		return t.owner.id.Name
	}
	return t.owner.id.Name + "/" + t.part
}

//go:noinline
func (t *table[K, S]) Describe() checkpoint.Table {
	return checkpoint.Table{Name: t.name(), Kind: t.owner.id.Kind, Key: t.Keys.Type(), Value: t.States.Type()}
}

func (t *table[K, S]) Reset(partitions int) {
	t.Budget, t.Owner = t.owner.ssc.graph.Budget, t.owner.id.Name
	t.Table.Reset(partitions)
}

func (t *table[K, S]) Changed(p int) int { return t.Partition(p).Changed() }

//go:noinline
func (t *table[K, S]) loader() loader {
	types := tableTypes{t.Keys.Type(), t.States.Type(), reflect.TypeFor[K](), reflect.TypeFor[S]()}
	return loader{into: &t.Table, types: types, nested: t.Nested, owner: t.owner, part: t.part}
}

func (t *table[K, S]) Accepts(stored checkpoint.Table) error { return t.loader().accepts(stored) }
func (t *table[K, S]) Restore(from scheduler.Stored) error   { return t.loader().load(from) }

// clone returns a copy of a state that shares no memory with it.
func (t *table[K, S]) clone(state S) (S, error) {
	if t.States.Flat() {
		return state, nil
	}
	return t.States.Clone(&state)
}

// pairOf returns a decoded key with a copy of its state.
func pairOf[K comparable, S any](t *table[K, S], key []byte, state S) (pair Pair[K, S], err error) {
	if pair.Key, err = t.Keys.Decode(key); err != nil {
		return pair, err
	}
	pair.Value, err = t.clone(state)
	return pair, err
}

// keyText is how messages show a key.
func keyText[K comparable](key K) string {
	if s, ok := any(key).(string); ok {
		return fmt.Sprintf("%.200q", s)
	}
	return fmt.Sprintf("%+v", key)
}
