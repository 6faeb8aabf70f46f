package dstream

import "time"

// ReduceByKeyAndWindow returns, for each key that has records in a [Window], its
// values reduced to one. It keeps a partial result for each key and slide, not
// the records, and a slide takes a few calls of reduce for each key on average,
// however long the window is.
//
// reduce has to be associative. It need not be commutative: its first argument
// stands for the earlier records. It is given copies, which it may change and
// return. V has to be a type that a state could have; see [MapWithState].
//
// Spark equivalent: PairDStreamFunctions.reduceByKeyAndWindow.
func ReduceByKeyAndWindow[K comparable, V any](pairs Stream[Pair[K, V]], reduce func(V, V) V, length, slide time.Duration) *WindowedDStream[Pair[K, V]] {
	return reducePairsInWindow(pairs, windowFuncs[K, V]{reduce: reduce}, length, slide)
}

// ReduceByKeyAndWindowWithInverse is [ReduceByKeyAndWindow] with a function that
// takes the oldest records out of a total: inverse(reduce(a, b), a) is b. That
// pays where results grow, as maps of counts do.
//
// A key whose records have all left stays, with the value that inverse leaves,
// such as 0. keep, which may be nil, says which results are emitted; a key that
// it refuses is forgotten once it has no record in the window.
//
// Spark equivalent: PairDStreamFunctions.reduceByKeyAndWindow with invReduceFunc
// and filterFunc, which miscounts if keep refuses a key that has records or if
// slide exceeds length. The result here is always that of the window's records.
func ReduceByKeyAndWindowWithInverse[K comparable, V any](
	pairs Stream[Pair[K, V]], reduce, inverse func(V, V) V, length, slide time.Duration, keep func(K, V) bool,
) *WindowedDStream[Pair[K, V]] {
	out := reducePairsInWindow(pairs, windowFuncs[K, V]{reduce, inverse, keep}, length, slide)
	out.needs(inverse != nil)
	return out
}

// ReduceByWindow returns each [Window] reduced to one record, or to none if it
// is empty. The rules and the cost are those of [ReduceByKeyAndWindow].
//
// Spark equivalent: DStream.reduceByWindow.
func ReduceByWindow[T any](in Stream[T], reduce func(T, T) T, length, slide time.Duration) *WindowedDStream[T] {
	return reduceAllInWindow(in, windowFuncs[wholeKey, T]{reduce: reduce}, length, slide)
}

// ReduceByWindowWithInverse is [ReduceByKeyAndWindowWithInverse] for a stream as
// a whole. It emits nothing until a window has had a record, and from then on
// one record for every window, empty ones too.
//
// Spark equivalent: DStream.reduceByWindow with invReduceFunc.
func ReduceByWindowWithInverse[T any](in Stream[T], reduce, inverse func(T, T) T, length, slide time.Duration) *WindowedDStream[T] {
	out := reduceAllInWindow(in, windowFuncs[wholeKey, T]{reduce: reduce, inverse: inverse}, length, slide)
	out.needs(inverse != nil)
	return out
}

// CountByWindow returns the number of records in each [Window]. As in Spark, it
// emits nothing until a window has had a record, and then 0 for an empty one.
// It keeps only counts, so T may be any type.
//
// Spark equivalent: DStream.countByWindow.
func CountByWindow[T any](in Stream[T], length, slide time.Duration) *WindowedDStream[int64] {
	funcs := windowFuncs[wholeKey, int64]{reduce: addCounts, inverse: subtractCounts}
	w := newReducingWindow("countByWindow", in.stream().vertex, funcs, length, slide)
	return wholeWindowResults(w, countedWhole(viewOf(in.stream())))
}

// CountByValueAndWindow is [CountByValue] for each [Window]. It keeps only counts.
//
// Spark equivalent: DStream.countByValueAndWindow.
func CountByValueAndWindow[T comparable](in Stream[T], length, slide time.Duration) *WindowedDStream[Pair[T, int64]] {
	funcs := windowFuncs[T, int64]{addCounts, subtractCounts, func(_ T, n int64) bool { return n != 0 }}
	w := newReducingWindow("countByValueAndWindow", in.stream().vertex, funcs, length, slide)
	return keyedWindowResults(w, countedByValue(viewOf(in.stream())))
}

func reducePairsInWindow[K comparable, V any](pairs Stream[Pair[K, V]], funcs windowFuncs[K, V], length, slide time.Duration) *WindowedDStream[Pair[K, V]] {
	w := newReducingWindow("reduceByKeyAndWindow", pairs.stream().vertex, funcs, length, slide)
	copies := through(viewOf(pairs.stream()), func(_ *task, feed func(func(Pair[K, V])), emit func(Pair[K, V])) {
		clone := clonerOf(w.panes)
		feed(func(pair Pair[K, V]) { emit(Pair[K, V]{Key: pair.Key, Value: clone(pair.Value)}) })
	})
	return keyedWindowResults(w, combinedByKey(copies, unchanged, funcs.reduce))
}

func reduceAllInWindow[T any](in Stream[T], funcs windowFuncs[wholeKey, T], length, slide time.Duration) *WindowedDStream[T] {
	w := newReducingWindow("reduceByWindow", in.stream().vertex, funcs, length, slide)
	copies := through(viewOf(in.stream()), func(_ *task, feed func(func(T)), emit func(T)) {
		clone := clonerOf(w.panes)
		feed(func(record T) { emit(clone(record)) })
	})
	return wholeWindowResults(w, combinedWhole(copies, unchanged, funcs.reduce))
}

func keyedWindowResults[K comparable, V any](w *reducingWindow[K, V], partials view[Pair[K, V]]) *WindowedDStream[Pair[K, V]] {
	return windowResults(w, partials, func(key K, value V) Pair[K, V] { return Pair[K, V]{Key: key, Value: value} })
}

func wholeWindowResults[V any](w *reducingWindow[wholeKey, V], partials view[Pair[wholeKey, V]]) *WindowedDStream[V] {
	w.v.operator.Partitions = 1
	return windowResults(w, partials, func(_ wholeKey, value V) V { return value })
}
