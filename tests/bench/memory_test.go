package bench

import (
	"context"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/staterdd"
	"github.com/trackstate/trackstate/staterdd/spill"
	"github.com/trackstate/trackstate/statespec"
	"github.com/trackstate/trackstate/tests/bench/job"
	"github.com/trackstate/trackstate/tests/bench/kit"
)

// memoryRun is one run's report, with its state's figures after the last batch.
type memoryRun struct {
	kit.Report
	state staterdd.Stats
}

// memoryScale is a hundredth with -short, which only shows that the benchmarks work.
func memoryScale() float64 {
	if testing.Short() {
		return 0.01
	}
	return 1
}

func memoryScaled(n int) int { return int(float64(n) * memoryScale()) }

func spillingAt(b *testing.B, limit int64) []dstream.Option {
	return []dstream.Option{dstream.WithMemoryLimit(limit), dstream.WithSpill(spill.Dir(b.TempDir()))}
}

func (r *memoryRun) watch() dstream.Option {
	return dstream.WithListener(dstream.Listener{OnBatch: func(info dstream.BatchInfo) {
		r.state = staterdd.Stats{}
		for _, p := range info.Operators[0].Partitions {
			r.state.Add(p)
		}
	}})
}

func runCountWith(b *testing.B, options ...dstream.Option) (r memoryRun) {
	w, err := kit.NewWorkload("count", memoryScale(), "")
	require.NoError(b, err)
	r.Report, err = job.Run(w, b.TempDir(), append(options, r.watch())...)
	require.NoError(b, err)
	require.Equal(b, map[float64]string{1: "e024aa1a6e4a6e71", 0.01: "a0ab778504dd8060"}[memoryScale()], r.Checksum)
	return r
}

// BenchmarkMemoryLimitNeverReached reports the time of the count workload under
// a limit that it stays below, over its time with none. The target is 1.05.
func BenchmarkMemoryLimitNeverReached(b *testing.B) {
	var wall, cpu []float64
	for b.Loop() {
		free, limited := runCountWith(b), runCountWith(b, spillingAt(b, 1<<30)...)
		require.Zero(b, limited.state.SpilledKeys)
		wall, cpu = append(wall, limited.Seconds/free.Seconds), append(cpu, limited.CPUSeconds/free.CPUSeconds)
	}
	b.ReportMetric(kit.Percentile(wall, 50), "time/unlimited")
	b.ReportMetric(kit.Percentile(cpu, 50), "cpu/unlimited")
}

// BenchmarkMemoryQuarterOfCount runs the count workload with a limit of a
// quarter of its state. The target is twice the records/s of flink-rocksdb.
func BenchmarkMemoryQuarterOfCount(b *testing.B) {
	free := runCountWith(b)
	for b.Loop() {
		reportSpill(b, free, runCountWith(b, spillingAt(b, free.state.Bytes/4)...), kit.Batches*memoryScaled(500_000))
	}
}

func reportSpill(b *testing.B, free, limited memoryRun, records int) {
	b.ReportMetric(float64(limited.Records)/limited.Seconds, "records/s")
	b.ReportMetric(float64(limited.Records)/limited.CPUSeconds, "records/cpu-s")
	b.ReportMetric(free.Seconds/limited.Seconds, "speed/unlimited")
	b.ReportMetric(free.CPUSeconds/limited.CPUSeconds, "cpu-speed/unlimited")
	b.ReportMetric(100*float64(limited.state.Misses)/float64(records), "%missed")
	b.ReportMetric(100-100*float64(limited.state.SpilledKeys)/float64(limited.state.Keys), "%keys-in-memory")
}

// The Zipf workload: its keys all exist from the start, and a key of rank k is
// read in proportion to 1/k^1.1.
const (
	zipfKeys, zipfBatches, zipfBatchSize = 5_000_000, 40, 500_000
	zipfExponent                         = 1.1
)

func zipfKey(rank uint64) string {
	return "user-" + strconv.FormatUint(rank*2654435761%zipfKeys, 10) // scatters the hot keys
}

func runZipfWith(b *testing.B, ranks [][]uint32, options ...dstream.Option) (r memoryRun) {
	var began time.Time
	var cpu float64
	keys := uint64(memoryScaled(zipfKeys))
	ssc := dstream.NewContext(time.Second, append(options, r.watch(), dstream.WithCheckpointDir(b.TempDir()),
		dstream.WithListener(dstream.Listener{OnStart: func(dstream.StartInfo) { began, cpu = time.Now(), kit.CPUSeconds() }}))...)
	spec := statespec.Function(func(_ string, n int64, total *statespec.State[int64]) (int64, bool) {
		total.Update(total.GetOrElse(0) + n)
		return total.GetOrElse(0), true
	}).InitialStateFrom(func(yield func(statespec.Initial[string, int64], error) bool) {
		for rank := range keys {
			if !yield(statespec.Initial[string, int64]{Key: zipfKey(rank)}, nil) {
				return
			}
		}
	})
	batches := make([][]int, len(ranks))
	for i := range batches {
		batches[i] = []int{i}
	}
	records := dstream.FlatMapTo(dstream.QueueStream(ssc, dstream.QueueOf(batches...)), func(batch int, emit func(job.Record)) {
		for _, rank := range ranks[batch] {
			emit(job.Record{Key: zipfKey(uint64(rank)), Value: 1})
		}
	})
	dstream.MapWithState(records, spec).ForeachRDD(func(_ context.Context, rdd dstream.RDD[int64], _ dstream.Batch) error {
		for total := range rdd.All() {
			r.Records, r.Outputs = r.Records+1, r.Outputs+total
		}
		return nil
	})
	require.NoError(b, ssc.Run(b.Context()))
	r.Seconds, r.CPUSeconds = time.Since(began).Seconds(), kit.CPUSeconds()-cpu
	return r
}

// BenchmarkMemoryZipfAtTenTimesTheLimit aims for a third of the unlimited speed.
func BenchmarkMemoryZipfAtTenTimesTheLimit(b *testing.B) {
	zipf, ranks := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), zipfExponent, 1, uint64(memoryScaled(zipfKeys))-1), make([][]uint32, zipfBatches)
	for i := range ranks {
		for range memoryScaled(zipfBatchSize) {
			ranks[i] = append(ranks[i], uint32(zipf.Uint64()))
		}
	}
	free := runZipfWith(b, ranks)
	for b.Loop() {
		limited := runZipfWith(b, ranks, spillingAt(b, free.state.Bytes/10)...)
		require.Equal(b, free.Outputs, limited.Outputs, "the sum of all totals")
		reportSpill(b, free, limited, zipfBatches*memoryScaled(zipfBatchSize))
	}
}
