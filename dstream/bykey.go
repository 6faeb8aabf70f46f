package dstream

// MapValues returns the stream of each pair's key with fn's result for its value.
//
// Spark equivalent: PairDStreamFunctions.mapValues.
func MapValues[K comparable, V, U any](pairs Stream[Pair[K, V]], fn func(V) U) *DStream[Pair[K, U]] {
	return fuse(pairs, "mapValues", func(t *task, feed func(func(Pair[K, V])), emit func(Pair[K, U])) {
		hand := watchKeys[K](t)
		feed(func(pair Pair[K, V]) {
			hand.take(pair.Key)
			result := fn(pair.Value)
			hand.drop()
			emit(Pair[K, U]{Key: pair.Key, Value: result})
		})
	}).needs(fn != nil)
}

// FlatMapValues returns the stream of each pair's key with each of fn's results
// for its value.
//
// Spark equivalent: PairDStreamFunctions.flatMapValues.
func FlatMapValues[K comparable, V, U any](pairs Stream[Pair[K, V]], fn func(V) []U) *DStream[Pair[K, U]] {
	return fuse(pairs, "flatMapValues", func(t *task, feed func(func(Pair[K, V])), emit func(Pair[K, U])) {
		hand := watchKeys[K](t)
		feed(func(pair Pair[K, V]) {
			hand.take(pair.Key)
			results := fn(pair.Value)
			hand.drop()
			for _, result := range results {
				emit(Pair[K, U]{Key: pair.Key, Value: result})
			}
		})
	}).needs(fn != nil)
}

// ReduceByKey returns, for each key of a batch, its values reduced to one. Each
// partition is reduced before the shuffle, so reduce has to be associative. It
// need not be commutative: its first argument stands for the earlier records.
// It may change its arguments if nothing else reads the stream.
//
// Spark equivalent: PairDStreamFunctions.reduceByKey.
func ReduceByKey[K comparable, V any](pairs Stream[Pair[K, V]], reduce func(V, V) V) *DStream[Pair[K, V]] {
	in := pairs.stream()
	return mergeByKey("reduceByKey", combinedByKey(viewOf(in), unchanged, reduce), unchanged, reduce).needs(reduce != nil)
}

// CombineByKey is [ReduceByKey] for a result of another type than the values.
// Within a partition, create is given a key's first value and mergeValue each
// later one. After the shuffle, mergeCombiners joins the results, in order.
//
// Spark equivalent: PairDStreamFunctions.combineByKey.
func CombineByKey[K comparable, V, C any](
	pairs Stream[Pair[K, V]], create func(V) C, mergeValue func(C, V) C, mergeCombiners func(C, C) C,
) *DStream[Pair[K, C]] {
	out := mergeByKey("combineByKey", combinedByKey(viewOf(pairs.stream()), create, mergeValue), unchanged, mergeCombiners)
	return out.needs(create != nil && mergeValue != nil && mergeCombiners != nil)
}

// GroupByKey returns, for each key of a batch, its values in order of arrival.
//
// Spark equivalent: PairDStreamFunctions.groupByKey.
func GroupByKey[K comparable, V any](pairs Stream[Pair[K, V]]) *DStream[Pair[K, []V]] {
	return mergeByKey("groupByKey", viewOf(pairs.stream()),
		func(first V) []V { return []V{first} },
		func(values []V, next V) []V { return append(values, next) })
}

// CountByValue returns each distinct record of a batch with the number of times
// that it occurs. T has to be a type that a key could have; see [MapWithState].
//
// Spark equivalent: DStream.countByValue.
func CountByValue[T comparable](in Stream[T]) *DStream[Pair[T, int64]] {
	return mergeByKey("countByValue", countedByValue(viewOf(in.stream())), unchanged, addCounts)
}

// countedByValue is a view of in with each partition's records counted.
func countedByValue[T comparable](in view[T]) view[Pair[T, int64]] {
	ones := through(in, func(_ *task, feed func(func(T)), emit func(Pair[T, int64])) {
		feed(func(record T) { emit(Pair[T, int64]{Key: record, Value: 1}) })
	})
	return combinedByKey(ones, unchanged, addCounts)
}

// mergeByKey is the operator that shuffles in and folds each key's values.
func mergeByKey[K comparable, V, C any](kind string, in view[Pair[K, V]], create func(V) C, merge func(C, V) C) *DStream[Pair[K, C]] {
	v := in.vertex.ssc.newVertex(kind, in.vertex)
	to := byHash[K](v)
	records := shuffle(v, in, to)
	return produce(v, to.count, func(t *task, out []Pair[K, C]) []Pair[K, C] {
		list := keyedList[K, C]{pairs: out}
		eachShuffled(t, records, combiner(t, &list, create, merge))
		return list.pairs
	})
}
