package dstream

import (
	"errors"
	"fmt"
	"time"

	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
)

// EventDStream is the output of a keyed operator that goes by event time, with
// access to its states S and to the values V that came too late. Its records
// have event times and a watermark in turn, so such operators can be chained.
type EventDStream[K comparable, V, S, E any] struct {
	*DStream[E]
	table *table[K, S]
	clock *eventFollower
	late  exchange[Pair[K, V]]
}

// timed is a record with its event time.
type timed[T any] struct {
	Record T
	Time   int64
}

// newEventOperator starts a keyed operator. Its constructor goes on with run.
func newEventOperator[K comparable, V, S, E any](in *DStream[Pair[K, V]], kind string) *EventDStream[K, V, S, E] {
	v := in.vertex.ssc.newVertex(kind, in.vertex)
	d := &EventDStream[K, V, S, E]{
		DStream: &DStream[E]{vertex: v}, late: newExchange[Pair[K, V]](),
		clock: &eventFollower{upstream: eventClocksOf(in.vertex), last: scheduler.Never},
	}
	v.keepState().Planner = d.clock
	d.table = newTable[K, S](v, "")
	d.table.Expires = true
	return d
}

// expireByWatermark makes the watermark the time before which entries expire.
func (d *EventDStream[K, V, S, E]) expireByWatermark() {
	d.vertex.require(len(d.clock.upstream) > 0, "it goes by event time, but no watermark reaches it; call WithWatermark on each of its inputs, after any shuffle")
	d.clock.decider = func(plan *scheduler.Plan, step *scheduler.Step) {
		if step.Expire = step.Watermark; plan.Drain {
			step.Expire = staterdd.NoTime
		}
	}
}

// expireByBatchTime makes batch time the time before which entries expire.
func expireByBatchTime(plan *scheduler.Plan, step *scheduler.Step) {
	switch {
	case plan.Drain:
		step.Expire = staterdd.NoTime
	case !plan.Holding():
		step.Expire = plan.Time
	}
}

// run adds the operator's stages. body handles one partition of one batch.
func (d *EventDStream[K, V, S, E]) run(in *DStream[Pair[K, V]], body func(*eventTask[K, V, S, E])) {
	records, out := shuffle(d.vertex, withEventTimes(in, len(d.clock.upstream) > 0), d.table.placement()), newExchange[timed[E]]()
	d.vertex.addStage(&stage{
		tasks: d.vertex.partitions, outputs: []outlet{{out.grid, nil}, {d.late.grid, nil}},
		run: func(t *task) {
			e := &eventTask[K, V, S, E]{task: t, op: d, records: records, step: d.vertex.step(t.Plan), states: d.table.Partition(t.Index)}
			e.onTimeFrom, t.Locate = e.step.Late, e.locate
			fill(out, t, func(emitted [][]timed[E]) {
				fill(d.late, t, func(late [][]Pair[K, V]) {
					e.out, e.late = emitted[0], late[0]
					body(e)
					emitted[0], late[0] = e.out, e.late
				})
			})
			e.figures.Late = int64(len(e.late))
			d.vertex.note(t, e.figures)
			noteNextTimeout(t, d.vertex, e.states.NextTime(), len(d.clock.upstream) > 0 && e.step.Expire == e.step.Watermark)
		},
	})
	d.parts = out.grid.height
	d.read = func(t *task, p int, emit func(E)) {
		t.Label, t.Lane = "", ""
		for _, r := range firstCell(out, p) {
			t.EventTime = r.Time
			emit(r.Record)
		}
		t.EventTime = scheduler.Never
	}
}

var errNoEventTime = errors.New("a record has lost its event time in an operator that holds records back; call WithWatermark after that operator")

// withEventTimes returns in with each value's event time next to it.
func withEventTimes[K comparable, V any](in *DStream[Pair[K, V]], required bool) view[Pair[K, timed[V]]] {
	return through(viewOf(in), func(t *task, feed func(func(Pair[K, V])), emit func(Pair[K, timed[V]])) {
		feed(func(pair Pair[K, V]) {
			if required && t.EventTime == scheduler.Never {
				t.Fail(errNoEventTime)
			}
			emit(Pair[K, timed[V]]{Key: pair.Key, Value: timed[V]{pair.Value, t.EventTime}})
		})
	})
}

// Name names the operator, so that its state is found again in a checkpoint
// however the pipeline around it changes.
func (d *EventDStream[K, V, S, E]) Name(name string) *EventDStream[K, V, S, E] {
	d.vertex.rename(name)
	return d
}

// Checkpoint sets how often the operator asks for a checkpoint, which has no
// bearing on when anything fires. The interval is a multiple of the slide; the
// default is the slide times the context's multiplier, 10.
//
// Spark equivalent: DStream.checkpoint.
func (d *EventDStream[K, V, S, E]) Checkpoint(interval time.Duration) *EventDStream[K, V, S, E] {
	d.vertex.checkpointEvery(interval)
	return d
}

// State returns a reader of the operator's state.
func (d *EventDStream[K, V, S, E]) State() StateReader[K, S] { return readerOf(d.table) }

// StateSnapshots returns the stream that has, in each batch, a copy of every
// key's state. It costs nothing until an output reads it.
func (d *EventDStream[K, V, S, E]) StateSnapshots() *DStream[Pair[K, S]] { return snapshotsOf(d.table) }

// Late returns the stream of the records that the operator dropped as late.
// Every record that reaches the operator is processed, late or bad.
//
// Spark has no equivalent: it only counts them.
func (d *EventDStream[K, V, S, E]) Late() *DStream[Pair[K, V]] {
	return streamOf(d.vertex.ssc.newVertex("late", d.vertex), d.late)
}

// eventTask is one partition of one batch of an EventDStream.
type eventTask[K comparable, V, S, E any] struct {
	*task
	op      *EventDStream[K, V, S, E]
	records exchange[staterdd.Record[K, timed[V]]]
	cells   []eventCell[K, V] // the same records, once they have been grouped
	step    scheduler.Step
	states  *staterdd.Map[S]
	// onTimeFrom is the earliest event time that is not late.
	onTimeFrom int64

	out     []timed[E]
	late    []Pair[K, V]
	figures scheduler.Note

	// key is the key in hand, and encoded its encoding.
	key     K
	encoded []byte
	hasKey  bool
}

func (e *eventTask[K, V, S, E]) locate() string {
	if !e.hasKey {
		return ""
	}
	return keyText(e.key)
}

// take makes key the key in hand.
func (e *eventTask[K, V, S, E]) take(key K) {
	var err error
	e.key, e.hasKey = key, true
	e.encoded, err = e.op.table.Keys.Append(e.encoded[:0], key)
	e.Check(err)
}

// takeEncoded is take for a key that comes from a table.
func (e *eventTask[K, V, S, E]) takeEncoded(encoded []byte) {
	var err error
	e.encoded = append(e.encoded[:0], encoded...)
	e.key, err = e.op.table.Keys.Decode(e.encoded)
	e.hasKey = err == nil
	e.Check(err)
}

// eachOnTime gives fn the records that are not late, in arrival order.
func (e *eventTask[K, V, S, E]) eachOnTime(fn func(key K, value V, at int64)) {
	eachCell(e.records, e.task, func(records []staterdd.Record[K, timed[V]]) {
		e.figures.Records += int64(len(records))
		for i := range records {
			r := &records[i]
			if r.Value.Time < e.onTimeFrom {
				e.late = append(e.late, Pair[K, V]{Key: r.Key, Value: r.Value.Record})
				continue
			}
			e.Offset = r.Offset
			fn(r.Key, r.Value.Record, r.Value.Time)
		}
	})
}

// expire takes in hand each key whose entry has a time earlier than before, and
// calls fn, which decides what becomes of the entry.
func (e *eventTask[K, V, S, E]) expire(before int64, fn func(staterdd.Entry[S])) {
	if before == scheduler.Never {
		return
	}
	e.Check(e.states.Expire(before, func(key []byte, entry staterdd.Entry[S]) error {
		e.takeEncoded(key)
		fn(entry)
		return nil
	}))
}

// emit adds to the output, with an event time that is not late downstream.
func (e *eventTask[K, V, S, E]) emit(record E, at int64) {
	if at = max(at, e.step.Late); at == scheduler.Never {
		at = 0 // a call with no values, before there is a watermark
	}
	e.out = append(e.out, timed[E]{record, at})
}

// reject applies the bad-record policy to a value of the key in hand.
func (e *eventTask[K, V, S, E]) reject(value V, reason error) {
	e.Reject(e.op.vertex.id.Name, fmt.Sprintf("%+v", Pair[K, V]{Key: e.key, Value: value}), reason)
}
