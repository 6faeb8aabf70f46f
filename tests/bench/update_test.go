package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/statespec"
)

const updatesPerBatch = 30_000

type keyedUpdate = dstream.Pair[int64, int64]

// BenchmarkUpdateCost times a batch of 30,000 updates to random keys, with each
// operator and at each size of state. It writes no checkpoint. Run it with a
// fixed count, such as -benchtime 10x, as loading the state takes long.
func BenchmarkUpdateCost(b *testing.B) {
	for _, keys := range []int64{250_000, 1_000_000, 10_000_000} {
		b.Run(fmt.Sprintf("keys=%d/MapWithState", keys), func(b *testing.B) { timeUpdates(b, keys, sumsByMapWithState) })
		b.Run(fmt.Sprintf("keys=%d/UpdateStateByKey", keys), func(b *testing.B) { timeUpdates(b, keys, sumsByUpdateState) })
	}
}

func sumsByMapWithState(in dstream.Stream[keyedUpdate], keys int64) *dstream.DStream[keyedUpdate] {
	spec := statespec.Function(func(key, n int64, sum *statespec.State[int64]) (keyedUpdate, bool) {
		sum.Update(sum.GetOrElse(0) + n)
		return keyedUpdate{Key: key, Value: sum.GetOrElse(0)}, true
	}).InitialStateFrom(func(yield func(statespec.Initial[int64, int64], error) bool) {
		for key := range keys {
			if !yield(statespec.Initial[int64, int64]{Key: key}, nil) {
				return
			}
		}
	})
	return dstream.MapWithState(in, spec).DStream
}

func sumsByUpdateState(in dstream.Stream[keyedUpdate], keys int64) *dstream.DStream[keyedUpdate] {
	return dstream.UpdateStateByKey(in, func(values []int64, sum int64, _ bool) (int64, bool) {
		for _, n := range values {
			sum += n
		}
		return sum, true
	}).InitialStateFrom(func(yield func(keyedUpdate, error) bool) {
		for key := range keys {
			if !yield(keyedUpdate{Key: key}, nil) {
				return
			}
		}
	}).DStream
}

// timeUpdates runs one batch to warm up, and times the next b.N.
func timeUpdates(b *testing.B, keys int64, sums func(dstream.Stream[keyedUpdate], int64) *dstream.DStream[keyedUpdate]) {
	seeds := make([][]uint64, 1+b.N)
	for i := range seeds {
		seeds[i] = []uint64{uint64(i)}
	}
	ssc := dstream.NewContext(time.Second)
	updates := dstream.FlatMapTo(dstream.QueueStream(ssc, dstream.QueueOf(seeds...)), func(seed uint64, emit func(keyedUpdate)) {
		rng := rand.New(rand.NewPCG(seed, 0))
		for range updatesPerBatch {
			emit(keyedUpdate{Key: rng.Int64N(keys), Value: 1})
		}
	})
	sums(updates, keys).ForeachRDD(func(_ context.Context, rdd dstream.RDD[keyedUpdate], batch dstream.Batch) error {
		switch batch.Number {
		case 1:
			b.ResetTimer()
		case uint64(len(seeds)):
			b.StopTimer()
			b.ReportMetric(float64(rdd.Count()), "outputs/op")
		}
		return nil
	})
	require.NoError(b, ssc.Run(b.Context()))
}
