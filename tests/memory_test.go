package tests

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/dstreamtest"
	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
	"github.com/trackstate/trackstate/staterdd/spill"
	"github.com/trackstate/trackstate/statespec"
)

func spillingAt(limit int64, dir string) []dstream.Option {
	return []dstream.Option{dstream.WithMemoryLimit(limit), dstream.WithSpill(spill.Dir(dir))}
}

// spillingIf returns the options under which all state spills, or none.
func spillingIf(t *testing.T, wanted bool) []dstream.Option {
	if !wanted {
		return nil
	}
	return spillingAt(1, t.TempDir())
}

// stateFigures adds up the figures of all operators.
func stateFigures(info dstream.BatchInfo) (total staterdd.Stats) {
	for _, op := range info.Operators {
		for _, p := range op.Partitions {
			total.Add(p)
		}
	}
	return total
}

func numberedWords(from, to int) (words []string) {
	for i := from; i < to; i++ {
		words = append(words, "w"+strconv.Itoa(i))
	}
	return words
}

// twoOperators has a small table of counts that time out, and a larger one of
// lists under long keys, whose snapshots it emits.
func twoOperators(_ *dstream.Context, words *dstream.DStream[string]) dstream.Stream[string] {
	pairs := dstream.MapToPair(words, func(w string) (string, bool) { return strings.CutPrefix(w, "-") })
	counts := dstream.MapWithState(pairs, statespec.Function(countOrRemove).Name("counts").Timeout(3*time.Second))
	byLongKey := dstream.MapToPair(counts, func(line string) (string, string) {
		word, _, _ := strings.Cut(line, "=")
		return "the history of " + word, line
	})
	lists := dstream.MapWithState(byLongKey, statespec.Function(func(_, line string, s *statespec.State[[]string]) (int, bool) {
		s.Update(append(s.GetOrElse(nil), line))
		return 0, false
	}).Name("lists"))
	return dstream.Map(lists.StateSnapshots(), func(p dstream.Pair[string, []string]) string { return fmt.Sprint(p) })
}

func TestSpillingChangesNoResult(t *testing.T) {
	const limit = 200 << 10
	common := []dstream.Option{dstream.WithPartitions(3), dstream.WithCheckpointMultiplier(3)}
	want := dstreamtest.New(t, time.Second, twoOperators, common...)
	got := dstreamtest.New(t, time.Second, twoOperators, slices.Concat(common, spillingAt(limit, t.TempDir()))...)
	random := rand.New(rand.NewPCG(1, 2))
	for batch := range 20 {
		words := make([]string, 600)
		for i := range words {
			words[i] = strings.Repeat("-", random.IntN(10)/9) + strconv.Itoa(random.IntN(1+random.IntN(3000)))
		}
		require.Equal(t, want.Step(words...), got.Step(words...), "batch %d", batch)
		unlimited, limited := stateFigures(want.Info()), stateFigures(got.Info())
		require.Equal(t, []int{unlimited.Keys, unlimited.Deleted, unlimited.TimedOut}, []int{limited.Keys, limited.Deleted, limited.TimedOut})
		require.LessOrEqual(t, limited.Bytes, int64(limit))
		if batch%7 == 6 {
			want.Crash(0)
			got.Crash(0)
		}
	}
	last := stateFigures(got.Info())
	assert.Greater(t, last.SpilledKeys, last.Keys/2)
	assert.Positive(t, last.SpilledBytes)
}

func TestLimitWithoutSpillStopsTheRunAndLosesNothing(t *testing.T) {
	want := dstreamtest.New(t, time.Second, twoOperators)
	h := dstreamtest.New(t, time.Second, twoOperators, dstream.WithMemoryLimit(1<<20))
	var err error
	for batch := 0; err == nil; batch++ {
		require.Less(t, batch, 20, "the limit was never reached")
		want.Step(numberedWords(1000*batch, 1000*batch+1000)...)
		_, err = h.TryStep(numberedWords(1000*batch, 1000*batch+1000)...)
	}
	require.ErrorIs(t, err, dstream.ErrMemoryLimit)
	assert.NotErrorIs(t, err, dstream.ErrPanic)
	assert.ErrorContains(t, err, "WithSpill")
	var reached *dstream.MemoryLimitError
	require.ErrorAs(t, err, &reached)
	assert.Equal(t, "lists", reached.Operator)
	assert.InEpsilon(t, 1<<20, reached.Total, 0.2)
	assert.Greater(t, reached.Bytes, reached.Total/2)

	require.ErrorIs(t, h.Deploy(twoOperators, dstream.WithMemoryLimit(100<<10)), dstream.ErrMemoryLimit)
	require.NoError(t, h.Deploy(twoOperators, spillingAt(1<<20, t.TempDir())...))
	assert.Equal(t, want.Batches(), h.Batches())
}

func TestMistakesInMemoryOptionsAreReported(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	for text, options := range map[string][]dstream.Option{
		"the memory limit is 0 bytes":     {dstream.WithMemoryLimit(0)},
		"WithSpill needs WithMemoryLimit": {dstream.WithSpill(spill.Dir(t.TempDir()))},
		"the spill directory is nil":      {dstream.WithMemoryLimit(1), dstream.WithSpill(nil)},
		file:                              spillingAt(1<<30, file),
	} {
		ssc := dstream.NewContext(time.Second, options...)
		twoOperators(ssc, dstream.QueueStream(ssc, dstream.QueueOf[string]())).(*dstream.DStream[string]).Print(1)
		assert.ErrorContains(t, ssc.Run(t.Context()), text)
	}
}

func TestLostSpillDirectoryIsAnErrorThatLosesNothing(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a directory with open files cannot be removed")
	}
	dir := filepath.Join(t.TempDir(), "spill")
	j := newMarkerJob(t, nil, spillingAt(64<<10, dir)...)
	j.Step(numberedWords(0, 5000)...)
	require.NoError(t, os.RemoveAll(dir))
	var err error
	keys := 5000
	for ; err == nil; keys += 5000 {
		require.Less(t, keys, 500_000, "the loss went unnoticed")
		_, err = j.TryStep(numberedWords(keys, keys+5000)...)
	}
	require.ErrorIs(t, err, dstream.ErrSpill)
	assert.ErrorContains(t, err, dir)

	j.Restart(0)
	assert.Len(t, j.state(), keys)
	assert.Equal(t, "w0=2", j.step("w0"))
}

func TestSpilledStateIsReadableAfterTheRunAndLeavesNoFile(t *testing.T) {
	dir := t.TempDir()
	stale, other := filepath.Join(dir, "trackstate-old.spill"), filepath.Join(dir, "notes.txt")
	require.NoError(t, os.WriteFile(stale, nil, 0o600))
	require.NoError(t, os.WriteFile(other, nil, 0o600))
	words := numberedWords(0, 30_000)
	j := newMarkerJob(t, nil, spillingAt(64<<10, dir)...)
	j.Step(words...)
	j.Finish()
	runtime.GC()

	var keys []string
	for pair, err := range j.totals.State().All(t.Context()) {
		require.NoError(t, err)
		keys = append(keys, pair.Key)
	}
	assert.Equal(t, slices.Sorted(slices.Values(words)), keys)
	n, ok, err := j.totals.State().Lookup(t.Context(), "w17")
	require.NoError(t, err)
	assert.True(t, ok && n == 1)
	if runtime.GOOS != "windows" {
		left, err := filepath.Glob(filepath.Join(dir, "*"))
		require.NoError(t, err)
		assert.Equal(t, []string{other}, left)
	}
}

func TestHotKeysAndNewKeysRarelyCostADiskRead(t *testing.T) {
	j := newMarkerJob(t, nil, append(spillingAt(1<<20, t.TempDir()), dstream.WithPartitions(2))...)
	const batches, fresh = 30, 2000
	for batch := range batches {
		j.Step(slices.Concat(numberedWords(-500, 0), numberedWords(batch*fresh, (batch+1)*fresh))...)
	}
	figures := stateFigures(j.Info())
	assert.Greater(t, figures.SpilledKeys, batches*fresh/2)
	assert.Less(t, figures.Misses, int64(batches*500/50), "hot keys brought back")
	assert.Less(t, figures.DiskReads-figures.Misses, int64(batches*fresh/50), "new keys looked for")
}

func TestMemoryComesBackAfterABurst(t *testing.T) {
	for name, options := range map[string][]dstream.Option{"in memory": nil, "spilled": spillingAt(512<<10, t.TempDir())} {
		j := newMarkerJob(t, func(s markerSpec) markerSpec { return s.Timeout(2 * time.Second) }, options...)
		j.Step(numberedWords(0, 30_000)...)
		require.Greater(t, stateFigures(j.Info()).Bytes, int64(100<<10), name)
		assert.Len(t, j.Advance(9*time.Second), 30_000, name)
		assert.Less(t, stateFigures(j.Info()).Bytes, int64(1<<10), name)
		assert.Zero(t, stateFigures(j.Info()).SpilledKeys, name)
	}
}

func TestInitialStateAndMigrationKeepWithinTheLimit(t *testing.T) {
	const limit, keys = 128 << 10, 20_000
	initial := map[string]int{}
	for i, word := range numberedWords(0, keys) {
		initial[word] = i
	}
	options := spillingAt(limit, t.TempDir())
	j := newMarkerJob(t, func(s markerSpec) markerSpec { return s.Name("totals").InitialState(initial) }, options...)
	assert.Equal(t, "w7=8", j.step("w7"))

	var texts dstream.StateReader[string, string]
	require.NoError(t, j.Deploy(func(_ *dstream.Context, words *dstream.DStream[string]) dstream.Stream[string] {
		out := dstream.MapWithState(dstream.MapToPair(words, func(w string) (string, bool) { return w, true }),
			statespec.Function(func(_ string, _ bool, s *statespec.State[string]) (string, bool) { return s.Get() }).Name("totals"))
		texts = out.State()
		return out
	}, append(options, dstream.WithMigration("totals", func(w string, n int) (string, string, error) {
		return strings.ToUpper(w), strconv.Itoa(n), nil
	}))...))
	assert.Equal(t, "19999 8", j.step("W7 W19999 w7"))
	assert.Len(t, dstreamtest.States(t, texts), keys)
	assert.LessOrEqual(t, stateFigures(j.Info()).Bytes, int64(limit))
}

func liveHeapBytes() int64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// checkEstimate fills a job with keys, and compares its estimate with the heap.
func checkEstimate[S any](t *testing.T, name, keyPrefix string, timeout time.Duration, state func(i int) S) {
	const batches, perBatch = 40, 1000
	spec := statespec.Function(func(_ string, i int, s *statespec.State[S]) (int, bool) {
		s.Update(state(i))
		return 0, false
	})
	if timeout > 0 {
		spec = spec.Timeout(timeout)
	}
	queue := new(dstream.Queue[int])
	for batch := range batches {
		require.NoError(t, queue.Push(batch))
	}
	require.NoError(t, queue.Push()) // lets go of the last batch's records
	queue.Close()
	var figures staterdd.Stats
	before := liveHeapBytes()
	ssc := dstream.NewContext(time.Second, dstream.WithPartitions(4),
		dstream.WithListener(dstream.Listener{OnBatch: func(info dstream.BatchInfo) { figures = stateFigures(info) }}))
	pairs := dstream.FlatMapTo(dstream.QueueStream(ssc, queue), func(batch int, emit func(dstream.Pair[string, int])) {
		for i := batch * perBatch; i < (batch+1)*perBatch; i++ {
			emit(dstream.Pair[string, int]{Key: keyPrefix + strconv.Itoa(i), Value: i})
		}
	})
	reader := dstream.MapWithState(pairs, spec).State()
	require.NoError(t, ssc.Run(t.Context()))
	heap := liveHeapBytes() - before
	runtime.KeepAlive(reader)
	t.Logf("%-28s %4d bytes a key estimated, %4d measured", name, figures.Bytes/(batches*perBatch), heap/(batches*perBatch))
	assert.InEpsilon(t, heap, figures.Bytes, 0.25, name)
}

func TestSizeEstimateIsNearTheHeap(t *testing.T) {
	const uuid = "123e4567-e89b-12d3-a456-4266141"
	number := func(i int) int64 { return int64(i) }
	checkEstimate(t, "int64", "user-", 0, number)
	checkEstimate(t, "int64, timeout", "user-", time.Hour, number)
	checkEstimate(t, "int64, 36-byte key", uuid, 0, number)
	checkEstimate(t, "four int64s", "user-", 0, func(int) [4]int64 { return [4]int64{} })
	checkEstimate(t, "string of 1 to 100 bytes", "user-", 0, func(i int) string { return strings.Repeat("x", 1+i%100) })
	checkEstimate(t, "slice of 10 int64s", "user-", 0, func(int) []int64 { return make([]int64, 10) })
	checkEstimate(t, "map of 4 strings to int64", "user-", 0, func(i int) map[string]int64 {
		m := map[string]int64{}
		for j := range 4 {
			m["page-"+strconv.Itoa(i+j)] = 1
		}
		return m
	})
	checkEstimate(t, "one huge slice among small", "user-", 0, func(i int) []byte { return make([]byte, 8+i/39_999*(16<<20)) })
}

func TestMemoryLimitLowersOnlyTheDefaultCaps(t *testing.T) {
	limitOf := func(options ...dstream.Option) dstream.Limit {
		source := &pressedSource{bounded: true, batches: 1}
		ssc := dstream.NewContext(time.Second, options...)
		dstream.FromSource[int](ssc, source).ForeachRDD(func(context.Context, dstream.RDD[int], dstream.Batch) error { return nil })
		require.NoError(t, ssc.Run(t.Context()))
		return source.limits[0]
	}
	assert.Equal(t, limitOf(), limitOf(dstream.WithMemoryLimit(1<<30)))
	assert.Equal(t, dstream.Limit{Records: 1 << 17, Bytes: 512 << 10}, limitOf(dstream.WithMemoryLimit(32<<20)))
	assert.Equal(t, dstream.Limit{Records: 1 << 20, Bytes: 4 << 20},
		limitOf(dstream.WithMaxBatchRecords(1<<20), dstream.WithMemoryLimit(32<<20), dstream.WithMaxBatchBytes(4<<20)))
}

// pressedSource has more input than any batch may take, for a number of batches.
type pressedSource struct {
	bounded bool
	batches int
	limits  []dstream.Limit
}

func (*pressedSource) Open(context.Context, dstream.SourceInfo) error { return nil }
func (*pressedSource) Close() error                                   { return nil }
func (s *pressedSource) Bounded() bool                                { return s.bounded }

func (s *pressedSource) Plan(_ context.Context, limit dstream.Limit) (dstream.Range, error) {
	s.limits = append(s.limits, limit)
	end := len(s.limits) == s.batches
	return dstream.Range{Splits: []dstream.Split{{Data: []byte(strconv.Itoa(limit.Records))}}, Backlog: !end, End: end}, nil
}

func (*pressedSource) Read(_ context.Context, split dstream.Split, out *dstream.Collector[int]) error {
	n, err := strconv.Atoi(string(split.Data))
	for i := range n {
		out.Emit(int64(i), i)
	}
	return err
}

// eagerClock is a manual clock that moves to whatever time is waited for.
type eagerClock struct{ *scheduler.ManualClock }

func (c eagerClock) WaitUntil(_ context.Context, t time.Time) error {
	c.Advance(max(0, t.Sub(c.Now())))
	return nil
}

func TestLiveBatchesAdaptToASlowSink(t *testing.T) {
	lastBatch := func(fixed time.Duration) (records int) {
		clock := eagerClock{scheduler.NewManualClock(time.Unix(0, 0))}
		ssc := dstream.NewContext(time.Second, dstream.WithClock(clock))
		a, b := &pressedSource{batches: 20}, &pressedSource{batches: 20}
		both := dstream.Union(dstream.FromSource[int](ssc, a), dstream.FromSource[int](ssc, b))
		both.ForeachRDD(func(_ context.Context, rdd dstream.RDD[int], batch dstream.Batch) error {
			assert.Len(t, a.limits, int(batch.Number), "nothing is read while the sink works")
			records = rdd.Count()
			clock.Advance(fixed + time.Duration(records)*time.Millisecond)
			return nil
		})
		require.NoError(t, ssc.Run(t.Context()))
		return records
	}
	assert.InEpsilon(t, 800, lastBatch(0), 0.05, "the batch takes four fifths of the interval")
	assert.InEpsilon(t, 6000, lastBatch(2*time.Second), 0.05, "the round trip takes a quarter of the batch")
}

func TestBatchesAfterLongDowntimeAreNoLargerAndNoMore(t *testing.T) {
	clock, dir := eagerClock{scheduler.NewManualClock(time.Unix(0, 0))}, t.TempDir()
	run := func() (sizes []int) {
		ssc := dstream.NewContext(time.Second, dstream.WithClock(clock), dstream.WithCheckpointDir(dir), dstream.WithMaxBatchRecords(30_000))
		dstream.FromSource[int](ssc, &pressedSource{batches: 3}).ForeachRDD(func(_ context.Context, rdd dstream.RDD[int], _ dstream.Batch) error {
			sizes = append(sizes, rdd.Count())
			return nil
		})
		require.NoError(t, ssc.Run(t.Context()))
		return sizes
	}
	assert.Equal(t, []int{10_000, 30_000, 30_000}, run())
	clock.Advance(30 * 24 * time.Hour)
	assert.Equal(t, []int{10_000, 30_000, 30_000}, run())
}
