package tests

import (
	"context"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/dstreamtest"
	"github.com/trackstate/trackstate/statespec"
)

// workload is a job's input and settings, all drawn from one seed.
type workload struct {
	batches    [][]string
	spec       statespec.Spec[string, byte, int, string]
	multiplier int
}

const workloadSeeds = 8

func newWorkload(seed uint64) workload {
	random := rand.New(rand.NewPCG(seed, 0))
	w := workload{spec: tallySpec.Timeout(time.Duration(random.IntN(4)) * time.Second), multiplier: 1 + random.IntN(5)}
	if random.IntN(2) == 0 {
		w.spec = w.spec.PromptTimeouts()
	}
	keys := 5 + random.IntN(200)
	for range 12 {
		batch := make([]string, random.IntN(4)*random.IntN(40))
		for i := range batch {
			batch[i] = []string{"-", "", "", "", ""}[random.IntN(5)] + fmt.Sprint("k", random.IntN(keys))
		}
		w.batches = append(w.batches, batch)
	}
	return w
}

func (w workload) oneShuffle(_ *dstream.Context, in wordsIn) wordsOut { return tallyWith(in, w.spec) }

// twoInARow feeds the first operator's output, under few keys, to one whose own
// output depends on the order of all that it has seen.
func (w workload) twoInARow(_ *dstream.Context, in wordsIn) wordsOut {
	regrouped := dstream.MapToPair(tallyWith(in, w.spec), func(line string) (int, string) { return len(line), line })
	digests := dstream.MapWithState(regrouped, statespec.Function(func(key int, line string, s *statespec.State[uint32]) (string, bool) {
		digest := crc32.Update(s.GetOrElse(0), crc32.IEEETable, []byte(line))
		if !s.IsTimingOut() {
			s.Update(digest)
		}
		return fmt.Sprint(key, line, digest), true
	}).Name("digests").Timeout(2*time.Second))
	return dstream.Union(digests, dstream.Map(digests.StateSnapshots(), func(p dstream.Pair[int, uint32]) string { return fmt.Sprint(p) }))
}

func (w workload) run(t *testing.T, code wordCode, after func(h *wordHarness, batch int), options ...dstream.Option) []dstreamtest.Batch[string] {
	h := dstreamtest.New(t, time.Second, code, append(options, dstream.WithCheckpointMultiplier(w.multiplier))...)
	for i, batch := range w.batches {
		if h.Step(batch...); after != nil {
			after(h, i)
		}
	}
	h.Finish()
	return h.Batches()
}

func TestWorkersRestartsAndCrashesChangeNoOutput(t *testing.T) {
	timeouts := 0
	for seed := range sized[uint64](t, 2, workloadSeeds) {
		w := newWorkload(seed)
		for _, code := range []wordCode{w.oneShuffle, w.twoInARow} {
			want := w.run(t, code, nil, dstream.WithWorkers(1))
			timeouts += strings.Count(fmt.Sprint(want), ":idle")
			for _, workers := range []int{2, 3, 16} {
				require.Equal(t, want, w.run(t, code, nil, dstream.WithWorkers(workers)), "seed %d, %d workers", seed, workers)
			}
			for name, interrupt := range map[string]func(*wordHarness, time.Duration){"restart": (*wordHarness).Restart, "crash": (*wordHarness).Crash} {
				for at := -1; at < len(w.batches); at++ { // -1 is after every batch
					got := w.run(t, code, func(h *wordHarness, batch int) {
						if batch == at || at < 0 {
							interrupt(h, 0)
						}
					}, dstream.WithWorkers(4))
					require.Equal(t, want, got, "seed %d, %s after batch %d", seed, name, at+1)
				}
			}
		}
	}
	require.Greater(t, timeouts, sized(t, 25, 100))
}

func linesByKey(batches []dstreamtest.Batch[string]) map[string][]string {
	byKey := map[string][]string{}
	for _, batch := range batches {
		for _, line := range batch.Records {
			key, _, _ := strings.Cut(line, "=")
			byKey[key] = append(byKey[key], fmt.Sprint(batch.Number, " ", line))
		}
	}
	return byKey
}

func TestPartitionCountChangesNoKeysOutput(t *testing.T) {
	for seed := range uint64(workloadSeeds) {
		w := newWorkload(seed)
		want := linesByKey(w.run(t, w.oneShuffle, nil, dstream.WithPartitions(1)))
		for _, partitions := range []int{2, 7, 64} {
			require.Equal(t, want, linesByKey(w.run(t, w.oneShuffle, nil, dstream.WithPartitions(partitions))), "seed %d, %d partitions", seed, partitions)
		}
		random := rand.New(rand.NewPCG(seed, 1))
		changing := w.run(t, w.oneShuffle, func(h *wordHarness, _ int) {
			if random.IntN(2) == 0 {
				h.CutPower()
			}
			require.NoError(t, h.Deploy(w.oneShuffle, dstream.WithPartitions(1+random.IntN(9)), dstream.WithCheckpointMultiplier(w.multiplier)))
		})
		require.Equal(t, want, linesByKey(changing), "seed %d, a new count after every batch", seed)
	}
}

func TestWorkersChangeNoOutputOfAFileThatIsReadInSplits(t *testing.T) {
	w, random := newWorkload(0), rand.New(rand.NewPCG(0, 2))
	var text strings.Builder
	for range 3000 {
		fmt.Fprintf(&text, "k%d%1000s\n", random.IntN(100), "")
	}
	file := filepath.Join(t.TempDir(), "in.txt")
	require.NoError(t, os.WriteFile(file, []byte(text.String()), 0o600))
	splits := 0
	run := func(workers int) []string {
		return dstreamtest.New(t, time.Second, func(ssc *dstream.Context, _ wordsIn) wordsOut {
			lines := dstream.TextFileStream(ssc, file)
			lines.ForeachRDD(func(_ context.Context, rdd dstream.RDD[string], _ dstream.Batch) error {
				splits = max(splits, rdd.NumPartitions())
				return nil
			})
			return w.twoInARow(ssc, dstream.Map(lines, strings.TrimSpace))
		}, dstream.WithWorkers(workers)).Finish()
	}
	require.Equal(t, run(1), run(8))
	require.Greater(t, splits, 1)
}
