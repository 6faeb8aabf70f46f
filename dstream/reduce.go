package dstream

// Count returns the stream whose every batch has one record: the number of
// records in that batch of in, which may be 0.
//
// Spark equivalent: DStream.count.
func Count[T any](in Stream[T]) *DStream[int64] {
	out := mergeWhole("count", countedWhole(viewOf(in.stream())), addCounts, 0)
	out.vertex.repeats = true
	return out
}

// Reduce returns each batch reduced to one record, or to none if it is empty.
// The rules for reduce are those of [ReduceByKey].
//
// Spark equivalent: DStream.reduce.
func Reduce[T any](in Stream[T], reduce func(T, T) T) *DStream[T] {
	return mergeWhole("reduce", combinedWhole(viewOf(in.stream()), unchanged, reduce), reduce).needs(reduce != nil)
}

// countedWhole is a view of in with the size of each partition that has records.
func countedWhole[T any](in view[T]) view[Pair[wholeKey, int64]] {
	return combinedWhole(in, func(T) int64 { return 1 }, func(n int64, _ T) int64 { return n + 1 })
}

// mergeWhole is the operator that reduces its partitions' results to one,
// starting from the seed if there is one.
func mergeWhole[T any](kind string, in view[Pair[wholeKey, T]], reduce func(T, T) T, seed ...T) *DStream[T] {
	v := in.vertex.ssc.newVertex(kind, in.vertex)
	to := byHash[wholeKey](v)
	to.count = onePartition
	partials := shuffle(v, in, to)
	return produce(v, onePartition, func(t *task, out []T) []T {
		out = append(out, seed...)
		eachShuffled(t, partials, func(_ wholeKey, partial T) {
			if len(out) == 0 {
				out = append(out, partial)
			} else {
				out[0] = reduce(out[0], partial)
			}
		})
		return out
	})
}

func addCounts(a, b int64) int64      { return a + b }
func subtractCounts(a, b int64) int64 { return a - b }
