package dstream

import (
	"fmt"
	"iter"
	"time"

	"github.com/trackstate/trackstate/internal/mapping"
	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
	"github.com/trackstate/trackstate/statespec"
)

// MapWithStateDStream is the stream of what a mapping function emits, with
// access to the states that it keeps.
//
// Spark equivalent: MapWithStateDStream.
type MapWithStateDStream[K comparable, S, E any] struct {
	*DStream[E]
	table *table[K, S]
}

// MapWithState calls the spec's function for each record, with the state of the
// record's key. A batch costs what its records cost, however many keys there are.
//
// A key is a string, a number, a bool, a netip.Addr, or an array or struct of
// those; a NaN in a key fails the batch. A state has exported fields only, or
// else MarshalBinary and UnmarshalBinary methods.
//
// Spark equivalent: PairDStreamFunctions.mapWithState.
func MapWithState[K comparable, V, S, E any](pairs Stream[Pair[K, V]], spec statespec.Spec[K, V, S, E]) *MapWithStateDStream[K, S, E] {
	in := pairs.stream()
	settings := settingsOf(&spec)
	v := in.vertex.ssc.newVertex("mapWithState", in.vertex)
	v.require(settings.Function != nil, "the spec has no function; make it with statespec.Function")
	if settings.Name != "" {
		v.rename(settings.Name)
	}
	op := v.keepState()
	states := newTable[K, S](v, "")
	partitionBy(states, settings.Partitions, settings.Partitioner)
	if settings.Initial != nil {
		op.Seed = func() error { return seed(states, settings.Initial) }
	}
	if timeout := settings.Timeout; timeout != nil {
		v.require(*timeout == 0 || *timeout >= time.Millisecond, "the timeout is %v; want 0, or 1ms or more", *timeout)
		states.Expires, op.Planner = true, idleTimeouts(*timeout, settings.Prompt)
	} else {
		v.require(!settings.Prompt && settings.OnTimeout == nil, "PromptTimeouts and OnTimeout need a Timeout")
	}

	records := shuffle(v, viewOf(in), states.placement())
	emitted := produce(v, v.partitions, func(t *task, out []E) []E {
		rdd := staterdd.NewTrackStateRDD(checkedUnderTest(t, spec), states.Keys, states.Partition(t.Index), t.Plan.Time)
		rdd.Output = out
		trackState(t, v, rdd, records)
		if stamp := states.Partition(t.Index).NextTime(); stamp < staterdd.NoTime {
			noteNextTimeout(t, v, v.firstTimeout(t.Plan, stamp, *settings.Timeout, settings.Prompt), false)
		}
		return rdd.Output
	})
	return &MapWithStateDStream[K, S, E]{emitted, states}
}

// TrackStateByKey is [MapWithState] under the name that Spark first gave it.
func TrackStateByKey[K comparable, V, S, E any](pairs Stream[Pair[K, V]], spec statespec.Spec[K, V, S, E]) *MapWithStateDStream[K, S, E] {
	return MapWithState(pairs, spec)
}

func settingsOf[K comparable, V, S, E any](spec *statespec.Spec[K, V, S, E]) *mapping.Settings[K, S, E, func(K, V, *statespec.State[S]) (E, bool)] {
	return (*mapping.Spec[K, S, E, func(K, V, *statespec.State[S]) (E, bool)])(spec).Settings()
}

// trackState runs one partition of one batch: its records, then its timeouts.
func trackState[K comparable, V, S, E any](t *task, v *vertex, rdd *staterdd.TrackStateRDD[K, V, S, E], records exchange[staterdd.Record[K, V]]) {
	t.Locate = func() string {
		record, ok := rdd.Current()
		if !ok {
			return ""
		}
		t.Offset = record.Offset
		return keyText(record.Key)
	}
	rdd.Reject = func(record staterdd.Record[K, V], reason error) error {
		t.Offset = record.Offset
		t.Reject(v.id.Name, fmt.Sprintf("%+v", Pair[K, V]{Key: record.Key, Value: record.Value}), reason)
		return nil
	}
	count := 0
	eachCell(records, t, func(records []staterdd.Record[K, V]) {
		count += len(records)
		t.Check(rdd.Apply(records))
	})
	if before := v.step(t.Plan).Expire; before != scheduler.Never {
		t.Check(rdd.TimeOut(before))
	}
	v.note(t, scheduler.Note{Records: int64(count), TimedOut: int64(rdd.TimedOut)})
}

// idleTimeouts decides in which batches idle keys time out, and which.
func idleTimeouts(timeout time.Duration, prompt bool) decider {
	return func(plan *scheduler.Plan, step *scheduler.Step) {
		switch {
		case plan.Drain:
			step.Expire = staterdd.NoTime
		case (prompt || step.Due) && !plan.Holding():
			step.Expire = plan.Time - timeout.Milliseconds()
			// Initial entries were stored before the time of the first batch was
			// known. Their stamps, 0 or less, count from it; see seed.
			if step.Expire <= step.Origin {
				step.Expire -= step.Origin
			}
		}
	}
}

// firstTimeout returns the time of the first batch to come in which a key with
// this stamp times out, if no tick is missed.
func (v *vertex) firstTimeout(plan *scheduler.Plan, stamp int64, timeout time.Duration, prompt bool) int64 {
	step, slide := v.step(plan), v.period()
	if stamp <= 0 {
		stamp += step.Origin
	}
	batches := max(0, stamp+timeout.Milliseconds()-plan.Time)/slide + 1
	if every := v.operator.Every; !prompt {
		batches += (every - (step.Count+batches)%every) % every
	}
	return plan.Time + batches*slide
}

// partitionBy applies a spec's choice of partitioning, if it made one.
func partitionBy[K comparable, S any](t *table[K, S], count *int, custom statespec.Partitioner[K]) {
	op := t.owner.operator
	switch {
	case custom != nil:
		t.Partitioner, op.Partitions = custom, custom.NumPartitions()
	case count != nil:
		op.Partitions = *count
	default:
		return
	}
	t.owner.require(op.Partitions > 0 && op.Partitions <= maxPartitions, "the partition count is %d; want 1 to %d", op.Partitions, maxPartitions)
}

// seed copies an initial state into the table, each entry with minus its age
// for a time.
func seed[K comparable, S any](t *table[K, S], entries iter.Seq2[mapping.Initial[K, S], error]) error {
	router := t.Router()
	put := func(entry mapping.Initial[K, S]) error {
		if entry.Age < 0 {
			return fmt.Errorf("the age is %v; want 0 or more", entry.Age)
		}
		key, p, err := router.Place(entry.Key)
		if err != nil {
			return err
		}
		state, err := t.clone(entry.State)
		if err == nil {
			t.Partition(p).Put(key, staterdd.Entry[S]{State: state, Exists: true, Time: -entry.Age.Milliseconds()})
		}
		return err
	}
	for entry, err := range entries {
		if err != nil {
			return fmt.Errorf("initial state: %w", err)
		}
		if err := put(entry); err != nil {
			return fmt.Errorf("initial state of key %s: %w", keyText(entry.Key), err)
		}
	}
	return nil
}

// Name names the operator, as [statespec.Spec.Name] does.
func (d *MapWithStateDStream[K, S, E]) Name(name string) *MapWithStateDStream[K, S, E] {
	d.vertex.rename(name)
	return d
}

// Checkpoint sets how often the operator asks for a checkpoint, and with that
// when default timeouts fire. The interval is a multiple of the slide; the
// default is the slide times the context's multiplier, 10.
//
// Spark equivalent: DStream.checkpoint.
func (d *MapWithStateDStream[K, S, E]) Checkpoint(interval time.Duration) *MapWithStateDStream[K, S, E] {
	d.vertex.checkpointEvery(interval)
	return d
}

// StateSnapshots returns the stream that has, in each batch, a copy of every
// key's state, in key order within each partition. It costs nothing until an
// output reads it, and then a pass over all keys in every batch.
//
// Spark equivalent: MapWithStateDStream.stateSnapshots.
func (d *MapWithStateDStream[K, S, E]) StateSnapshots() *DStream[Pair[K, S]] {
	return snapshotsOf(d.table)
}

// State returns a reader of the operator's state.
func (d *MapWithStateDStream[K, S, E]) State() StateReader[K, S] { return readerOf(d.table) }
