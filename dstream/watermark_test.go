package dstream_test

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/dstreamtest"
	"github.com/trackstate/trackstate/statespec"
)

// The records of these tests are event times in Unix seconds, all under one key.
type (
	secondsStream = *dstream.DStream[int64]
	secondsMark   = *dstream.WatermarkDStream[int64]
	secondsJob    = dstreamtest.Harness[int64, string]
)

func unixSecond(s int64) time.Time { return time.Unix(s, 0) }

func markSeconds(in dstream.Stream[int64]) secondsMark {
	return dstream.WithWatermark(in, unixSecond, 0)
}

func underOneKey(in dstream.Stream[int64]) *dstream.DStream[dstream.Pair[string, int64]] {
	return dstream.MapToPair(in, func(s int64) (string, int64) { return "k", s })
}

func countInWindows[V any](in dstream.Stream[dstream.Pair[string, V]], size time.Duration) *dstream.EventWindowDStream[string, V, int] {
	return dstream.TumblingWindows(in, size, func(n int, _ V) int { return n + 1 })
}

func windowsAsText(in dstream.Stream[dstream.Pair[string, dstream.EventWindow[int]]]) dstream.Stream[string] {
	return dstream.Map(in, func(p dstream.Pair[string, dstream.EventWindow[int]]) string {
		return fmt.Sprint(p.Value.Start.Unix(), "=", p.Value.Value)
	})
}

// newSecondsJob counts what mark returns in windows of 10 seconds.
func newSecondsJob(t *testing.T, mark func(secondsStream) dstream.Stream[int64], options ...dstream.Option) *secondsJob {
	return dstreamtest.New(t, time.Second, func(_ *dstream.Context, in secondsStream) dstream.Stream[string] {
		return windowsAsText(countInWindows(underOneKey(mark(in)), 10*time.Second))
	}, options...)
}

// lastWatermark returns the last operator's watermark in seconds, or -1.
func lastWatermark(h *secondsJob) int64 {
	operators := h.Info().Operators
	return max(-1, operators[len(operators)-1].Watermark.Unix())
}

func TestWatermarkIsTheLeastOfItsInputsUntilOneIsIdle(t *testing.T) {
	for name, mark := range map[string]func(a, b secondsStream) dstream.Stream[int64]{
		"one watermark": func(a, b secondsStream) dstream.Stream[int64] {
			return markSeconds(dstream.Union(a, b)).IdleAfter(3 * time.Second)
		},
		"one each": func(a, b secondsStream) dstream.Stream[int64] {
			return dstream.Union(markSeconds(a), markSeconds(b).IdleAfter(3*time.Second))
		},
	} {
		t.Run(name, func(t *testing.T) {
			slow := new(dstream.Queue[int64])
			h := newSecondsJob(t, func(in secondsStream) dstream.Stream[int64] { return mark(in, dstream.QueueStream(in.Context(), slow)) })
			for i, b := range []struct {
				slow []int64
				want int64
			}{
				{nil, -1}, {[]int64{50}, -1}, // a source that has said nothing yet is waited for
				{nil, 50}, {nil, 50}, {nil, 50}, {nil, 104}, // three silent batches, and it is idle
				{[]int64{60}, 105}, {[]int64{106}, 105}, {nil, 106}, // it is back, but cannot turn time back
			} {
				require.NoError(t, slow.Push(b.slow...))
				h.Step(int64(100 + i))
				require.Equal(t, b.want, lastWatermark(h), "batch %d", i+1)
				h.Crash(time.Duration(i%2) * time.Hour)
			}
		})
	}
}

func TestEndedSourceHoldsNothingBack(t *testing.T) {
	h := newSecondsJob(t, func(in secondsStream) dstream.Stream[int64] {
		return markSeconds(dstream.Union(in, queued(in.Context(), []int64{5}, []int64{15})))
	})
	assert.Empty(t, h.Step(100))
	assert.Empty(t, h.Step(101))
	assert.Equal(t, []string{"0=1", "10=1"}, h.Step())
}

func TestQuietStreamClosesItsWindowsOnlyIfAskedTo(t *testing.T) {
	waits := newSecondsJob(t, func(in secondsStream) dstream.Stream[int64] { return markSeconds(in).IdleAfter(time.Second) })
	waits.Step(104)
	assert.Empty(t, waits.Advance(time.Minute))

	h := newSecondsJob(t, func(in secondsStream) dstream.Stream[int64] {
		return markSeconds(in).IdleAfter(2 * time.Second).AdvanceWhenIdle()
	})
	h.Step(104)
	h.Restart(time.Hour) // downtime is not silence
	assert.Empty(t, h.Advance(6*time.Second))
	assert.Equal(t, []string{"100=1"}, h.Step())
}

func TestRecordFromTheFutureMovesNoWatermark(t *testing.T) {
	h := newSecondsJob(t, func(in secondsStream) dstream.Stream[int64] { return markSeconds(in).MaxAhead(time.Minute) }, dstream.WithDrain())
	h.Step(61, 62)
	h.Step()
	assert.EqualValues(t, 61, lastWatermark(h))
	h.Step(9000)
	h.Step()
	h.Step(63)
	assert.Equal(t, []string{"60=3", "9000=1"}, h.Finish())
}

func TestEndOfInputFiresWhatTheLastRecordsClosed(t *testing.T) {
	h := newSecondsJob(t, func(in secondsStream) dstream.Stream[int64] { return markSeconds(in) })
	h.Push(1, 12)
	assert.Equal(t, []string{"0=1"}, h.Finish())
	h.Restart(0)
	h.Step(13, 20)
	assert.Equal(t, []string{"10=2"}, h.Step())
}

func TestChainedWindowsShareTheWatermarkAndTheDrain(t *testing.T) {
	h := dstreamtest.New(t, time.Second, func(_ *dstream.Context, in secondsStream) dstream.Stream[string] {
		first := countInWindows(underOneKey(markSeconds(in)), 10*time.Second)
		return windowsAsText(countInWindows(first, 30*time.Second))
	}, dstream.WithDrain())
	h.Step(1, 2, 11, 29, 30)
	assert.Equal(t, []string{"0=3"}, h.Step(45))
	assert.Equal(t, []string{"30=2"}, h.Finish())
}

func TestSharedStreamKeepsItsEventTimes(t *testing.T) {
	h := newSecondsJob(t, func(in secondsStream) dstream.Stream[int64] {
		shared := dstream.Map(markSeconds(in), func(int64) int64 { return 0 })
		return dstream.Union(shared, shared)
	})
	h.Step(1, 12, 20)
	assert.Equal(t, []string{"0=2", "10=2"}, h.Step())
}

func TestMissingEventTimeIsABadRecord(t *testing.T) {
	h := newSecondsJob(t, func(in secondsStream) dstream.Stream[int64] { return markSeconds(in) })
	_, err := h.TryStep(time.Time{}.Unix())
	require.ErrorIs(t, err, dstream.ErrBadRecord)
	assert.ErrorContains(t, err, "event time")

	h = newSecondsJob(t, func(in secondsStream) dstream.Stream[int64] {
		return dstream.MapPartitions(markSeconds(in), func(all iter.Seq[int64]) iter.Seq[int64] { return all })
	})
	_, err = h.TryStep(1)
	assert.ErrorContains(t, err, "call WithWatermark after")
}

func TestEventTimeMistakesAreReportedByStart(t *testing.T) {
	group := func(string, []int64, *statespec.GroupState[int]) int { return 0 }
	processor := dstream.NewProcessor(func(string, []int64, *dstream.Handle[string, int], func(int)) {})
	list := dstream.NewListState[string, int]("a")
	for want, build := range map[string]func(in secondsStream){
		"call WithWatermark": func(in secondsStream) {
			dstream.MapGroupsWithState(underOneKey(in), statespec.EventTimeTimeout, group)
		},
		"each of its inputs": func(in secondsStream) { dstream.DropDuplicates(underOneKey(dstream.Union(in, markSeconds(in)))) },
		"after any shuffle":  func(in secondsStream) { dstream.DropDuplicates(underOneKey(dstream.Repartition(markSeconds(in), 2))) },
		"the delay is -1s":   func(in secondsStream) { dstream.WithWatermark(in, unixSecond, -time.Second) },
		"window size is 0s":  func(in secondsStream) { countInWindows(underOneKey(markSeconds(in)), 0) },
		`are named "a"`:      func(in secondsStream) { dstream.TransformWithState(underOneKey(in), processor.With(list, list)) },
		"time to live":       func(in secondsStream) { dstream.TransformWithState(underOneKey(in), processor.With(list.TTL(0))) },
	} {
		ssc := dstream.NewContext(time.Second)
		in := queued[int64](ssc)
		in.Print(0)
		build(in)
		err := ssc.Run(t.Context())
		require.ErrorIs(t, err, dstream.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
}

func TestDuplicatesAreDroppedWithinTheDelay(t *testing.T) {
	h := dstreamtest.New(t, time.Second, func(_ *dstream.Context, in secondsStream) dstream.Stream[int64] {
		marked := dstream.WithWatermark(in, unixSecond, 10*time.Second)
		return withoutKeys(dstream.DropDuplicates(dstream.MapToPair(marked, func(s int64) (bool, int64) { return s%10 == 0, s })))
	})
	assert.ElementsMatch(t, []int64{100, 101}, h.Step(100, 101, 100))
	assert.Empty(t, h.Step(120))
	assert.Empty(t, h.Step()) // the watermark is 110, so a copy at 110 may still come
	assert.Empty(t, h.Step(110, 121))
	assert.Empty(t, h.Step())
	assert.Equal(t, []int64{120}, h.Step(120))
}

// sumUntilQuiet refuses negative values, and times out 2 s after a call.
func sumUntilQuiet(key string, values []int64, state *statespec.GroupState[int64]) string {
	total := state.GetOrElse(0)
	if state.HasTimedOut() {
		state.Remove()
		return fmt.Sprint(key, " ends at ", total)
	}
	for _, v := range values {
		if total += v; v < 0 {
			state.Fail(errors.New("negative"))
		}
	}
	state.Update(total)
	state.SetTimeoutDuration(2 * time.Second)
	return fmt.Sprint(key, "=", total)
}

func newQuietSums(t *testing.T, initial map[string]int64, options ...dstream.Option) *secondsJob {
	return dstreamtest.New(t, time.Second, func(_ *dstream.Context, in secondsStream) dstream.Stream[string] {
		return dstream.MapGroupsWithState(underOneKey(in), statespec.ProcessingTimeTimeout, sumUntilQuiet).InitialState(initial)
	}, append(options, dstream.WithPartitions(1))...)
}

func TestInitialGroupsGetOneCall(t *testing.T) {
	h := newQuietSums(t, map[string]int64{"k": 10, "other": 20})
	h.Crash(0)
	assert.Equal(t, []string{"k=11", "other=20"}, h.Step(1))
	h.Crash(0)
	assert.Empty(t, h.Advance(2*time.Second))
	assert.Equal(t, []string{"k ends at 11", "other ends at 20"}, h.Step())
}

func TestFailedGroupCallChangesNothing(t *testing.T) {
	h := newQuietSums(t, nil, dstream.WithSkipBadRecords())
	h.Step(1)
	assert.Empty(t, h.Step(5, -1, 5))
	assert.EqualValues(t, 3, h.Info().BadRecords)
	assert.Equal(t, []string{"k ends at 1"}, h.Advance(2*time.Second))

	_, err := newQuietSums(t, nil).TryStep(-1)
	require.ErrorIs(t, err, dstream.ErrBadRecord)
	assert.ErrorContains(t, err, `key "k"`)
}

func TestGroupTimeoutsWaitAfterDowntimeAndFireOnDrain(t *testing.T) {
	h := newQuietSums(t, nil, dstream.WithTimeoutGrace(time.Minute), dstream.WithDrain())
	h.Step(1)
	h.Restart(time.Hour)
	assert.Empty(t, h.Advance(5*time.Second))
	assert.Equal(t, []string{"k ends at 1"}, h.Finish())
}

func TestGroupFunctionInATableTest(t *testing.T) {
	state := dstreamtest.NewGroupState(dstreamtest.GroupCall[int64]{
		State: 1, Exists: true, Timeout: statespec.ProcessingTimeTimeout, BatchTime: unixSecond(10),
	})
	assert.Equal(t, "k=0", sumUntilQuiet("k", []int64{-1}, state))
	deadline, failure := dstreamtest.GroupOutcome(state)
	assert.Equal(t, unixSecond(12).UTC(), deadline)
	assert.EqualError(t, failure, "negative")
	assert.Panics(t, func() { state.Watermark() })
}

type sliceHandle = *dstream.Handle[string, []int64]

func TestProcessorMisuseNamesTheKeyAndTheWayOut(t *testing.T) {
	for want, c := range map[string]struct {
		misuse func(sliceHandle, func([]int64))
		is     error
	}{
		"below the watermark": {func(h sliceHandle, _ func([]int64)) {
			h.SetEventTimer("t", h.Watermark().Add(-time.Millisecond))
		}, statespec.ErrDeadline},
		"OnTimer": {func(h sliceHandle, _ func([]int64)) { h.SetEventTimer("t", h.Watermark()) }, dstream.ErrUndeclared},
		"With":    {func(h sliceHandle, _ func([]int64)) { dstream.NewListState[string, int]("l").Of(h) }, dstream.ErrUndeclared},
		"shares memory": {misuse: func(h sliceHandle, emit func([]int64)) {
			kept := []int64{1}
			h.Update(kept)
			emit(kept)
		}},
	} {
		h := dstreamtest.New(t, time.Second, func(_ *dstream.Context, in secondsStream) dstream.Stream[[]int64] {
			return dstream.TransformWithState(underOneKey(markSeconds(in)), dstream.NewProcessor(func(_ string, values []int64, h sliceHandle, emit func([]int64)) {
				if values[0] > 10 {
					c.misuse(h, emit)
				}
			}))
		})
		h.Step(10)
		h.Step()
		_, err := h.TryStep(11)
		require.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, `key "k"`)
		assert.True(t, c.is == nil || errors.Is(err, c.is), err)
		if c.is != nil {
			assert.ErrorContains(t, err, "panic at watermark_test.go:", "the caller's line, not the library's")
		}
	}
}

// rememberIn puts each value in a map, and emits how many entries that has.
func rememberIn[M int32 | int64](more ...dstream.Variable[string]) dstreamtest.Pipeline[int64, int] {
	seen := dstream.NewMapState[string, M, []int64]("seen")
	return func(_ *dstream.Context, in secondsStream) dstream.Stream[int] {
		return dstream.TransformWithState(underOneKey(in), dstream.NewProcessor(func(_ string, values []int64, h sliceHandle, emit func(int)) {
			for _, v := range values {
				seen.Of(h).Put(M(v), []int64{v})
			}
			emit(seen.Of(h).Len())
		}).With(seen).With(more...)).Name("seen").Checkpoint(time.Second)
	}
}

func TestCheckpointOfALargeMapHasOnlyWhatWasAdded(t *testing.T) {
	h := dstreamtest.New(t, time.Second, rememberIn[int32]())
	many := make([]int64, 5000)
	for i := range many {
		many[i] = int64(i)
	}
	h.Step(many...)
	whole := h.Info().CheckpointBytes
	assert.Equal(t, []int{5001}, h.Step(-1))
	assert.Less(t, h.Info().CheckpointBytes, 4*whole/5000)

	require.ErrorContains(t, h.Deploy(rememberIn[int64]()), "the map's key type is int64, but int32 was stored")
	require.NoError(t, h.Deploy(rememberIn[int32](dstream.NewListState[string, int]("new")), dstream.WithPartitions(3)))
	assert.Equal(t, []int{5002}, h.Step(-1, -2))
}

func TestElementsAreCopiedOnTheirWayInAndOut(t *testing.T) {
	list := dstream.NewListState[string, []int64]("list")
	h := dstreamtest.New(t, time.Second, func(_ *dstream.Context, in secondsStream) dstream.Stream[[][]int64] {
		return dstream.TransformWithState(underOneKey(in), dstream.NewProcessor(func(_ string, values []int64, h sliceHandle, emit func([][]int64)) {
			list.Of(h).Append(values)
			values[0], list.Of(h).At(0)[0] = -1, -2
			emit(slices.Collect(list.Of(h).All()))
		}).With(list))
	})
	h.Step(1)
	assert.Equal(t, [][][]int64{{{1}, {2}}}, h.Step(2))
}
