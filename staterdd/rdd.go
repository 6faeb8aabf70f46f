package staterdd

import (
	"iter"
	"slices"
)

// RDD is one batch of a stream, in partitions. One that the engine passes to a
// function is valid until that function returns; until then it may be read any
// number of times, from any goroutine. The zero RDD is empty.
//
// Spark equivalent: RDD.
type RDD[T any] struct {
	held     [][]T
	streamed []iter.Seq[T]
}

// NewRDD returns an RDD with these partitions, which it does not copy.
//
// Spark equivalent: SparkContext.parallelize.
func NewRDD[T any](partitions ...[]T) RDD[T] { return RDD[T]{held: partitions} }

// StreamedRDD returns an RDD whose partitions are produced each time that they
// are read, so that they need not fit in memory.
func StreamedRDD[T any](partitions ...iter.Seq[T]) RDD[T] { return RDD[T]{streamed: partitions} }

// NumPartitions returns the number of partitions, empty ones included.
//
// Spark equivalent: RDD.getNumPartitions.
func (r RDD[T]) NumPartitions() int { return len(r.held) + len(r.streamed) }

// Partition yields the records of partition i, from 0 to NumPartitions()-1.
//
// Spark equivalent: the iterator of RDD.foreachPartition.
func (r RDD[T]) Partition(i int) iter.Seq[T] {
	if r.streamed != nil {
		return r.streamed[i]
	}
	return slices.Values(r.held[i])
}

// All yields every record, partition by partition.
//
// Spark equivalent: RDD.toLocalIterator.
func (r RDD[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, partition := range r.held {
			for _, record := range partition {
				if !yield(record) {
					return
				}
			}
		}
		for _, partition := range r.streamed {
			for record := range partition {
				if !yield(record) {
					return
				}
			}
		}
	}
}

// Collect returns every record in a new slice, which the caller may keep.
//
// Spark equivalent: RDD.collect.
func (r RDD[T]) Collect() []T {
	if r.streamed != nil {
		return slices.Collect(r.All())
	}
	return slices.Concat(r.held...)
}

// Count returns the number of records.
//
// Spark equivalent: RDD.count.
func (r RDD[T]) Count() int {
	n := 0
	for _, partition := range r.held {
		n += len(partition)
	}
	for _, partition := range r.streamed {
		for range partition {
			n++
		}
	}
	return n
}

// IsEmpty reports whether there is no record.
//
// Spark equivalent: RDD.isEmpty.
func (r RDD[T]) IsEmpty() bool {
	for range r.All() {
		return false
	}
	return true
}
