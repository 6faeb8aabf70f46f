package dstreamtest_test

import (
	"context"
	"errors"
	"math"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/dstreamtest"
	"github.com/trackstate/trackstate/statespec"
)

type (
	scenario = dstreamtest.Scenario[string, string]
	words    = *dstream.DStream[string]
)

var twoBatches = [][]string{{"a", "b"}, {"a"}}

// intoRows is a job with a sink of its own, which stores a batch if keep says so.
func intoRows(keep func(batch dstream.Batch, last uint64) bool) scenario {
	var (
		rows []string
		last uint64
	)
	return scenario{
		Pipeline: func(_ *dstream.Context, in words) dstream.Stream[string] {
			in.ForeachRDD(func(_ context.Context, rdd dstream.RDD[string], batch dstream.Batch) error {
				if keep(batch, last) {
					rows, last = append(rows, rdd.Collect()...), batch.Number
				}
				return nil
			})
			return nil
		},
		Input:     twoBatches,
		ResetSink: func() error { rows, last = nil, 0; return nil },
		ReadSink:  func() ([]string, error) { return rows, nil },
	}
}

func TestChecksPassAnIdempotentSink(t *testing.T) {
	s := intoRows(func(batch dstream.Batch, last uint64) bool { return batch.Number > last })
	require.NoError(t, dstreamtest.CheckCrashes(s))
	require.NoError(t, dstreamtest.CheckFaults(s))
}

func TestChecksExposeASinkThatIsNotIdempotent(t *testing.T) {
	for name, keep := range map[string]func(dstream.Batch, uint64) bool{
		"writes repeats":            func(dstream.Batch, uint64) bool { return true },
		"drops all that may repeat": func(batch dstream.Batch, _ uint64) bool { return !batch.MaybeRepeat },
	} {
		for _, check := range []func(scenario) error{dstreamtest.CheckCrashes[string, string], dstreamtest.CheckFaults[string, string]} {
			err := check(intoRows(keep))
			require.ErrorIs(t, err, dstreamtest.ErrDiverged, name)
			require.Regexp(t, `at operation \d+ \(\w+ checkpoint.*of the sink is`, err.Error(), name)
		}
	}
}

func TestCheckCrashesExposesAFunctionThatIsNotDeterministic(t *testing.T) {
	calls := 0
	for want, pipeline := range map[string]dstreamtest.Pipeline[string, string]{
		"with no fault.*of the output is": func(_ *dstream.Context, in words) dstream.Stream[string] {
			return dstream.Map(in, func(string) string { calls++; return strconv.Itoa(calls) })
		},
		"at operation.*outside its state": func(_ *dstream.Context, in words) dstream.Stream[string] {
			seen := 0
			return dstream.Map(in, func(string) string { seen++; return strconv.Itoa(seen) })
		},
		`of the state is hidden\["a"\] = 1 .*should be hidden\["a"\] = 3`: func(_ *dstream.Context, in words) dstream.Stream[string] {
			seen := 0
			dstream.MapWithState(ones(in), statespec.Function(func(_ string, _ int64, s *statespec.State[int]) (string, bool) {
				seen++
				s.Update(seen)
				return "", false
			}).Name("hidden").NumPartitions(1)).State()
			return nil
		},
		"of the output files is": func(_ *dstream.Context, in words) dstream.Stream[string] {
			seen := 0
			dstream.Map(in, func(string) int { seen++; return seen }).SaveTo(dstream.JSONLinesDir[int]("out"))
			return nil
		},
	} {
		err := dstreamtest.CheckCrashes(scenario{
			Pipeline: pipeline, Input: twoBatches, Options: []dstream.Option{dstream.WithCheckpointMultiplier(1)},
		})
		require.ErrorIs(t, err, dstreamtest.ErrDiverged, want)
		require.Regexp(t, want, err.Error())
	}
}

func TestCheckFaultsTakesNaNToEqualItself(t *testing.T) {
	require.NoError(t, dstreamtest.CheckFaults(dstreamtest.Scenario[float64, float64]{
		Pipeline: func(_ *dstream.Context, in *dstream.DStream[float64]) dstream.Stream[float64] { return in },
		Input:    [][]float64{{math.NaN()}},
	}))
}

func TestCheckCrashesReportsAScenarioThatCannotRun(t *testing.T) {
	require.ErrorIs(t, dstreamtest.CheckCrashes(scenario{Pipeline: countWords}), dstream.ErrInvalid)
	require.ErrorIs(t, dstreamtest.CheckCrashes(scenario{Input: twoBatches}), dstream.ErrInvalid)

	broken := errors.New("broken")
	err := dstreamtest.CheckCrashes(scenario{Input: twoBatches, Pipeline: func(_ *dstream.Context, in words) dstream.Stream[string] {
		return dstream.Map(in, func(string) string { panic(broken) })
	}})
	require.ErrorIs(t, err, broken)
	require.ErrorContains(t, err, "the clean run")
}
