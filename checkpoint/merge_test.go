package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/internal/vfs"
)

// randomRows returns distinct rows whose keys are alike in all the awkward ways:
// prefixes of each other, ending in zeros, and equal for longer than prefixSize.
func randomRows(r *rand.Rand, count, keys, valueSize int) (rows []Row) {
	for _, k := range r.Perm(keys)[:count] {
		key := strings.Repeat("p", k%5*5) + fmt.Sprint(k/30) + strings.Repeat("\x00", k/5%3)
		row := Row{Key: []byte(key), Time: NoTime, Deleted: r.IntN(4) == 0}
		if k/15%2 == 1 {
			row.Sub = []byte("s")
		}
		if r.IntN(2) == 0 {
			row.Time = r.Int64N(1e12)
		}
		row.Value = fmt.Appendf(nil, "%0*d", valueSize, r.Uint32())
		rows = append(rows, row)
	}
	return rows
}

func TestMergeMatchesAModel(t *testing.T) {
	for seed, memory := range []int64{4 << 10, 40 << 10, 400 << 10, 64 << 20} {
		ctx, _ := onMem(t)
		j, r := mustOpen(ctx, t, Dir(testDir)), rand.New(rand.NewPCG(uint64(seed), 0))
		j.options.BufferBytes = 2 * memory
		want := state{}
		var segments []Segment
		for round := range 8 {
			rows := randomRows(r, r.IntN(3000), 4000, 120)
			require.NoError(t, want.apply(rows))
			s, err := WriteSegment(ctx, j.store, Origin{Epoch: j.Epoch()}, slices.Values(rows))
			require.NoError(t, err)
			segments = append(segments, s)
			if round%2 == 0 {
				continue
			}
			start := r.IntN(len(segments))
			merged, err := j.merge(ctx, mergePlan{inputs: segments[start:], dropDeletions: start == 0})
			require.NoError(t, err)
			require.Equal(t, start == 0, merged.Deletions == 0)
			segments = append(segments[:start], merged)

			got := state{}
			require.NoError(t, ReadSegments(ctx, j.store, segments, got.apply))
			require.Equal(t, want, got, "memory %d, round %d", memory, round)
			requireSorted(ctx, t, j.store, merged)
		}
		require.Len(t, namesIn(ctx, t, j.store, "segment"), 8+4, "sorted runs must be removed")
	}
}

func requireSorted(ctx context.Context, t *testing.T, store Store, s Segment) {
	var last *Row
	require.NoError(t, scanSegment(ctx, store, s.Name, func(row *Row, _ bool) error {
		if last != nil && compareRows(last, row) >= 0 {
			return fmt.Errorf("%q/%q comes after %q/%q", row.Key, row.Sub, last.Key, last.Sub)
		}
		last = &Row{Key: slices.Clone(row.Key), Sub: slices.Clone(row.Sub)}
		return nil
	}))
}

func TestBackgroundMergesKeepTheStateAndBoundTheSize(t *testing.T) {
	ctx, mem := onMem(t)
	var written, merged int64
	options := Options{BufferBytes: 2 << 20, OnSaved: func(s Saved) { written, merged = written+s.Bytes, merged+s.MergedBytes }}
	j, err := Open(ctx, Dir(testDir), options)
	require.NoError(t, err)
	r, want := rand.New(rand.NewPCG(1, 1)), state{}
	for batch := uint64(1); batch <= 150; batch++ {
		rows := randomRows(r, 300, 6000, 200)
		require.NoError(t, want.apply(rows))
		require.NoError(t, saveRows(ctx, j, batch, false, rows...))
		require.LessOrEqual(t, len(j.Manifest().segments()), overdueSegments)
		if batch%25 == 0 {
			require.Equal(t, want, mustRead(ctx, t, j))
			crashed := vfs.With(ctx, mem.Crash(r))
			require.Equal(t, want, mustRead(crashed, t, mustOpen(crashed, t, Dir(testDir))))
		}
	}
	require.NoError(t, j.Close())
	require.Positive(t, merged)
	require.Less(t, merged, 3*written)
	require.Less(t, sumSegments(j.Manifest().segments()).Rows, int64((overdueGrowth+2)*len(want)))
}

// stallMerges is a store on which background merges, while on is set,
// wait until their context ends or release is closed.
type stallMerges struct {
	Store
	on      *atomic.Bool
	release chan struct{}
}

func (s stallMerges) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	background := ctx.Done() != nil
	if s.on.Load() && background && strings.HasPrefix(name, "segment") {
		select {
		case <-ctx.Done():
		case <-s.release:
		}
	}
	return s.Store.Open(ctx, name)
}

func newStallMerges() stallMerges {
	return stallMerges{Dir(testDir), new(atomic.Bool), make(chan struct{})}
}

// bulkyRows are too many bytes for a small merge.
func bulkyRows(batch uint64) (rows []Row) {
	for i := range 100 {
		rows = append(rows, put(fmt.Sprint(i), fmt.Sprintf("%03000d", batch)))
	}
	return rows
}

func TestRunsTooShortForAMergeStillGetOne(t *testing.T) {
	ctx, _ := onMem(t)
	for batch := uint64(1); batch <= 20; batch++ {
		store := newStallMerges()
		j := mustOpen(ctx, t, store)
		store.on.Store(true)
		require.NoError(t, saveRows(ctx, j, batch, false, bulkyRows(batch)...))
		require.NoError(t, j.Close())
		require.LessOrEqual(t, len(j.Manifest().segments()), majorSegments+overdueRuns-1)
	}
}

func TestCheckpointsWaitOnlyForAnOverdueMerge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, _ := onMem(t)
		store := newStallMerges()
		j := mustOpen(ctx, t, store)
		store.on.Store(true)
		var saved atomic.Int64
		done := make(chan error)
		go func() {
			var err error
			for batch := uint64(1); batch <= 20 && err == nil; batch++ {
				err = saveRows(ctx, j, batch, false, bulkyRows(batch)...)
				saved.Add(1)
			}
			done <- err
		}()
		synctest.Wait()
		require.EqualValues(t, minorSegments-1, saved.Load())
		close(store.release)
		require.NoError(t, <-done)
		want := state{}
		require.NoError(t, want.apply(bulkyRows(20)))
		require.Equal(t, want, mustRead(ctx, t, j))
	})
}

func TestFullCheckpointDropsAMergeOfOlderSegments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, _ := onMem(t)
		j := mustOpen(ctx, t, Dir(testDir))
		for batch := range uint64(majorSegments) {
			require.NoError(t, saveRows(ctx, j, batch, false, bulkyRows(batch)...))
		}
		synctest.Wait()
		require.Len(t, namesIn(ctx, t, j.store, "segment"), majorSegments+1)
		for range 2 {
			require.NoError(t, saveRows(ctx, j, 9, true, put("a", "1")))
		}
		require.Equal(t, state{"a": "1"}, mustRead(ctx, t, j))
		require.Len(t, namesIn(ctx, t, j.store, "segment"), 2)
	})
}

func TestFailedBackgroundMergeFailsTheJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, mem := onMem(t)
		store := newStallMerges()
		j := mustOpen(ctx, t, store)
		store.on.Store(true)
		for batch := range uint64(majorSegments) {
			require.NoError(t, saveRows(ctx, j, batch, false, bulkyRows(batch)...))
		}
		errFull := errors.New("disk full")
		mem.SetHook(func(op vfs.Op) error { return map[bool]error{true: errFull}[op.Kind == vfs.OpWrite] })
		close(store.release)
		synctest.Wait()
		require.ErrorIs(t, j.Err(), errFull)
		require.Len(t, mustRead(ctx, t, j), 100)
	})
}

func TestDeletingMostKeysFreesTheirSpace(t *testing.T) {
	ctx, _ := onMem(t)
	j := mustOpen(ctx, t, Dir(testDir))
	require.NoError(t, saveRows(ctx, j, 1, false, put("a", "1"), put("b", "1"), put("c", "1")))
	require.NoError(t, saveRows(ctx, j, 2, false, del("a"), del("b")))
	require.EqualValues(t, 1, sumSegments(j.Manifest().segments()).Rows)
	require.NoError(t, saveRows(ctx, j, 3, false, del("c")))
	require.Empty(t, j.Manifest().segments())
}

func TestReadOutlivesCleanUp(t *testing.T) {
	ctx, _ := onMem(t)
	j := mustOpen(ctx, t, Dir(testDir))
	require.NoError(t, saveRows(ctx, j, 1, false, put("a", "1")))
	require.NoError(t, saveRows(ctx, j, 2, false, put("b", "2")))
	got := state{}
	require.NoError(t, j.Read(ctx, "t", func(rows []Row) error {
		return errors.Join(got.apply(rows), saveRows(ctx, j, 3, true), saveRows(ctx, j, 3, true))
	}))
	require.Equal(t, state{"a": "1", "b": "2"}, got)
}

func TestWorkersSegmentsAreSparedAndMergedByPartition(t *testing.T) {
	ctx, _ := onMem(t)
	j := mustOpen(ctx, t, Dir(testDir))
	require.NoError(t, saveRows(ctx, j, 0, false, put("old0", "x"), put("old1", "x")))
	write := func(batch uint64) (segments []Segment) {
		for index := range 2 {
			rows := []Row{put(fmt.Sprint("key", index), fmt.Sprint(batch))}
			if batch == 1 {
				rows = append(rows, del(fmt.Sprint("old", index)))
			}
			s, err := WriteSegment(ctx, j.store, Origin{j.Epoch(), batch, Partition{index, 2}}, slices.Values(rows))
			require.NoError(t, err)
			segments = append(segments, s)
		}
		return segments
	}
	failedAttempt, next := write(1), write(1)
	for batch := uint64(1); batch <= 40; batch++ {
		segments := next
		next = write(batch + 1) // workers run ahead of the commit and its clean-up
		w, err := j.Begin(ctx)
		require.NoError(t, err)
		w.Table(Table{Name: "t", Segments: segments}, false)
		w.Commit(batch, 0, nil)
		require.NoError(t, j.Wait(ctx))
		require.Equal(t, state{"key0": fmt.Sprint(batch), "key1": fmt.Sprint(batch)}, mustRead(ctx, t, j))
	}
	segments := j.Manifest().segments()
	require.Less(t, len(segments), 2*minorSegments)
	for _, s := range segments[1:] {
		require.Equal(t, 2, s.Partition.Count)
	}
	require.NotContains(t, namesIn(ctx, t, j.store, "segment"), failedAttempt[0].Name)
}

// BenchmarkSave reports the cost of a row, merging included, with 2% of a million
// keys changed in each checkpoint.
func BenchmarkSave(b *testing.B) {
	var written, merged int64
	j, err := Open(b.Context(), Dir(b.TempDir()), Options{OnSaved: func(s Saved) { written, merged = written+s.Bytes, merged+s.MergedBytes }})
	require.NoError(b, err)
	const keys, changed = 1_000_000, 20_000
	require.NoError(b, saveNumbered(b.Context(), j, 0, 0, keys, keys))
	written = 0
	batch := uint64(0)
	for b.Loop() {
		batch++
		require.NoError(b, saveNumbered(b.Context(), j, batch, batch*changed, changed, keys))
	}
	require.NoError(b, j.Close())
	b.ReportMetric(float64(b.Elapsed())/float64(batch*changed), "ns/row")
	b.ReportMetric(float64(written)/float64(batch*changed), "B/row")
	b.ReportMetric(float64(written+merged)/float64(written), "write-amp")
}

// saveNumbered saves count of the keys, in scattered order.
func saveNumbered(ctx context.Context, j *Job, batch, from, count, keys uint64) error {
	w, err := j.Begin(ctx)
	if err != nil {
		return err
	}
	b := w.Table(Table{Name: "t"}, false).Buffer()
	row := Row{Key: []byte("user-"), Time: NoTime, Value: []byte{0}}
	for i := from; i < from+count; i++ {
		row.Key, row.Value[0] = strconv.AppendUint(row.Key[:5], i*2654435761%keys, 10), byte(i%100)
		b.Add(row)
	}
	b.Close()
	w.Commit(batch, 0, nil)
	return j.Wait(ctx)
}

// BenchmarkLargeMerge saves and merges 30 million rows with a 4 MiB buffer, and
// reports the most memory that the heap has had from the system.
func BenchmarkLargeMerge(b *testing.B) {
	const keys = 30_000_000
	for b.Loop() {
		j, err := Open(b.Context(), Dir(b.TempDir()), Options{BufferBytes: 4 << 20})
		require.NoError(b, err)
		require.NoError(b, saveNumbered(b.Context(), j, 1, 0, keys, keys))
		merged, err := j.merge(b.Context(), mergePlan{inputs: j.Manifest().segments(), dropDeletions: true})
		require.NoError(b, err)
		require.EqualValues(b, keys, merged.Rows)
		require.NoError(b, j.Close())
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	b.ReportMetric(float64(stats.HeapSys)/(1<<20), "heap-MiB")
}
