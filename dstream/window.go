package dstream

import (
	"cmp"
	"slices"
	"time"

	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
)

// WindowedDStream is a stream that has a batch for each window. What the windows
// hold is checkpointed state, and is only good for one length, one slide and one
// slide of the parent: after a change, Start returns [ErrIncompatible] unless
// the state is given up with [WithDropState].
//
// Spark equivalent: WindowedDStream and ReducedWindowedDStream.
type WindowedDStream[T any] struct {
	*DStream[T]
	keeper *vertex // the one with the state
}

// Name names the window's state; see [DStream.Name].
func (d *WindowedDStream[T]) Name(name string) *WindowedDStream[T] {
	d.keeper.rename(name)
	return d
}

// Checkpoint sets how often the window asks for a checkpoint. The interval is a
// multiple of the slide. The default is the context's multiplier, 10, times the
// slide of the stream that the window reads.
//
// Spark equivalent: DStream.checkpoint.
func (d *WindowedDStream[T]) Checkpoint(interval time.Duration) *WindowedDStream[T] {
	v := d.keeper
	v.checkpointEvery(interval)
	v.operator.Every *= v.period() / v.parents[0].period() // it counts the batches that it reads
	return d
}

// Window returns the stream that has, at each time T that is a multiple of slide,
// the records of in's batches with T-length < time <= T, oldest batch first.
// Both durations are positive multiples of in's slide. If slide is the longer,
// some batches are in no window.
//
// The window keeps a copy of each record, so T has to be a type that a state
// could have; see [MapWithState]. Each slide costs what its window holds: to
// aggregate, prefer [ReduceByKeyAndWindow] or [ReduceByWindow].
//
// Spark equivalent: DStream.window.
func Window[T any](in Stream[T], length, slide time.Duration) *WindowedDStream[T] {
	v, span := newWindowVertex("window", in.stream().vertex, length, slide)
	w := &recordWindow[T]{v: v, span: span, chunks: newTable[windowChunkID, []T](v, ""), due: newExchange[Pair[windowChunkID, []T]]()}
	arrivals := shuffle(v, through(viewOf(in.stream()), w.cut), w.chunks.placement())
	v.addStage(&stage{
		tasks: v.partitions, outputs: []outlet{{w.due.grid, v.partitions}},
		run: func(t *task) {
			w.store(t, arrivals)
			fill(w.due, t, func(cells [][]Pair[windowChunkID, []T]) { w.slide(t, cells) })
		},
	})
	return &WindowedDStream[T]{produce(v, v.partitions, w.assemble), v}
}

// GroupByKeyAndWindow is [GroupByKey] over a [Window].
//
// Spark equivalent: PairDStreamFunctions.groupByKeyAndWindow.
func GroupByKeyAndWindow[K comparable, V any](pairs Stream[Pair[K, V]], length, slide time.Duration) *WindowedDStream[Pair[K, []V]] {
	window := Window(pairs, length, slide)
	return &WindowedDStream[Pair[K, []V]]{GroupByKey(window), window.keeper}
}

// recordWindow keeps records in chunks that never change, so that a checkpoint
// has only the new ones to write. Chunks are stored by hash, and emitted by
// time: each partition of a window is a stretch of it, which keeps the order.
type recordWindow[T any] struct {
	v      *vertex
	span   windowSpan
	chunks *table[windowChunkID, []T]
	due    exchange[Pair[windowChunkID, []T]]
}

// windowChunkID sorts in order of arrival.
type windowChunkID struct {
	Time             int64
	Partition, Index int
}

const windowChunkSize = 512

// cut turns a partition of the input into chunks.
func (w *recordWindow[T]) cut(t *task, feed func(func(T)), emit func(Pair[windowChunkID, []T])) {
	if w.span.lastEnd(t.Plan.Time) < t.Plan.Time {
		feed(func(T) {})
		return
	}
	id, clone := windowChunkID{Time: t.Plan.Time, Partition: t.Index}, clonerOf(w.chunks)
	var records []T
	flush := func() {
		emit(Pair[windowChunkID, []T]{Key: id, Value: clone(records)})
		id.Index, records = id.Index+1, records[:0]
	}
	feed(func(record T) {
		if records = append(records, record); len(records) == windowChunkSize {
			flush()
		}
	})
	if len(records) > 0 {
		flush()
	}
}

func (w *recordWindow[T]) store(t *task, arrivals exchange[staterdd.Record[windowChunkID, []T]]) {
	count := 0
	eachShuffled(t, arrivals, func(id windowChunkID, records []T) {
		key, err := w.chunks.Keys.Append(nil, id)
		t.Check(err)
		w.chunks.Partition(t.Index).Put(key, staterdd.Entry[[]T]{State: records, Exists: true, Time: staterdd.NoTime})
		count += len(records)
	})
	noteWindowed(t, w.v, count)
}

// slide hands on the chunks of the window that ends now, if one does, and
// removes those that no later window holds.
func (w *recordWindow[T]) slide(t *task, cells [][]Pair[windowChunkID, []T]) {
	now, stored := t.Plan.Time, w.chunks.Partition(t.Index)
	if !w.span.endsAt(now) {
		return
	}
	stretch := (w.span.length-1)/int64(len(cells)) + 1
	for key, entry := range stored.Sorted() {
		id, err := w.chunks.Keys.Decode(key)
		t.Check(err)
		if into := id.Time - (now - w.span.length) - 1; into >= 0 {
			cell := &cells[into/stretch]
			*cell = append(*cell, Pair[windowChunkID, []T]{Key: id, Value: entry.State})
		}
		if w.span.lastEnd(id.Time) <= now {
			stored.Remove(key)
		}
	}
}

// assemble appends copies of the records of the task's stretch, in order.
func (w *recordWindow[T]) assemble(t *task, out []T) []T {
	var chunks []Pair[windowChunkID, []T]
	eachCell(w.due, t, func(more []Pair[windowChunkID, []T]) { chunks = append(chunks, more...) })
	slices.SortFunc(chunks, func(a, b Pair[windowChunkID, []T]) int {
		return cmp.Or(cmp.Compare(a.Key.Time, b.Key.Time), a.Key.Partition-b.Key.Partition, a.Key.Index-b.Key.Index)
	})
	clone := clonerOf(w.chunks)
	for _, chunk := range chunks {
		out = append(out, clone(chunk.Value)...)
	}
	return out
}

// clonerOf returns a function that copies a table's states deeply, and costs
// nothing if assignment does that. It is for one goroutine.
func clonerOf[K comparable, S any](of *table[K, S]) func(S) S {
	if of.States.Flat() {
		return unchanged[S]
	}
	original := new(S) // or each call's argument would be moved to the heap
	return func(state S) S {
		*original = state
		clone, err := of.States.Clone(original)
		if err != nil {
			scheduler.Abort(err)
		}
		return clone
	}
}
