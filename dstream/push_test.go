package dstream_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/checkpoint"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/internal/vfs"
	"github.com/trackstate/trackstate/statespec"
)

// pushJob keeps every record that it is sent, in order, in one key's state.
// Its tests run in a synctest bubble, where a sleep moves a fake clock.
type pushJob struct {
	*dstream.PushDStream[int]
	ssc  *dstream.Context
	seen dstream.StateReader[int, []int]
}

func newPushJob(options ...dstream.Option) pushJob {
	ssc := dstream.NewContext(time.Second, append(options, dstream.WithPartitions(1))...)
	in := dstream.PushStream[int](ssc)
	keyed := dstream.MapToPair(in, func(n int) (int, int) { return 0, n })
	return pushJob{in, ssc, dstream.MapWithState(keyed, statespec.Function(func(_, n int, all *statespec.State[[]int]) (int, bool) {
		all.Update(append(all.GetOrElse(nil), n))
		return 0, false
	})).State()}
}

func (j pushJob) stop(t *testing.T) []int {
	t.Helper()
	require.NoError(t, j.ssc.Stop(t.Context()))
	seen, _, err := j.seen.Lookup(t.Context(), 0)
	require.NoError(t, err)
	return seen
}

var pushDir = dstream.WithCheckpointDir("ckpt")

func TestPushKeepsWhatItAcknowledgedThroughACrashAtEveryOperation(t *testing.T) {
	options := []dstream.Option{pushDir, dstream.WithMaxBatchRecords(2), dstream.WithCheckpointMultiplier(2)}
	sends := [][]int{{1, 2, 3}, {4}, {5, 6, 7}, {8, 9}}
	for at, crashed := int64(1), true; crashed; at++ {
		synctest.Test(t, func(t *testing.T) {
			fs := vfs.NewMem()
			var ops atomic.Int64
			fs.SetHook(func(op vfs.Op) error {
				if op.Mutates && ops.Add(1) >= at || ops.Load() >= at {
					return errors.New("the power is off")
				}
				return nil
			})
			var acknowledged, inDoubt []int
			if job := newPushJob(options...); job.ssc.Start(vfs.With(t.Context(), fs)) == nil {
				for _, records := range sends {
					if err := job.Send(t.Context(), records...); err != nil {
						if !errors.Is(err, dstream.ErrClosed) {
							inDoubt = records
						}
						break
					}
					acknowledged = append(acknowledged, records...)
					time.Sleep(time.Second)
					synctest.Wait()
				}
				_ = job.ssc.Stop(t.Context())
			}
			if crashed = ops.Load() >= at; !crashed {
				require.Len(t, acknowledged, 9)
				require.Greater(t, at, int64(50))
			}
			for _, keep := range []*rand.Rand{nil, rand.New(rand.NewPCG(uint64(at), 0))} {
				job := newPushJob(options...)
				require.NoError(t, job.ssc.Start(vfs.With(t.Context(), fs.Crash(keep))), "crash at operation %d", at)
				require.NoError(t, job.Send(t.Context(), 100))
				require.Contains(t, [][]int{slices.Concat(acknowledged, []int{100}), slices.Concat(acknowledged, inDoubt, []int{100})},
					job.stop(t), "crash at operation %d", at)
			}
		})
	}
}

// pushSlowStore takes 10 ms to create an object, and remembers the names.
type pushSlowStore struct {
	checkpoint.Store
	mu      sync.Mutex
	created []string
}

func (s *pushSlowStore) Create(ctx context.Context, name string, r io.Reader) error {
	time.Sleep(10 * time.Millisecond)
	s.mu.Lock()
	s.created = append(s.created, name)
	s.mu.Unlock()
	return s.Store.Create(ctx, name, r)
}

func TestPushSharesSyncsAmongCallersAndTrimsItsLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, store := vfs.With(t.Context(), vfs.NewMem()), &pushSlowStore{Store: checkpoint.Dir("ckpt")}
		job := newPushJob(dstream.WithCheckpointStore(store))
		require.NoError(t, job.ssc.Start(ctx))
		before := len(store.created)
		var senders sync.WaitGroup
		var want []int
		for n := range 200 {
			want = append(want, n)
			senders.Go(func() { assert.NoError(t, job.Send(ctx, n)) })
		}
		senders.Wait()
		entries := slices.Clone(store.created[before:])
		require.Contains(t, []int{1, 2}, len(entries))

		require.ElementsMatch(t, want, job.stop(t))
		left, err := store.List(ctx, entries[0])
		require.NoError(t, err)
		require.Empty(t, left)
	})
}

func TestPushStopProcessesExactlyWhatWasAcknowledged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newPushJob(dstream.WithCheckpointStore(&pushSlowStore{Store: checkpoint.Dir("ckpt")}), dstream.WithMaxBatchRecords(50))
		require.NoError(t, job.ssc.Start(vfs.With(t.Context(), vfs.NewMem())))
		var senders sync.WaitGroup
		acknowledged := make([][]int, 4)
		for s := range acknowledged {
			senders.Go(func() {
				for n := s; ; n += len(acknowledged) {
					// Some calls run out of time in the line, and some while being written.
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(1+n%23)*time.Millisecond)
					err := job.Send(ctx, n)
					cancel()
					if err == nil {
						acknowledged[s] = append(acknowledged[s], n)
					} else if !errors.Is(err, context.DeadlineExceeded) {
						assert.ErrorIs(t, err, dstream.ErrClosed)
						return
					}
				}
			})
		}
		time.Sleep(1505 * time.Millisecond)
		seen := job.stop(t)
		senders.Wait()
		require.Greater(t, len(seen), 100)
		require.ElementsMatch(t, slices.Concat(acknowledged...), seen)
	})
}

func TestPushWaitsWhileItsBufferIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newPushJob()
		job.Buffer(4) // two small numbers
		require.NoError(t, job.ssc.Start(t.Context()))
		began := time.Now()
		require.NoError(t, job.Send(t.Context(), 1, 2))
		hurried, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, job.Send(hurried, 3), context.DeadlineExceeded)
		require.NoError(t, job.Send(t.Context(), 4, 5, 6))
		require.Equal(t, time.Second, time.Since(began))
		require.Equal(t, []int{1, 2, 4, 5, 6}, job.stop(t))
	})
}

func TestPushSaysWhyItTakesNothing(t *testing.T) {
	ctx := t.Context()
	job := newPushJob()
	require.ErrorIs(t, job.Send(ctx, 1), dstream.ErrNotStarted)
	require.NoError(t, job.ssc.Start(ctx))
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	require.ErrorIs(t, job.Send(cancelled, 2), context.Canceled)
	require.NoError(t, job.Send(ctx))
	require.NoError(t, job.Send(ctx, 3))
	job.Close()
	require.ErrorIs(t, job.Send(ctx, 4), dstream.ErrClosed)
	require.Equal(t, []int{3}, job.stop(t))
	require.ErrorIs(t, job.Send(ctx, 5), dstream.ErrClosed)

	invalid := newPushJob()
	invalid.Buffer(0)
	require.ErrorIs(t, invalid.ssc.Start(ctx), dstream.ErrInvalid)
	require.ErrorIs(t, invalid.Send(ctx, 1), dstream.ErrClosed)

	fs := vfs.NewMem()
	fs.SetHook(func(vfs.Op) error { return errors.New("no disk") })
	diskless := newPushJob(pushDir)
	require.ErrorContains(t, diskless.ssc.Start(vfs.With(ctx, fs)), "no disk")
	require.ErrorIs(t, diskless.Send(ctx, 1), dstream.ErrClosed)
}

func TestPushCloseEndsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newPushJob()
		require.NoError(t, job.ssc.Start(t.Context()))
		require.NoError(t, job.Send(t.Context(), 1, 2))
		job.Close()
		require.NoError(t, job.ssc.AwaitTermination())
		require.Equal(t, []int{1, 2}, job.stop(t))
	})
}

func TestPushRefusesRecordsThatItCannotLog(t *testing.T) {
	ssc := dstream.NewContext(time.Second)
	dstream.PushStream[struct{ Done chan int }](ssc).Print(0)
	require.ErrorIs(t, ssc.Start(t.Context()), checkpoint.ErrUnsupportedType)

	ssc = dstream.NewContext(time.Hour)
	texts := dstream.PushStream[string](ssc)
	texts.ForeachRDD(func(_ context.Context, rdd dstream.RDD[string], _ dstream.Batch) error {
		assert.Zero(t, rdd.Count())
		return nil
	})
	require.NoError(t, ssc.Start(t.Context()))
	require.ErrorIs(t, texts.Send(t.Context(), "small", strings.Repeat("x", 16<<20)), dstream.ErrRecordTooLarge)
	require.NoError(t, ssc.Stop(t.Context()))
}

func BenchmarkPushSend(b *testing.B) {
	for _, senders := range []int{1, 256} {
		b.Run(fmt.Sprint(senders, " senders"), func(b *testing.B) {
			ssc := dstream.NewContext(100*time.Millisecond, dstream.WithCheckpointDir(b.TempDir()))
			in := dstream.PushStream[int](ssc)
			in.ForeachRDD(func(context.Context, dstream.RDD[int], dstream.Batch) error { return nil })
			require.NoError(b, ssc.Start(b.Context()))
			var sent atomic.Int64
			var all sync.WaitGroup
			b.ResetTimer()
			for range senders {
				all.Go(func() {
					for sent.Add(1) <= int64(b.N) {
						assert.NoError(b, in.Send(b.Context(), 1))
					}
				})
			}
			all.Wait()
			b.StopTimer()
			require.NoError(b, ssc.Stop(b.Context()))
		})
	}
}
