package tests

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/dstreamtest"
	"github.com/trackstate/trackstate/internal/vfs"
)

type wordScenario = dstreamtest.Scenario[string, string]

// eventfulScenario has initial state, updates, removals, a bad record, timeouts
// on two checkpoint batches, a key that returns after each, and both file sinks.
func eventfulScenario() wordScenario {
	return wordScenario{
		Input: wordBatches("a b c | a -b | b !x | | c a | -a | a"),
		Pipeline: func(_ *dstream.Context, in *dstream.DStream[string]) dstream.Stream[string] {
			totals := tallyWith(in, tallySpec.Timeout(time.Second).InitialState(map[string]int{"c": 10}))
			totals.SaveTo(dstream.JSONLinesDir[string]("out"))
			return totals
		},
		Options: []dstream.Option{
			dstream.WithCheckpointMultiplier(3), dstream.WithPartitions(2),
			dstream.WithDeadLetter(dstream.JSONLinesFile[dstream.BadRecord]("bad/records.jsonl")),
		},
	}
}

// briefScenario has an update, a removal, a timeout and a checkpoint in two batches.
func briefScenario() wordScenario {
	return wordScenario{
		Input: wordBatches("a b c | a -b"),
		Pipeline: func(_ *dstream.Context, in *dstream.DStream[string]) dstream.Stream[string] {
			totals := tallyWith(in, tallySpec.Timeout(0))
			totals.SaveTo(dstream.JSONLinesDir[string]("out"))
			return totals
		},
		Options: []dstream.Option{dstream.WithCheckpointMultiplier(2), dstream.WithPartitions(1)},
	}
}

// The checks compare with a clean run, so this pins what that run is.
func TestEventfulScenarioIsEventful(t *testing.T) {
	s := eventfulScenario()
	h := dstreamtest.New(t, time.Second, s.Pipeline, s.Options...)
	var got []string
	for _, batch := range s.Input {
		got = append(got, sortedWords(h.Step(batch...)))
	}
	require.Equal(t, []string{
		"a=1 b=1 c=11", "a=2 b=0:removed", "b=1 c=11:idle", "", "a=3 c=1", "a=0:removed b=1:idle", "a=1",
	}, got)

	s = briefScenario()
	h = dstreamtest.New(t, time.Second, s.Pipeline, s.Options...)
	h.Step(s.Input[0]...)
	require.Equal(t, "a=2 b=0:removed c=1:idle", sortedWords(h.Step(s.Input[1]...)))
}

// countStarts logs how often a check has started the job.
func countStarts(t *testing.T, s wordScenario) wordScenario {
	starts, build := 0, s.Pipeline
	s.Pipeline = func(ssc *dstream.Context, in *dstream.DStream[string]) dstream.Stream[string] {
		starts++
		return build(ssc, in)
	}
	t.Cleanup(func() { t.Logf("%d starts", starts) })
	return s
}

func TestCrashAtEveryOperationAndAgainInRecovery(t *testing.T) {
	require.NoError(t, dstreamtest.CheckCrashes(countStarts(t, sized(t, briefScenario(), eventfulScenario()))))
}

func TestEveryOperationFailsOnceAndForGood(t *testing.T) {
	require.NoError(t, dstreamtest.CheckFaults(countStarts(t, sized(t, briefScenario(), eventfulScenario()))))
}

func TestFaultsChangeNothingInAChainThatDrains(t *testing.T) {
	require.NoError(t, dstreamtest.CheckFaults(wordScenario{
		Input: wordBatches("a b | a | -b c"),
		Pipeline: func(_ *dstream.Context, in *dstream.DStream[string]) dstream.Stream[string] {
			recent := dstream.Window(tallyWith(in, tallySpec.Timeout(time.Hour)), 4*time.Second, 2*time.Second)
			return dstream.Map(tallyWith(recent, tallySpec.Name("second")).StateSnapshots(),
				func(p dstream.Pair[string, int]) string { return fmt.Sprint(p) })
		},
		Options: []dstream.Option{dstream.WithCheckpointMultiplier(2), dstream.WithPartitions(2), dstream.WithDrain()},
	}))
}

// syncRemover is a sink that makes one kind of sync do nothing from then on.
type syncRemover struct{ kind vfs.Kind }

func (s syncRemover) Open(ctx context.Context, _ dstream.SinkInfo) error {
	vfs.From(ctx).(*vfs.Mem).IgnoreSync(s.kind)
	return nil
}
func (syncRemover) Write(context.Context, dstream.RDD[string], dstream.Batch) error { return nil }
func (syncRemover) Close() error                                                    { return nil }

func TestCrashCheckGoesRedWithoutASync(t *testing.T) {
	for _, kind := range []vfs.Kind{vfs.OpSync, vfs.OpSyncDir} {
		s, starts := eventfulScenario(), 0
		build := s.Pipeline
		s.Pipeline = func(ssc *dstream.Context, in *dstream.DStream[string]) dstream.Stream[string] {
			if starts++; starts > 2 { // the two clean runs keep their syncs
				in.SaveTo(syncRemover{kind})
			}
			return build(ssc, in)
		}
		require.ErrorContains(t, dstreamtest.CheckCrashes(s), "at operation", "without %s", kind)
	}
}
