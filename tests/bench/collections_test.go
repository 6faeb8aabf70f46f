package bench

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
)

// BenchmarkCollectionCheckpoints fills 100 keys with 100,000 elements each, and
// then adds 1,000 a batch. It compares the largest checkpoint of that second
// phase, ten batches' worth, with all that the first phase wrote.
func BenchmarkCollectionCheckpoints(b *testing.B) {
	type handle = *dstream.Handle[int, struct{}]
	list := dstream.NewListState[int, int64]("list")
	set := dstream.NewMapState[int, int64, struct{}]("set")
	b.Run("list", func(b *testing.B) {
		measureCollection(b, dstream.NewProcessor(func(_ int, values []int64, h handle, _ func(int)) {
			list.Of(h).Append(values...)
		}).With(list))
	})
	b.Run("map", func(b *testing.B) {
		measureCollection(b, dstream.NewProcessor(func(_ int, values []int64, h handle, _ func(int)) {
			for _, v := range values {
				set.Of(h).Put(v, struct{}{})
			}
		}).With(set))
	})
}

func measureCollection(b *testing.B, p dstream.Processor[int, int64, struct{}, int]) {
	const keys, elements, fillBatches, added, steadyBatches = 100, 100_000, 10, 1000, 50
	for b.Loop() {
		var spans [][][2]int64 // each batch is one range of element numbers
		for i, next := 0, int64(0); i < fillBatches+steadyBatches; i++ {
			size := int64(added)
			if i < fillBatches {
				size = keys * elements / fillBatches
			}
			spans, next = append(spans, [][2]int64{{next, next + size}}), next+size
		}
		var whole, largest int64
		ssc := dstream.NewContext(time.Second, dstream.WithCheckpointDir(b.TempDir()), dstream.WithListener(dstream.Listener{
			OnBatch: func(info dstream.BatchInfo) {
				if info.Number <= fillBatches {
					whole += info.CheckpointBytes
				} else {
					largest = max(largest, info.CheckpointBytes)
				}
			},
		}))
		pairs := dstream.FlatMapTo(dstream.QueueStream(ssc, dstream.QueueOf(spans...)), func(span [2]int64, emit func(dstream.Pair[int, int64])) {
			for n := span[0]; n < span[1]; n++ {
				emit(dstream.Pair[int, int64]{Key: int(n % keys), Value: n})
			}
		})
		dstream.TransformWithState(pairs, p).State()
		require.NoError(b, ssc.Run(b.Context()))
		require.Positive(b, largest)
		require.Less(b, largest, whole/100)
		b.ReportMetric(float64(whole)/1e6, "state-MB")
		b.ReportMetric(float64(largest)/1e3, "checkpoint-kB")
		b.ReportMetric(100*float64(largest)/float64(whole), "%-of-state")
	}
}
