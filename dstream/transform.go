package dstream

import (
	"slices"
	"time"

	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
)

// NewRDD returns an RDD with these partitions, which it does not copy: the
// result of a function given to [Transform].
//
// Spark equivalent: SparkContext.parallelize.
func NewRDD[T any](partitions ...[]T) RDD[T] { return staterdd.NewRDD(partitions...) }

// Transform calls fn with each whole batch and its time, empty ones too, and
// returns the stream of the results. It is for what needs all of a batch at
// once, such as sorting. An error fails the batch. fn runs again in recovery,
// and has to give the same result then.
//
// The stream has the context's partition count. fn's partitions keep their
// order and are never split; if there are more of them, neighbours are joined.
//
// Spark equivalent: DStream.transform.
func Transform[T, U any](in Stream[T], fn func(rdd RDD[T], batchTime time.Time) (RDD[U], error)) *DStream[U] {
	from := in.stream()
	v := from.vertex.ssc.newVertex("transform", from.vertex)
	batch := dealOut(v, from, 1)
	return transformWhole(v, func(at time.Time) (RDD[U], error) { return fn(rddOf(batch), at) }).needs(fn != nil)
}

// TransformWith is [Transform] for two streams with one context and one slide.
//
// Spark equivalent: DStream.transformWith.
func TransformWith[A, B, U any](first Stream[A], second Stream[B], fn func(a RDD[A], b RDD[B], batchTime time.Time) (RDD[U], error)) *DStream[U] {
	v := first.stream().vertex.ssc.newVertex("transformWith", first.stream().vertex, second.stream().vertex)
	a, b := dealOut(v, first.stream(), 1), dealOut(v, second.stream(), 1)
	return transformWhole(v, func(at time.Time) (RDD[U], error) { return fn(rddOf(a), rddOf(b), at) }).needs(fn != nil)
}

// transformWhole adds to v a stage whose one task calls compute, and returns
// the stream of its results.
func transformWhole[U any](v *vertex, compute func(time.Time) (RDD[U], error)) *DStream[U] {
	parts := func(plan *scheduler.Plan) int { return plan.Partitions }
	results := newExchange[U]()
	v.addStage(&stage{
		tasks: onePartition, outputs: []outlet{{results.grid, parts}},
		run: func(t *task) {
			rdd, err := compute(time.UnixMilli(t.Plan.Time).UTC())
			t.Check(err)
			fill(results, t, func(cells [][]U) {
				n := rdd.NumPartitions()
				for p := range n {
					cell := p * min(len(cells), n) / n
					cells[cell] = slices.AppendSeq(cells[cell], rdd.Partition(p))
				}
			})
		},
	})
	return concatCells(v, results, parts)
}
