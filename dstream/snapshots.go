package dstream

import (
	"iter"

	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
)

// snapshotsOf returns the stream of a table's states after each of its operator's
// batches. It reads the table in place, and so needs no memory of its own.
func snapshotsOf[K comparable, S any](t *table[K, S]) *DStream[Pair[K, S]] {
	partition := func(p int) iter.Seq[Pair[K, S]] {
		return func(yield func(Pair[K, S]) bool) {
			for key, entry := range t.Partition(p).Sorted() {
				if !entry.Exists {
					continue
				}
				pair, err := pairOf(t, key, entry.State)
				if err != nil {
					scheduler.Abort(err)
				}
				if !yield(pair) {
					return
				}
			}
		}
	}
	d := newStream[Pair[K, S]](t.owner.ssc.newVertex("stateSnapshots", t.owner))
	d.vertex.repeats = true
	d.parts = t.owner.partitions
	d.read = func(tk *task, p int, emit func(Pair[K, S])) {
		tk.Label, tk.Lane = "", ""
		for pair := range partition(p) {
			emit(pair)
		}
	}
	d.rdd = func() RDD[Pair[K, S]] {
		partitions := make([]iter.Seq[Pair[K, S]], t.NumPartitions())
		for p := range partitions {
			partitions[p] = partition(p)
		}
		return staterdd.StreamedRDD(partitions...)
	}
	return d
}
