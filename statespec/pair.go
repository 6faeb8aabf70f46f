package statespec

// Pair is a key with a value: the element of a keyed stream.
//
// Spark equivalent: Tuple2.
type Pair[K, V any] struct {
	Key   K
	Value V
}

// Partitioner places keys in partitions. Stored state does not depend on it,
// so it may change between runs.
//
// Spark equivalent: Partitioner.
type Partitioner[K comparable] interface {
	// NumPartitions returns a positive number, always the same.
	NumPartitions() int
	// Partition returns a number from 0 to NumPartitions()-1, always the same
	// for one key. It is called concurrently.
	Partition(key K) int
}
