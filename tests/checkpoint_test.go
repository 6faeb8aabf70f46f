// Package tests holds trackstate to its promises through the public API.
package tests

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/dstreamtest"
	"github.com/trackstate/trackstate/staterdd"
	"github.com/trackstate/trackstate/statespec"
)

type markerSpec = statespec.Spec[string, bool, int, string]

// markerJob counts words, one batch a second. The word "-a" removes the key a.
type markerJob struct {
	*dstreamtest.Harness[string, string]
	t      *testing.T
	totals *dstream.MapWithStateDStream[string, int, string]
}

func countOrRemove(key string, remove bool, s *statespec.State[int]) (string, bool) {
	switch {
	case s.IsTimingOut():
		return fmt.Sprintf("%s=%d:expired", key, s.GetOrElse(0)), true
	case remove:
		s.Remove()
		return "", false
	}
	s.Update(s.GetOrElse(0) + 1)
	return fmt.Sprintf("%s=%d", key, s.GetOrElse(0)), true
}

func newMarkerJob(t *testing.T, set func(markerSpec) markerSpec, options ...dstream.Option) *markerJob {
	j := &markerJob{t: t}
	j.Harness = dstreamtest.New(t, time.Second, func(_ *dstream.Context, words *dstream.DStream[string]) dstream.Stream[string] {
		spec := statespec.Function(countOrRemove)
		if set != nil {
			spec = set(spec)
		}
		j.totals = dstream.MapWithState(dstream.MapToPair(words, func(w string) (string, bool) { return strings.CutPrefix(w, "-") }), spec)
		return j.totals
	}, options...)
	return j
}

func (j *markerJob) step(words string) string {
	j.t.Helper()
	return strings.Join(slices.Sorted(slices.Values(j.Step(strings.Fields(words)...))), " ")
}

func (j *markerJob) state() map[string]int { return dstreamtest.States(j.t, j.totals.State()) }

func (j *markerJob) figures() dstream.OperatorInfo { return j.Info().Operators[0] }

func idleFor(d time.Duration) func(markerSpec) markerSpec {
	return func(s markerSpec) markerSpec { return s.Timeout(d) }
}

func promptlyIdleFor(d time.Duration) func(markerSpec) markerSpec {
	return func(s markerSpec) markerSpec { return s.Timeout(d).PromptTimeouts() }
}

func TestMarkedKeyIsInvisibleAtOnce(t *testing.T) {
	j := newMarkerJob(t, promptlyIdleFor(0), dstream.WithPartitions(1))
	j.step("kept removed idle")
	assert.Equal(t, "idle=1:expired kept=2", j.step("kept -removed -unknown"))

	assert.Equal(t, map[string]int{"kept": 2}, j.state())
	for _, key := range []string{"removed", "idle"} {
		_, ok, err := j.totals.State().Lookup(context.Background(), key)
		require.NoError(t, err)
		assert.False(t, ok, key)
	}
	p := j.figures().Partitions[0]
	assert.Equal(t, [3]int{1, 1, 1}, [3]int{p.Keys, p.Deleted, p.TimedOut})
}

func TestMarkersSurviveUntilTheCheckpointBatch(t *testing.T) {
	for _, every := range []int{10, 3, 13} {
		t.Run(fmt.Sprint("every ", every), func(t *testing.T) {
			var options []dstream.Option
			if every != 10 {
				options = append(options, dstream.WithCheckpointMultiplier(every))
			}
			j := newMarkerJob(t, nil, options...)
			for batch := 1; batch <= 2*every; batch++ {
				// Enough new keys to make every table grow, and one that goes again.
				words := []string{fmt.Sprint("gone", batch), fmt.Sprint("-gone", batch)}
				for i := range 1500 {
					words = append(words, fmt.Sprint(batch, "/", i))
				}
				j.Step(words...)
				assert.Equal(t, 1500*batch, j.figures().Keys)
				assert.Equal(t, batch%every, j.figures().Markers, "after batch %d", batch)
				assert.Equal(t, batch%every == 0, j.Info().Checkpointed, "after batch %d", batch)
			}
			assert.Equal(t, every, j.figures().Evicted)
		})
	}
}

func TestMarkersAreEvictedWithoutACheckpointDirectory(t *testing.T) {
	var markers []int
	var written int64
	ssc := dstream.NewContext(time.Second, dstream.WithListener(dstream.Listener{OnBatch: func(info dstream.BatchInfo) {
		markers, written = append(markers, info.Operators[0].Markers), written+info.CheckpointBytes
	}}))
	batches := make([][]dstream.Pair[string, bool], 11)
	batches[0] = []dstream.Pair[string, bool]{{Key: "a"}, {Key: "b"}, {Key: "a", Value: true}}
	dstream.MapWithState(dstream.QueueStream(ssc, dstream.QueueOf(batches...)), statespec.Function(countOrRemove)).State()
	require.NoError(t, ssc.Run(context.Background()))
	assert.Equal(t, []int{1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0}, markers)
	assert.Zero(t, written)
}

func TestMarkedKeyCanBeSetAgain(t *testing.T) {
	j := newMarkerJob(t, promptlyIdleFor(time.Second))
	j.step("removed removed idle idle")
	j.step("-removed")
	assert.Equal(t, "idle=2:expired", j.step(""))
	assert.Equal(t, 2, j.figures().Markers)

	assert.Equal(t, "idle=1 removed=1", j.step("removed idle"))
	assert.Zero(t, j.figures().Markers)
	j.Restart(0)
	assert.Equal(t, "", j.step(""))
	assert.Equal(t, "idle=1:expired removed=1:expired", j.step(""))
}

func TestCopyIsUntouchedByLaterUpdates(t *testing.T) {
	const long = "a key that is too long to be inline"
	original := staterdd.NewMap[[]int](true)
	for _, key := range []string{"changed", "removed", "marked", long} {
		original.Put([]byte(key), staterdd.Entry[[]int]{State: []int{1}, Exists: true, Time: 5})
	}
	original.Remove([]byte("marked"))
	copied, err := original.Copy(func(s *[]int) ([]int, error) { return slices.Clone(*s), nil })
	require.NoError(t, err)

	e, _ := original.Get([]byte("changed"))
	e.State[0] = 2
	original.Remove([]byte("removed"))
	original.Put([]byte("added"), e)
	require.NoError(t, original.Expire(6, func(key []byte, _ staterdd.Entry[[]int]) error {
		original.TimeOut(key)
		return nil
	}))
	require.NoError(t, original.Serialize(false, nil))
	require.Zero(t, original.Stats().Keys)

	got := map[string][]int{}
	require.NoError(t, copied.Expire(6, func(key []byte, e staterdd.Entry[[]int]) error {
		got[string(key)] = e.State
		return nil
	}))
	assert.Equal(t, map[string][]int{"changed": {1}, "removed": {1}, long: {1}}, got)
	assert.Equal(t, 1, copied.Stats().Deleted)
}

func TestRestoredStateHasNoMarkerAndNoRemovedKey(t *testing.T) {
	var restored dstream.OperatorInfo
	j := newMarkerJob(t, nil, dstream.WithListener(dstream.Listener{OnStart: func(info dstream.StartInfo) { restored = info.Operators[0] }}))
	j.step("a b c d e f g h")
	j.Advance(9 * time.Second)
	j.step("-a x -x")
	require.Equal(t, 2, j.figures().Markers)

	j.Restart(0)
	assert.Equal(t, [2]int{7, 0}, [2]int{restored.Keys, restored.Markers})
	assert.Equal(t, "a=1 b=2 x=1", j.step("a b x"))
}

func TestEmptyStateRestores(t *testing.T) {
	j := newMarkerJob(t, func(s markerSpec) markerSpec { return s.InitialState(map[string]int{"a": 7}) })
	j.step("-a")
	j.Restart(0)
	assert.Empty(t, j.state(), "the initial state is not applied again")
	assert.Equal(t, "a=1", j.step("a"))
	assert.EqualValues(t, 2, j.Info().Number)
}

func TestTimeoutsFireOnCheckpointBatchesUnlessPrompt(t *testing.T) {
	for name, c := range map[string]struct {
		set   func(markerSpec) markerSpec
		batch int
	}{"default": {idleFor(2 * time.Second), 10}, "prompt": {promptlyIdleFor(2 * time.Second), 4}} {
		t.Run(name, func(t *testing.T) {
			j := newMarkerJob(t, c.set)
			j.step("a")
			for batch := 2; batch <= 11; batch++ {
				if batch == 6 {
					j.Restart(0) // its checkpoint fires nothing and resets no count
				}
				want := ""
				if batch == c.batch {
					want = "a=1:expired"
				}
				assert.Equal(t, want, j.step(""), "batch %d", batch)
			}
		})
	}
}

func TestCheckpointWritesWhatChanged(t *testing.T) {
	j := newMarkerJob(t, nil, dstream.WithCheckpointMultiplier(1))
	var words []string
	for i := range 10_000 {
		words = append(words, fmt.Sprintf("%05d", i))
	}
	j.Step(words...)
	all := j.Info().CheckpointBytes
	j.Step(words[:100]...)
	assert.Equal(t, all/100, j.Info().CheckpointBytes)
	j.Step()
	assert.Zero(t, j.Info().CheckpointBytes)
}

func TestInitialEntryBringsItsAge(t *testing.T) {
	j := newMarkerJob(t, func(s markerSpec) markerSpec {
		return s.Timeout(3 * time.Second).PromptTimeouts().InitialStateFrom(func(yield func(statespec.Initial[string, int], error) bool) {
			_ = yield(statespec.Initial[string, int]{Key: "new", State: 1}, nil) &&
				yield(statespec.Initial[string, int]{Key: "old", State: 2, Age: 2 * time.Second}, nil) &&
				yield(statespec.Initial[string, int]{Key: "overdue", State: 3, Age: time.Hour}, nil)
		})
	})
	j.Restart(24 * time.Hour) // ages count from the first batch, whenever that is
	for batch, want := range []string{"overdue=3:expired", "", "old=2:expired", "", "new=1:expired"} {
		assert.Equal(t, want, j.step(""), "batch %d", batch+1)
	}
}
