package tests

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/checkpoint"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/dstreamtest"
	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/statespec"
)

// The fixture stands for checkpoints that users have. If its test fails, mend
// the code, not the fixture. This writes its like in the present format:
//
//	go test ./tests -run TestPresentFormat -write-fixture testdata/formatN
var writeFixture = flag.String("write-fixture", "", "keep the checkpoint of TestPresentFormat in this new `directory`")

const format1 = "testdata/format1"

type (
	fixtureKey struct {
		Name   string
		Length int16
	}
	fixtureState struct {
		Count   int64
		First   time.Time
		Seconds []float64
		Marks   map[string]bool
	}
)

// fixtureJob has an operator with initial state and timeouts, and a window. The
// first attempt at batch 6 fails, which leaves batches 5 and 6 in the journal only.
func fixtureJob(t *testing.T, dir, script string) (output []string, state dstream.StateReader[fixtureKey, fixtureState], err error) {
	ssc := dstream.NewContext(time.Second, dstream.WithCheckpointDir(dir), dstream.WithCheckpointMultiplier(2),
		dstream.WithPartitions(3), dstream.WithClock(scheduler.NewManualClock(time.Unix(1, 0))))
	words := dstream.QueueStream(ssc, dstream.QueueOf(wordBatches(script)...)).Name("words")
	pairs := dstream.MapToPair(words, func(word string) (fixtureKey, string) { return fixtureKey{word[len(word)-1:], 1}, word })
	visits := dstream.MapWithState(pairs, statespec.Function(fixtureVisit).Name("visits").Timeout(3*time.Second).
		InitialState(map[fixtureKey]fixtureState{{"a", 1}: {Count: 100}}))
	recent := dstream.Map(dstream.Window(words, 4*time.Second, time.Second).Name("recent"), func(word string) string { return "recent:" + word })
	dstream.Union(visits, recent).ForeachRDD(func(_ context.Context, rdd dstream.RDD[string], batch dstream.Batch) error {
		if batch.Number == 6 && !batch.MaybeRepeat {
			return dstream.Permanent(errSinkDown)
		}
		output = append(output, fmt.Sprintf("%d at %ds: %s", batch.Number, batch.Time.Unix(), sortedWords(rdd.Collect())))
		return nil
	})
	state = visits.State()
	err = ssc.Run(t.Context())
	return output, state, err
}

func fixtureVisit(key fixtureKey, word string, s *statespec.State[fixtureState]) (string, bool) {
	state, exists := s.Get()
	switch {
	case s.IsTimingOut():
		return key.Name + ":idle", true
	case word[0] == '-':
		s.Remove()
		return "", false
	case !exists:
		state = fixtureState{First: s.BatchTime(), Marks: map[string]bool{word: true}}
	}
	state.Count, state.Seconds = state.Count+1, append(state.Seconds, float64(s.BatchTime().Unix())+0.5)
	s.Update(state)
	return fmt.Sprint(key.Name, "=", state.Count), true
}

func requireFixtureResumes(t *testing.T, fixture string) {
	dir := filepath.Join(t.TempDir(), "ckpt")
	require.NoError(t, os.CopyFS(dir, os.DirFS(fixture)))
	output, state, err := fixtureJob(t, dir, "a b")
	require.NoError(t, err)
	require.Equal(t, []string{
		"6 at 6s: c:idle f=1 recent:-b recent:a recent:a recent:e recent:e recent:f",
		"7 at 7s: a=105 b=1 recent:a recent:a recent:b recent:e recent:e recent:f",
	}, output)
	states := map[string]string{}
	for key, s := range dstreamtest.States(t, state) {
		states[key.Name] = fmt.Sprint(s.Count, s.First.Year(), s.First.Second(), s.Seconds, s.Marks)
	}
	require.Equal(t, map[string]string{
		"a": "105 1 0 [1.5 2.5 3.5 5.5 7.5] map[]",
		"b": "1 1970 7 [7.5] map[b:true]",
		"e": "2 1970 4 [4.5 5.5] map[e:true]",
		"f": "1 1970 6 [6.5] map[f:true]",
	}, states)
}

func TestPresentFormat(t *testing.T) {
	dir := *writeFixture
	if dir == "" {
		dir = filepath.Join(t.TempDir(), "ckpt")
	}
	require.NoDirExists(t, dir)
	_, _, err := fixtureJob(t, dir, "a b c | a | -b a | e | e a | f")
	require.ErrorIs(t, err, errSinkDown)
	requireFixtureResumes(t, dir)
}

func TestStoredCheckpointOfFormat1Resumes(t *testing.T) {
	info, err := checkpoint.Inspect(t.Context(), checkpoint.Dir(format1))
	require.NoError(t, err)
	require.Empty(t, info.Skipped)
	require.Equal(t, "format 1, batch 4, journal to 6", fmt.Sprintf("format %d, batch %d, journal to %d", info.Manifest.Format, info.Manifest.Batch, info.LastBatch))
	requireFixtureResumes(t, format1)
}
