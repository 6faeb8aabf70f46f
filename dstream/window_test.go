package dstream_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/dstreamtest"
	"github.com/trackstate/trackstate/scheduler"
)

func addInts(a, b int) int { return a + b }

func windowOf(length, slide time.Duration) dstreamtest.Pipeline[int, int] {
	return func(_ *dstream.Context, in *dstream.DStream[int]) dstream.Stream[int] {
		return dstream.Window(in, length, slide).Name("recent")
	}
}

// recordByTime adds an output that notes each batch as "seconds:records".
func recordByTime[T any](in *dstream.DStream[T]) *[]string {
	var got []string
	in.ForeachRDD(func(_ context.Context, rdd dstream.RDD[T], batch dstream.Batch) error {
		got = append(got, fmt.Sprint(batch.Time.Unix(), ":", rdd.Collect()))
		return nil
	})
	return &got
}

func TestWindowKeepsOrderAcrossChunksAndPartitions(t *testing.T) {
	h := dstreamtest.New(t, time.Second, func(_ *dstream.Context, in *dstream.DStream[int]) dstream.Stream[int] {
		low, high := in.Filter(func(n int) bool { return n%3000 < 1500 }), in.Filter(func(n int) bool { return n%3000 >= 1500 })
		return dstream.Window(dstream.Union(low, high), 2*time.Second, time.Second)
	}, dstream.WithPartitions(5))
	all := make([]int, 9000)
	for i := range all {
		all[i] = i
	}
	require.Equal(t, all[:3000], h.Step(all[:3000]...))
	h.Crash(0)
	require.Equal(t, all[:6000], h.Step(all[3000:6000]...))
	require.Equal(t, all[3000:], h.Step(all[6000:]...))
}

func TestWindowedRecordsMayBeChangedDownstream(t *testing.T) {
	h := dstreamtest.New(t, time.Second, func(_ *dstream.Context, in *dstream.DStream[[]int]) dstream.Stream[int] {
		return dstream.Map(dstream.Window(in, 2*time.Second, time.Second), func(record []int) int {
			record[0]++
			return record[0]
		})
	})
	require.Equal(t, []int{2}, h.Step([]int{1}))
	require.Equal(t, []int{2}, h.Step())
}

func TestEndOfInputRunsOnToTheNextSlideOnly(t *testing.T) {
	for _, c := range []struct {
		batches [][]int
		want    []string
	}{
		{[][]int{{1}}, []string{"3:[1]"}},
		{[][]int{{1}, {2}, {3}}, []string{"3:[1 2 3]"}},
		{[][]int{{1}, {2}, {3}, {}}, []string{"3:[1 2 3]", "6:[1 2 3]"}},
		{nil, nil},
	} {
		ssc := contextAtZero()
		got := recordByTime(dstream.Window(dstream.QueueStream(ssc, dstream.QueueOf(c.batches...)), time.Minute, 3*time.Second).DStream)
		require.NoError(t, ssc.Run(t.Context()))
		require.Equal(t, c.want, *got)
	}
}

func TestRunningOnSkipsNoInnerWindow(t *testing.T) {
	ssc := contextAtZero()
	inner := dstream.ReduceByWindow(dstream.QueueStream(ssc, dstream.QueueOf([]int{1}, []int{10})), addInts, 3*time.Second, time.Second)
	got := recordByTime(dstream.Window(inner, 6*time.Second, 6*time.Second).DStream)
	require.NoError(t, ssc.Run(t.Context()))
	require.Equal(t, []string{"6:[1 11 11 10]"}, *got)
}

func TestUnfinishedWindowWaitsInTheCheckpoint(t *testing.T) {
	h := dstreamtest.New(t, time.Second, windowOf(10*time.Second, 10*time.Second))
	h.Step(1)
	require.Empty(t, h.Finish())
	h.Restart(time.Hour)
	require.Equal(t, []int{1}, h.Step())
	require.Equal(t, int64(10), h.Batches()[0].Time.Unix())

	drained := dstreamtest.New(t, time.Second, windowOf(10*time.Second, 10*time.Second), dstream.WithDrain())
	drained.Step(1)
	require.Equal(t, []int{1}, drained.Finish())
}

func TestWindowOverStreamThatNeverFallsSilentCatchesUp(t *testing.T) {
	h := dstreamtest.New(t, time.Second, func(_ *dstream.Context, in *dstream.DStream[int]) dstream.Stream[int64] {
		return dstream.Window(dstream.Count(in), 3*time.Second, time.Second)
	})
	h.Step(7, 7)
	require.Equal(t, []int64{2, 0, 2, 0, 0, 0}, h.Skip(time.Hour))
	require.Len(t, h.Batches(), 4)
}

func TestNestedWindowsMissNothingInDowntime(t *testing.T) {
	h := dstreamtest.New(t, time.Second, func(_ *dstream.Context, in *dstream.DStream[int]) dstream.Stream[int64] {
		return dstream.Window(dstream.CountByWindow(in, 6*time.Second, 2*time.Second), 4*time.Second, 4*time.Second)
	})
	h.Step(7)
	h.Crash(time.Hour)
	require.Equal(t, []int64{1, 1, 1, 0}, h.Step())
}

func TestStoredWindowRefusesAnotherShape(t *testing.T) {
	h := dstreamtest.New(t, time.Second, windowOf(4*time.Second, time.Second))
	h.Step(1)
	for _, other := range []dstreamtest.Pipeline[int, int]{windowOf(5*time.Second, time.Second), windowOf(4*time.Second, 2*time.Second)} {
		err := h.Deploy(other)
		require.ErrorIs(t, err, dstream.ErrIncompatible)
		require.ErrorContains(t, err, "a window of 4s sliding by 1s")
	}
	require.NoError(t, h.Deploy(windowOf(4*time.Second, time.Second)))
	require.Equal(t, []int{1, 2}, h.Step(2))
	require.NoError(t, h.Deploy(windowOf(5*time.Second, time.Second), dstream.WithDropState("recent")))
	require.Equal(t, []int{3}, h.Step(3))
}

func TestStoredWindowRefusesAnotherBatchInterval(t *testing.T) {
	dir := t.TempDir()
	run := func(interval time.Duration) error {
		ssc := dstream.NewContext(interval, dstream.WithCheckpointDir(dir))
		recordByTime(dstream.CountByWindow(dstream.QueueStream(ssc, dstream.QueueOf([]int{1})), 4*time.Second, 2*time.Second).DStream)
		return ssc.Run(t.Context())
	}
	require.NoError(t, run(time.Second))
	require.ErrorIs(t, run(2*time.Second), dstream.ErrIncompatible)
}

func TestWindowStateIsFreedOnceEmpty(t *testing.T) {
	h := dstreamtest.New(t, time.Second, func(_ *dstream.Context, in *dstream.DStream[int]) dstream.Stream[int] {
		dstream.CountByValueAndWindow(in, 4*time.Second, time.Second)
		dstream.Window(in, 4*time.Second, time.Second)
		return dstream.ReduceByWindow(in, addInts, 4*time.Second, time.Second)
	})
	for i := range 9 {
		h.Step(1, i)
	}
	require.Len(t, h.Info().Operators, 3)
	for _, op := range h.Info().Operators {
		require.Positive(t, op.Keys, op.Name)
	}
	h.Advance(4 * time.Second)
	for _, op := range h.Info().Operators {
		require.Zero(t, op.Keys, op.Name)
	}
}

// slideCosts runs 3,000 slides, and returns the calls of reduce and the bytes of
// checkpoints for each.
func slideCosts(t *testing.T, length time.Duration) (calls, bytes float64) {
	const slides = 3000
	var reduced atomic.Int64
	listener := dstream.Listener{OnBatch: func(info dstream.BatchInfo) { bytes += float64(info.CheckpointBytes) }}
	h := dstreamtest.New(t, time.Second, func(_ *dstream.Context, in *dstream.DStream[int]) dstream.Stream[int] {
		return dstream.ReduceByWindow(in, func(a, b int) int { reduced.Add(1); return max(a, b) }, length, time.Second)
	}, dstream.WithListener(listener), dstream.WithCheckpointMultiplier(50))
	for i := range slides {
		require.Equal(t, []int{-max(0, i+1-int(length.Seconds()))}, h.Step(-i))
	}
	return float64(reduced.Load()) / slides, bytes / slides
}

func TestSlideCostDoesNotGrowWithTheWindow(t *testing.T) {
	for _, length := range []time.Duration{10 * time.Second, 1000 * time.Second} {
		calls, bytes := slideCosts(t, length)
		t.Logf("%v: %.1f calls and %.1f bytes for each slide", length, calls, bytes)
		require.LessOrEqual(t, calls, 4.0)
		require.Less(t, bytes, 25.0, "a pane is about 7 bytes, and is written, turned and deleted once")
	}
}

func TestWindowCheckpointsAtItsOwnInterval(t *testing.T) {
	h := dstreamtest.New(t, time.Second, func(_ *dstream.Context, in *dstream.DStream[int]) dstream.Stream[int] {
		return dstream.Window(in, 2*time.Second, 2*time.Second).Checkpoint(4 * time.Second)
	})
	for batch := 1; batch <= 8; batch++ {
		h.Step(batch)
		require.Equal(t, batch%4 == 0, h.Info().Checkpointed, "batch %d", batch)
	}
}

// BenchmarkWindowSlide times a slide over 200 keys, each in every batch, once
// the window is full. Use -benchtime 2000x, which takes in whole turns.
func BenchmarkWindowSlide(b *testing.B) {
	batch := make([]dstream.Pair[int, int], 200)
	for i := range batch {
		batch[i] = dstream.Pair[int, int]{Key: i, Value: i}
	}
	for _, batches := range []int{10, 1000} {
		b.Run(fmt.Sprint("batches=", batches), func(b *testing.B) {
			ssc := dstream.NewContext(time.Second, dstream.WithClock(scheduler.NewManualClock(time.Unix(0, 0))))
			in := dstream.QueueStream(ssc, dstream.QueueOf(slices.Repeat([][]dstream.Pair[int, int]{batch}, batches+b.N)...))
			sums := dstream.ReduceByKeyAndWindow(in, addInts, time.Duration(batches)*time.Second, time.Second)
			sums.ForeachRDD(func(_ context.Context, _ dstream.RDD[dstream.Pair[int, int]], batch dstream.Batch) error {
				if batch.Number == uint64(batches) {
					b.ResetTimer()
				}
				return nil
			})
			require.NoError(b, ssc.Run(b.Context()))
		})
	}
}
