package dstream_test

import (
	"errors"
	"iter"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/dstreamtest"
)

type (
	salePair   = dstream.Pair[string, int]
	saleStream = *dstream.DStream[salePair]
)

func sumOfValues(values []int, sum int, _ bool) (int, bool) {
	for _, value := range values {
		sum += value
	}
	return sum, true
}

func TestOperatorMistakesAreReportedByStart(t *testing.T) {
	const s = time.Second
	type hidden struct{ n int }
	for _, c := range []struct {
		want  string
		build func(saleStream)
	}{
		{"length is 1.5s; want a positive multiple of 1s", func(in saleStream) { dstream.Window(in, 3*s/2, s) }},
		{"length is -1s", func(in saleStream) { dstream.CountByWindow(in, -s, s) }},
		{"slide is 0s", func(in saleStream) { dstream.ReduceByKeyAndWindow(in, addInts, s, 0).Checkpoint(s) }},
		{"slide is 3s; want a positive multiple of 2s", func(in saleStream) { dstream.Window(dstream.Window(in, s, 2*s), 6*s, 3*s) }},
		{"checkpoint interval is 3s", func(in saleStream) { dstream.Window(in, s, 2*s).Checkpoint(3 * s) }},
		{"slide by 1000 ms and 2000 ms", func(in saleStream) { dstream.Union(in, dstream.Window(in, s, 2*s)) }},
		{"slide by 2000 ms and 1000 ms", func(in saleStream) { dstream.Join(dstream.Window(in, s, 2*s), in) }},
		{"different contexts", func(in saleStream) { dstream.Cogroup(in, salesOf(dstream.NewContext(s))) }},
		{"different contexts", func(in saleStream) { dstream.Union(in, salesOf(dstream.NewContext(s))) }},
		{"partition count is 0", func(in saleStream) { dstream.Repartition(in, 0) }},
		{"partition count is -1", func(in saleStream) { dstream.UpdateStateByKey(in, sumOfValues).NumPartitions(-1) }},
		{"unexported", func(in saleStream) {
			dstream.Window(dstream.MapValues(in, func(n int) hidden { return hidden{n} }), s, s)
		}},
		{"unexported", func(in saleStream) {
			dstream.ReduceByWindow(dstream.Map(in, func(salePair) hidden { return hidden{} }), func(a, _ hidden) hidden { return a }, s, s)
		}},
		{"key type", func(in saleStream) { dstream.CountByValue(dstream.Map(in, func(salePair) *int { return nil })) }},
		{"a function is nil", func(in saleStream) { dstream.ReduceByKey(in, nil) }},
		{"a function is nil", func(in saleStream) { dstream.Reduce(in, nil) }},
		{"a function is nil", func(in saleStream) { dstream.Transform[salePair, int](in, nil) }},
		{"a function is nil", func(in saleStream) { dstream.ReduceByKeyAndWindow(in, nil, s, s) }},
		{"a function is nil", func(in saleStream) { dstream.ReduceByKeyAndWindowWithInverse(in, addInts, nil, s, s, nil) }},
		{"a function is nil", func(in saleStream) { dstream.UpdateStateByKey[string, int, int](in, nil) }},
	} {
		ssc := dstream.NewContext(s)
		in := salesOf(ssc, "a=1")
		recordByTime(in)
		c.build(in)
		err := ssc.Run(t.Context())
		require.ErrorIs(t, err, dstream.ErrInvalid, c.want)
		require.Equal(t, 1, strings.Count(err.Error(), c.want), "%q in %v", c.want, err)
	}
}

func TestPanicInAKeyedOperatorNamesTheKey(t *testing.T) {
	boom := errors.New("boom")
	fail := func(int, int) int { panic(boom) }
	failAtTwo := func(n int) int {
		if n == 2 {
			panic(boom)
		}
		return n
	}
	for name, build := range map[string]func(saleStream) saleStream{
		"mapValues": func(in saleStream) saleStream { return dstream.MapValues(in, failAtTwo) },
		"reduceByKey": func(in saleStream) saleStream {
			return dstream.ReduceByKey(dstream.Union(in, in), func(_, n int) int { return failAtTwo(n) })
		},
		"combineByKey": func(in saleStream) saleStream {
			return dstream.CombineByKey(in, failAtTwo, fail, fail)
		},
		"reduceByKeyAndWindow": func(in saleStream) saleStream {
			return dstream.ReduceByKeyAndWindow(in, fail, 2*time.Second, time.Second).DStream
		},
		"updateStateByKey": func(in saleStream) saleStream {
			return dstream.UpdateStateByKey(in, func(values []int, _ int, _ bool) (int, bool) { return failAtTwo(values[0]), false }).DStream
		},
	} {
		ssc := contextAtZero()
		recordByTime(build(salesOf(ssc, "a=1 b=1", "b=2 c=1")))
		err := ssc.Run(t.Context())
		require.ErrorIs(t, err, boom, name)
		require.ErrorContains(t, err, name)
		require.ErrorContains(t, err, `key "b"`)
	}
}

func TestPanicBeforeAKeyedOperatorNamesNoKey(t *testing.T) {
	ssc := contextAtZero()
	checked := salesOf(ssc, "a=1 b=0").Filter(func(p salePair) bool { return 1/p.Value > 0 })
	recordByTime(dstream.ReduceByKey(checked, addInts))
	err := ssc.Run(t.Context())
	require.ErrorContains(t, err, "queued record 2")
	require.NotContains(t, err.Error(), `key "`)
}

func TestNaNKeyFailsTheBatch(t *testing.T) {
	ssc := contextAtZero()
	recordByTime(dstream.CountByValue(dstream.QueueStream(ssc, dstream.QueueOf([]float64{math.NaN()}))))
	require.ErrorContains(t, ssc.Run(t.Context()), "NaN")
}

func TestReductionsKeepArrivalOrderAndCombineBeforeTheShuffle(t *testing.T) {
	ssc := dstream.NewContext(time.Second, dstream.WithPartitions(3))
	source := func(letters string) dstream.Stream[string] {
		return dstream.QueueStream(ssc, dstream.QueueOf(strings.Split(letters, "")))
	}
	letters := dstream.Union(source("abc"), source("de"), source("f"))
	keyed := dstream.MapToPair(letters, func(letter string) (int, string) { return 0, letter })
	concat := func(a, b string) string { return a + b }
	whole, byKey := recordByTime(dstream.Reduce(letters, concat)), recordByTime(dstream.ReduceByKey(keyed, concat))
	combined := recordByTime(dstream.CombineByKey(keyed, strings.ToUpper, concat, func(a, b string) string { return a + "|" + b }))
	require.NoError(t, ssc.Run(t.Context()))
	require.Contains(t, (*whole)[0], ":[abcdef]")
	require.Contains(t, (*byKey)[0], ":[{0 abcdef}]")
	require.Contains(t, (*combined)[0], ":[{0 Abc|De|F}]")
}

func TestStreamWithManyReadersIsComputedOnce(t *testing.T) {
	ssc := contextAtZero()
	var calls atomic.Int64
	in := dstream.MapValues(salesOf(ssc, "a=1 a=2", "b=3"), func(n int) int { calls.Add(1); return n })
	joined := recordByTime(dstream.Join(in, in))
	recordByTime(dstream.Count(in))
	recordByTime(dstream.ReduceByKeyAndWindow(in, addInts, 2*time.Second, time.Second).DStream)
	recordByTime(dstream.Window(in, time.Second, 2*time.Second).DStream)
	require.NoError(t, ssc.Run(t.Context()))
	require.Equal(t, int64(3), calls.Load())
	require.Equal(t, []string{"1:[{a {1 1}} {a {1 2}} {a {2 1}} {a {2 2}}]", "2:[{b {3 3}}]"}, *joined)
}

func TestCountIsZeroWhenTheSourceHasNoPartition(t *testing.T) {
	h := dstreamtest.New(t, time.Second, func(_ *dstream.Context, in *dstream.DStream[int]) dstream.Stream[int64] {
		return dstream.Count(in)
	})
	require.Equal(t, []int64{0}, h.Advance(time.Second))
}

func TestMapPartitionsMayStopEarlyRereadOrReturnNil(t *testing.T) {
	h := dstreamtest.New(t, time.Second, func(_ *dstream.Context, in *dstream.DStream[int]) dstream.Stream[int] {
		return dstream.MapPartitions(in, func(records iter.Seq[int]) iter.Seq[int] {
			for first := range records {
				return slices.Values(slices.AppendSeq([]int{first}, records))
			}
			return nil
		})
	})
	require.Equal(t, []int{1, 1, 2}, h.Step(1, 2))
	require.Empty(t, h.Step())
}

func TestTransformSplitsNoPartitionAndReportsErrors(t *testing.T) {
	negative := errors.New("negative")
	h := dstreamtest.New(t, time.Second, func(_ *dstream.Context, in *dstream.DStream[int]) dstream.Stream[[]int] {
		return dstream.Glom(dstream.Transform(in, func(rdd dstream.RDD[int], at time.Time) (dstream.RDD[int], error) {
			var partitions [][]int
			for n := range rdd.All() {
				if n < 0 {
					return rdd, negative
				}
				partitions = append(partitions, []int{n, at.Second()})
			}
			return dstream.NewRDD(partitions...), nil
		}))
	}, dstream.WithPartitions(2))
	require.Equal(t, [][]int{{7, 1}, nil}, h.Step(7))
	require.Equal(t, [][]int{{7, 2, 8, 2}, {9, 2}}, h.Step(7, 8, 9))
	require.Equal(t, [][]int{nil, nil}, h.Step())
	_, err := h.TryStep(-1)
	require.ErrorIs(t, err, negative)
}

func TestUpdateStateKeepsChangesInPlaceAndEmitsCopies(t *testing.T) {
	var reader dstream.StateReader[string, []int]
	build := func(partitions int) dstreamtest.Pipeline[salePair, dstream.Pair[string, []int]] {
		return func(_ *dstream.Context, in saleStream) dstream.Stream[dstream.Pair[string, []int]] {
			ages := dstream.UpdateStateByKey(in, func(values, state []int, _ bool) ([]int, bool) {
				for i := range state {
					state[i]++
				}
				return append(state, values...), true
			}).Name("ages").InitialState(map[string][]int{"a": {100}}).NumPartitions(partitions).Checkpoint(time.Second)
			reader = ages.State()
			return ages
		}
	}
	h := dstreamtest.New(t, time.Second, build(1))
	first := h.Step(salePair{Key: "a", Value: 10}, salePair{Key: "b", Value: 20})
	h.Step()
	require.Equal(t, []int{101, 10}, first[0].Value)
	h.Crash(0)
	require.NoError(t, h.Deploy(build(3)))
	h.Step()
	require.Equal(t, map[string][]int{"a": {103, 12}, "b": {22}}, dstreamtest.States(t, reader))
}

func TestUpdateStateFailsToStartOnAnInitialStateError(t *testing.T) {
	ssc, broken := contextAtZero(), errors.New("broken")
	dstream.UpdateStateByKey(salesOf(ssc, "a=1"), sumOfValues).InitialStateFrom(func(yield func(salePair, error) bool) {
		_ = yield(salePair{}, nil) && yield(salePair{}, broken)
	}).State()
	require.ErrorIs(t, ssc.Run(t.Context()), broken)
}
