package dstreamtest_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/checkpoint"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/dstreamtest"
	"github.com/trackstate/trackstate/statespec"
)

// savedWithBatchInDoubt has a=1 and b=1 in its checkpoint, and a batch after that.
func savedWithBatchInDoubt(t *testing.T) string {
	dir, down := t.TempDir(), errors.New("down")
	ssc := dstream.NewContext(time.Second, dstream.WithCheckpointDir(dir), dstream.WithCheckpointMultiplier(1))
	in := dstream.QueueStream(ssc, dstream.QueueOf(twoBatches...))
	countWords(ssc, in)
	in.ForeachRDD(func(_ context.Context, _ dstream.RDD[string], batch dstream.Batch) error {
		if batch.Number == 2 {
			return dstream.Permanent(down)
		}
		return nil
	})
	require.ErrorIs(t, ssc.Run(t.Context()), down)
	return dir
}

func contentsOf(t *testing.T, dir string) map[string]string {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	contents := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		require.NoError(t, err)
		contents[entry.Name()] = string(data)
	}
	return contents
}

func TestCheckUpgradeMigratesButTouchesNothing(t *testing.T) {
	dir, out := savedWithBatchInDoubt(t), filepath.Join(t.TempDir(), "out")
	before := contentsOf(t, dir)
	var state dstream.StateReader[string, []int64]
	build := func(ssc *dstream.Context) {
		in := dstream.QueueStream(ssc, dstream.QueueOf([]string{"new"}))
		lists := dstream.MapWithState(ones(in), statespec.Function(func(string, int64, *statespec.State[[]int64]) (string, bool) {
			t.Error("a batch was run")
			return "", true
		}).Name("totals"))
		lists.SaveTo(dstream.JSONLinesDir[string](out))
		state = lists.State()
	}
	check := func(options ...dstream.Option) error {
		return dstreamtest.CheckUpgrade(checkpoint.Dir(dir), time.Second, build, options...)
	}
	require.ErrorIs(t, check(), dstream.ErrIncompatible)

	failed := errors.New("cannot convert")
	require.ErrorIs(t, check(dstream.WithMigration("totals", func(string, int64) (string, []int64, error) { return "", nil, failed })), failed)

	require.NoError(t, check(dstream.WithMigration("totals", func(k string, n int64) (string, []int64, error) { return k, []int64{n}, nil })))
	require.Equal(t, map[string][]int64{"a": {1}, "b": {1}}, dstreamtest.States(t, state))
	require.Equal(t, before, contentsOf(t, dir))
	require.NoDirExists(t, out)
}

func TestCheckUpgradeDoesNotPassForWantOfACheckpoint(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	err := dstreamtest.CheckUpgrade(checkpoint.Dir(missing), time.Second, func(*dstream.Context) {})
	require.ErrorIs(t, err, checkpoint.ErrNoJob)
	require.NoDirExists(t, missing)
}
