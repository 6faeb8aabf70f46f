package dstream

import (
	"iter"
	"slices"

	"github.com/trackstate/trackstate/scheduler"
)

// MapPartitions calls fn once for each partition of each batch, empty ones too,
// and returns the stream of what it yields. A nil result yields nothing. fn may
// range over its argument any number of times.
//
// Spark equivalent: DStream.mapPartitions.
func MapPartitions[T, U any](in Stream[T], fn func(iter.Seq[T]) iter.Seq[U]) *DStream[U] {
	return fuse(in, "mapPartitions", func(t *task, feed func(func(T)), emit func(U)) {
		if results := fn(slices.Values(wholePartition(t, feed))); results != nil {
			for result := range results {
				emit(result)
			}
		}
	}).needs(fn != nil)
}

// Glom returns one record for each partition, empty ones too: its records.
//
// Spark equivalent: DStream.glom.
func Glom[T any](in Stream[T]) *DStream[[]T] {
	return fuse(in, "glom", func(t *task, feed func(func(T)), emit func([]T)) {
		emit(wholePartition(t, feed))
	})
}

func wholePartition[T any](t *task, feed func(func(T))) (records []T) {
	feed(func(record T) { records = append(records, record) })
	t.Label = "" // what follows is about no single record
	return records
}

// Repartition deals each batch's records out to n partitions in turn, to spread
// slow functions over more cores. That changes the order of the records, also
// of those with one key, though in the same way in every run.
//
// Spark equivalent: DStream.repartition.
func Repartition[T any](in Stream[T], n int) *DStream[T] {
	from := in.stream()
	v := from.vertex.ssc.newVertex("repartition", from.vertex)
	v.require(n > 0 && n <= maxPartitions, "the partition count is %d; want 1 to %d", n, maxPartitions)
	return concatCells(v, dealOut(v, from, n), func(*scheduler.Plan) int { return n })
}

// dealOut adds to v a stage that deals each partition of in out to n cells.
func dealOut[T any](v *vertex, in *DStream[T], n int) exchange[T] {
	x := newExchange[T]()
	v.addStage(&stage{
		tasks:   func(plan *scheduler.Plan) int { return in.parts(plan) },
		outputs: []outlet{{x.grid, func(*scheduler.Plan) int { return n }}}, reads: []*vertex{in.vertex},
		run: func(t *task) {
			fill(x, t, func(cells [][]T) {
				next := t.Index % n
				in.read(t, t.Index, func(record T) {
					cells[next] = append(cells[next], record)
					if next++; next == n {
						next = 0
					}
				})
			})
		},
	})
	return x
}

// concatCells returns the stream whose partition i is cell i of each row of x.
func concatCells[T any](v *vertex, x exchange[T], parts func(*scheduler.Plan) int) *DStream[T] {
	return produce(v, parts, func(t *task, out []T) []T {
		eachCell(x, t, func(records []T) { out = append(out, records...) })
		return out
	})
}
