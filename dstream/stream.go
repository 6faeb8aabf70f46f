package dstream

import (
	"context"
	"time"

	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
	"github.com/trackstate/trackstate/statespec"
)

// Pair has the fields Key and Value. It is the element of a keyed stream.
type Pair[K, V any] = statespec.Pair[K, V]

// RDD is one batch of a stream, valid until the call that is given it returns.
// Range over its All method, or Collect it into a slice; see [staterdd.RDD].
type RDD[T any] = staterdd.RDD[T]

// Stream is what operators accept: a [DStream], or any of this package's types
// that embed one. It has DStream's outputs, so a function that builds a pipeline
// can return it and leave the choice of a sink to its caller.
type Stream[T any] interface {
	Print(n int) Output
	SaveAsTextFiles(dir, extension string) Output
	SaveTo(sink Sink[T]) Output
	ForeachRDD(fn func(ctx context.Context, rdd RDD[T], batch Batch) error) Output

	stream() *DStream[T]
}

// DStream is a sequence of batches of T. However many operators read a stream,
// each of its batches is computed once.
//
// Spark equivalent: DStream.
type DStream[T any] struct {
	// vertex is not embedded, as its methods would be compiled again for each T.
	vertex *vertex
	// parts returns how many partitions a batch has.
	parts func(plan *scheduler.Plan) int
	// read gives emit the records of partition p, in order. It may run users'
	// functions, and then is called once for each batch and partition.
	read func(t *task, p int, emit func(T))
	// rdd is set if the batch can be read again without running any of those.
	rdd func() RDD[T]
}

// task is the context of all code that handles records. Such code has no error
// result: it calls Fail or Check, which unwind to the scheduler.
type task = scheduler.Task

func (d *DStream[T]) stream() *DStream[T] { return d }

// Name names the source or operator that made the stream, and returns the
// stream. Under a name, stored state and positions are found again however the
// pipeline around them changes. The default is a kind and an ordinal, such as
// "file-1". A name has letters, digits, spaces and any of "-_.:".
func (d *DStream[T]) Name(name string) *DStream[T] {
	d.vertex.rename(name)
	return d
}

// Context returns the context that the stream belongs to.
//
// Spark equivalent: DStream.context.
func (d *DStream[T]) Context() *Context { return d.vertex.ssc }

// SlideDuration returns the time from one of the stream's batches to the next.
//
// Spark equivalent: DStream.slideDuration.
func (d *DStream[T]) SlideDuration() time.Duration {
	return time.Duration(d.vertex.period()) * time.Millisecond
}

// newStream returns the stream of a vertex, for the caller to set parts and read.
//
//go:noinline
func newStream[T any](v *vertex) *DStream[T] {
	d := &DStream[T]{vertex: v}
	v.share = func() { share(d) }
	return d
}

// fuse is the primitive for operators that need no shuffle. The new stream has
// its parent's partitions, and runs inside the tasks of whatever reads it. For
// each partition, step is given feed, which it calls once to be handed the
// parent's records.
//
//go:noinline
func fuse[T, U any](parent Stream[T], kind string, step func(t *task, feed func(func(T)), emit func(U))) *DStream[U] {
	in := parent.stream()
	out := newStream[U](in.vertex.ssc.newVertex(kind, in.vertex))
	out.vertex.fused = true
	out.parts = func(plan *scheduler.Plan) int { return in.parts(plan) }
	out.read = func(t *task, p int, emit func(U)) {
		step(t, func(each func(T)) { in.read(t, p, each) }, emit)
	}
	return out
}

// view is a stream as one stage of an operator reads it, perhaps through steps
// that are part of that operator and so have no vertex of their own.
type view[T any] struct {
	vertex *vertex
	parts  func(plan *scheduler.Plan) int
	read   func(t *task, p int, emit func(T))
}

// viewOf looks up the stream's functions at each call, since share replaces them.
//
//go:noinline
func viewOf[T any](d *DStream[T]) view[T] {
	return view[T]{
		vertex: d.vertex,
		parts:  func(plan *scheduler.Plan) int { return d.parts(plan) },
		read:   func(t *task, p int, emit func(T)) { d.read(t, p, emit) },
	}
}

// through is [fuse] for a view.
//
//go:noinline
func through[T, U any](in view[T], step func(t *task, feed func(func(T)), emit func(U))) view[U] {
	return view[U]{in.vertex, in.parts, func(t *task, p int, emit func(U)) {
		step(t, func(each func(T)) { in.read(t, p, each) }, emit)
	}}
}

// produce is the primitive for operators that need a stage of their own,
// because they read a shuffle or keep state. The stage has parts(plan) tasks;
// each appends its partition of the new stream to out and returns it.
//
//go:noinline
func produce[T any](v *vertex, parts func(*scheduler.Plan) int, run func(t *task, out []T) []T) *DStream[T] {
	held := newExchange[T]()
	v.addStage(&stage{
		tasks: parts, outputs: []outlet{{held.grid, nil}},
		run: func(t *task) { fill(held, t, func(cells [][]T) { cells[0] = run(t, cells[0]) }) },
	})
	return streamOf(v, held)
}

// streamOf returns the stream whose partition i is what task i put in held.
//
//go:noinline
func streamOf[T any](v *vertex, held exchange[T]) *DStream[T] {
	d := newStream[T](v)
	d.parts = held.grid.height
	d.read = func(t *task, p int, emit func(T)) {
		t.Label, t.Lane = "", ""
		for _, record := range firstCell(held, p) {
			emit(record)
		}
	}
	d.rdd = func() RDD[T] { return rddOf(held) }
	return d
}

// located is a record with its offset in its split, and its event time.
type located[T any] struct {
	Record            T
	Offset, EventTime int64
}

// share makes a stream that has several readers compute each batch once.
func share[T any](d *DStream[T]) {
	if d.rdd != nil {
		return
	}
	held, compute := newExchange[located[T]](), d.read
	d.vertex.sharing = &stage{
		tasks: d.parts, outputs: []outlet{{held.grid, nil}}, reads: []*vertex{d.vertex},
		run: func(t *task) {
			fill(held, t, func(cells [][]located[T]) {
				compute(t, t.Index, func(record T) { cells[0] = append(cells[0], located[T]{record, t.Offset, t.EventTime}) })
			})
		},
	}
	d.vertex.addStage(d.vertex.sharing)
	d.read = func(t *task, p int, emit func(T)) {
		row := &held.grid.rows[p]
		t.Label, t.Lane = row.label, row.lane
		for _, l := range firstCell(held, p) {
			t.Offset, t.EventTime = l.Offset, l.EventTime
			emit(l.Record)
		}
		t.EventTime = scheduler.Never
	}
}

// collect returns a function that gives v each batch of in as an RDD, adding a
// stage to v if the batch would otherwise not be held anywhere. On a cluster it
// always does, as that stage is what sends the batch to where v runs.
func collect[T any](v *vertex, in *DStream[T]) func() RDD[T] {
	if in.rdd != nil && !v.ssc.isOnCluster() {
		return in.rdd
	}
	held := newExchange[T]()
	held.grid.collected = true
	v.addStage(&stage{
		tasks:   func(plan *scheduler.Plan) int { return in.parts(plan) },
		outputs: []outlet{{held.grid, nil}}, reads: []*vertex{in.vertex},
		run: func(t *task) {
			fill(held, t, func(cells [][]T) {
				in.read(t, t.Index, func(record T) { cells[0] = append(cells[0], record) })
			})
		},
	})
	return func() RDD[T] { return rddOf(held) }
}
