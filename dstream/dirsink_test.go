package dstream_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/internal/vfs"
	"github.com/trackstate/trackstate/staterdd"
)

var lineSinks = map[string]func(dir string) dstream.Sink[int]{
	"directory": dstream.JSONLinesDir[int],
	"file":      func(dir string) dstream.Sink[int] { return dstream.JSONLinesFile[int](filepath.Join(dir, "all.jsonl")) },
}

// sinkLines returns the results in dir, and with consume set removes them.
func sinkLines(t *testing.T, fsys vfs.FS, dir string, consume bool) (lines string) {
	t.Helper()
	names, _ := fsys.ReadDir(dir)
	for _, name := range names {
		if strings.HasSuffix(name, ".jsonl") {
			data, err := vfs.ReadFile(fsys, filepath.Join(dir, name))
			require.NoError(t, err)
			lines += string(data)
			if consume {
				require.NoError(t, fsys.Remove(filepath.Join(dir, name)))
			}
		}
	}
	return lines
}

var sinkBatches = [][]int{1: {1, 2}, 2: nil, 3: {3}, 4: {4, 5}}

// feedSink writes sinkBatches from *at on, which follows the batch in hand, and
// tries each twice.
func feedSink(fsys vfs.FS, sink dstream.Sink[int], at *uint64) error {
	ctx := vfs.With(context.Background(), fsys)
	if err := sink.Open(ctx, dstream.SinkInfo{JobID: "job", Next: *at, InDoubt: true}); err != nil {
		return err
	}
	defer sink.Close()
	for ; *at < uint64(len(sinkBatches)); *at++ {
		write := func() error { return sink.Write(ctx, staterdd.NewRDD(sinkBatches[*at]), dstream.Batch{Number: *at}) }
		if write() != nil {
			if err := write(); err != nil {
				return err
			}
		}
	}
	return nil
}

func TestLineSinksWriteOnceThroughACrashAtEveryOperation(t *testing.T) {
	for name, newSink := range lineSinks {
		t.Run(name, func(t *testing.T) {
			var explore func(disk *vfs.Mem, at uint64, taken string, crashes int)
			random := rand.New(rand.NewPCG(1, 2))
			explore = func(disk *vfs.Mem, at uint64, taken string, crashes int) {
				if name == "directory" && random.IntN(2) == 0 {
					taken += sinkLines(t, disk, "out", true)
					_ = disk.SyncDir("out") // it may not exist yet
				}
				disk.SetHook(func(op vfs.Op) error {
					if op.Mutates && crashes > 0 {
						explore(disk.Crash(nil), at, taken, crashes-1)
						explore(disk.Crash(random), at, taken, crashes-1)
					}
					return nil
				})
				require.NoError(t, feedSink(disk, newSink("out"), &at))
				require.Equal(t, "1\n2\n3\n4\n5\n", taken+sinkLines(t, disk.Crash(nil), "out", false))
			}
			explore(vfs.NewMem(), 1, "", 2)
		})
	}
}

func TestLineSinksWriteOnceWhenAnyOperationFails(t *testing.T) {
	for name, newSink := range lineSinks {
		for nth, count := 1, 1; nth <= count; nth++ {
			disk, at := vfs.NewMem(), uint64(1)
			count = 0
			disk.SetHook(func(vfs.Op) error {
				if count++; count == nth {
					return errors.New("injected")
				}
				return nil
			})
			if err := feedSink(disk, newSink("out"), &at); err != nil {
				require.EqualValues(t, 1, at, "only Open is not tried again")
				require.NoError(t, feedSink(disk, newSink("out"), &at))
			}
			require.Equal(t, "1\n2\n3\n4\n5\n", sinkLines(t, disk.Crash(nil), "out", false), "%s, operation %d", name, nth)
		}
	}
}

func TestLineSinksRefuseWhatIsNotTheirs(t *testing.T) {
	for name, newSink := range lineSinks {
		t.Run(name, func(t *testing.T) {
			dir, at := t.TempDir(), uint64(1)
			require.NoError(t, os.WriteFile(filepath.Join(dir, ".notes.tmp"), nil, 0o600))
			require.NoError(t, feedSink(vfs.OS, newSink(dir), &at))
			open := func(info dstream.SinkInfo) error {
				sink := newSink(dir)
				return errors.Join(sink.Open(t.Context(), info), sink.Close())
			}
			err := open(dstream.SinkInfo{JobID: "other", Next: 1})
			require.ErrorIs(t, err, dstream.ErrOutputConflict)
			require.ErrorContains(t, err, "every run is a new job")
			require.ErrorContains(t, open(dstream.SinkInfo{JobID: "job", Next: 3, InDoubt: true}), "batch 4")
			require.ErrorIs(t, open(dstream.SinkInfo{JobID: "job", Next: 4}), dstream.ErrOutputConflict)

			holder := newSink(dir)
			require.NoError(t, holder.Open(t.Context(), dstream.SinkInfo{JobID: "job", Next: 5}))
			require.ErrorContains(t, open(dstream.SinkInfo{JobID: "job", Next: 5}), "another sink")
			require.NoError(t, holder.Close())

			require.Equal(t, "1\n2\n3\n4\n5\n", sinkLines(t, vfs.OS, dir, true))
			require.NoError(t, open(dstream.SinkInfo{JobID: "other", Next: 1}), "an emptied destination is free")
			require.FileExists(t, filepath.Join(dir, ".notes.tmp"))
		})
	}
}

func TestLinesDirStreamsABatchOfManyPieces(t *testing.T) {
	dir := t.TempDir()
	sink := dstream.LinesDir(dir, "txt", func(dst []byte, n int) ([]byte, error) {
		require.Less(t, len(dst), 1<<20)
		return fmt.Appendf(dst, "%999d", n), nil
	})
	ssc := dstream.NewContext(time.Second)
	dstream.QueueStream(ssc, dstream.QueueOf(nil, make([]int, 3000))).SaveTo(sink)
	require.NoError(t, ssc.Run(t.Context()))
	files, err := filepath.Glob(filepath.Join(dir, "*.txt"))
	require.NoError(t, err)
	require.Equal(t, []string{filepath.Join(dir, "batch-000000000002.txt")}, files)
	info, err := os.Stat(files[0])
	require.NoError(t, err)
	require.EqualValues(t, 3000*1000, info.Size())
}

func TestJSONLinesDirCommitsNothingOfABatchThatItCannotEncode(t *testing.T) {
	dir := t.TempDir()
	ssc := dstream.NewContext(time.Second)
	dstream.QueueStream(ssc, dstream.QueueOf([]float64{1}, []float64{2, math.NaN()})).SaveTo(dstream.JSONLinesDir[float64](dir))
	require.ErrorContains(t, ssc.Run(t.Context()), "encode record 2 of the batch")
	require.Equal(t, "1\n", sinkLines(t, vfs.OS, dir, false))
}

func ExampleJSONLinesDir() {
	dir, _ := os.MkdirTemp("", "results")
	defer os.RemoveAll(dir)

	ssc := dstream.NewContext(time.Second)
	words := dstream.QueueStream(ssc, dstream.QueueOf([]string{"to", "be"}, nil, []string{"or"}))
	words.SaveTo(dstream.JSONLinesDir[string](dir))
	if err := ssc.Run(context.Background()); err != nil {
		fmt.Println(err)
	}

	files, _ := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	for _, file := range files {
		lines, _ := os.ReadFile(file)
		fmt.Println(filepath.Base(file), strings.Fields(string(lines)))
	}
	// Output:
	// batch-000000000001.jsonl ["to" "be"]
	// batch-000000000003.jsonl ["or"]
}
