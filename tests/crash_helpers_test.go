package tests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/statespec"
)

var errPoison = errors.New("poison")

// tally counts "a", removes for "-a", and refuses "!a".
func tally(key string, op byte, s *statespec.State[int]) (string, bool) {
	switch {
	case s.IsTimingOut():
		return fmt.Sprintf("%s=%d:idle", key, s.GetOrElse(0)), true
	case op == '!':
		s.Update(-1)
		s.Fail(errPoison)
		return "", false
	case op == '-':
		s.Remove()
		return key + "=0:removed", true
	}
	s.Update(s.GetOrElse(0) + 1)
	return fmt.Sprintf("%s=%d", key, s.GetOrElse(0)), true
}

var tallySpec = statespec.Function(tally).Name("tally")

type tallyStream = dstream.MapWithStateDStream[string, int, string]

func tallyWith(words dstream.Stream[string], spec statespec.Spec[string, byte, int, string]) *tallyStream {
	return dstream.MapWithState(dstream.MapToPair(words, func(word string) (string, byte) {
		return strings.TrimLeft(word, "-!"), word[0]
	}), spec)
}

// wordBatches splits "a b | c" into batches of words.
func wordBatches(script string) (batches [][]string) {
	for batch := range strings.SplitSeq(script, "|") {
		batches = append(batches, strings.Fields(batch))
	}
	return batches
}

// fileJob tallies a file, a line to a batch, into a directory.
type fileJob struct {
	t                *testing.T
	input, ckpt, out string
	state            dstream.StateReader[string, int]
	offered          []dstream.Batch
	// sink, if not nil, is called after the directory has a batch.
	sink func(dstream.Batch) error
}

func newFileJob(t *testing.T, script string) *fileJob {
	dir := t.TempDir()
	j := &fileJob{t: t, input: filepath.Join(dir, "in.txt"), ckpt: filepath.Join(dir, "ckpt"), out: filepath.Join(dir, "out")}
	j.write(script)
	return j
}

func (j *fileJob) write(script string) {
	require.NoError(j.t, os.WriteFile(j.input, []byte(strings.ReplaceAll(script, " | ", "\n")+"\n"), 0o600))
}

func (j *fileJob) run(options ...dstream.Option) error {
	ssc := dstream.NewContext(time.Second, append([]dstream.Option{
		dstream.WithCheckpointDir(j.ckpt), dstream.WithCheckpointMultiplier(2), dstream.WithPartitions(1),
		dstream.WithMaxBatchRecords(1), dstream.WithClock(scheduler.NewManualClock(time.Unix(0, 0))),
	}, options...)...)
	totals := tallyWith(dstream.FlatMap(dstream.TextFileStream(ssc, j.input), strings.Fields), tallySpec)
	totals.SaveTo(dstream.JSONLinesDir[string](j.out))
	totals.ForeachRDD(func(_ context.Context, _ dstream.RDD[string], batch dstream.Batch) error {
		if j.offered = append(j.offered, batch); j.sink == nil {
			return nil
		}
		return j.sink(batch)
	}).Name("own")
	j.state, j.offered = totals.State(), nil
	return ssc.Run(j.t.Context())
}

var errSinkDown = errors.New("the sink is down")

// runUntil leaves the job as a crash does: with a journal, and a batch in doubt.
func (j *fileJob) runUntil(last uint64) {
	j.sink = func(batch dstream.Batch) error {
		if batch.Number == last {
			return dstream.Permanent(errSinkDown)
		}
		return nil
	}
	require.ErrorIs(j.t, j.run(), errSinkDown)
	j.sink = nil
}

// results returns the committed output, with a space between records.
func (j *fileJob) results() string {
	var lines []string
	for _, file := range filesLike(j.t, j.out, "*.jsonl") {
		data, err := os.ReadFile(file)
		require.NoError(j.t, err)
		lines = append(lines, strings.Fields(strings.ReplaceAll(string(data), `"`, ""))...)
	}
	return strings.Join(lines, " ")
}

func filesLike(t *testing.T, dir, pattern string) []string {
	files, err := filepath.Glob(filepath.Join(dir, pattern))
	require.NoError(t, err)
	return files
}

func sortedWords(records []string) string {
	return strings.Join(slices.Sorted(slices.Values(records)), " ")
}
