package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/tests/bench/job"
	"github.com/trackstate/trackstate/tests/bench/kit"
)

// endlessRun has the figures of a run of bigstate that is longer than the kit's.
type endlessRun struct {
	batches     []dstream.BatchInfo
	checkpoints []dstream.CheckpointInfo
}

// endless is a variation of bigstate.
type endless struct {
	keys, records, batches int64
	// growing sends half of the records to keys that were not loaded.
	growing bool
	// interval is 0 for batches back to back.
	interval time.Duration
}

func (e endless) run(b *testing.B) (run endlessRun) {
	w := &kit.Workload{Bigstate: true, Endless: true, Keys: e.keys, PerBatch: e.records}
	src := &job.Source{Workload: w, Last: e.batches, Live: e.interval > 0}
	if e.growing {
		src.BeforeBatch = func(int64) { w.Keys = 2 * e.keys }
	}
	interval := max(e.interval, time.Millisecond)
	ssc := dstream.NewContext(interval, dstream.WithCheckpointDir(b.TempDir()), dstream.WithListener(dstream.Listener{
		OnBatch: func(info dstream.BatchInfo) {
			if info.Number > kit.WarmUp {
				run.batches = append(run.batches, info)
			}
		},
		OnCheckpoint: func(info dstream.CheckpointInfo) {
			if info.Batch > kit.WarmUp {
				run.checkpoints = append(run.checkpoints, info)
			}
		},
	}))
	job.Build(ssc, interval, src)
	require.NoError(b, ssc.Run(b.Context()))
	return run
}

// lateness returns the milliseconds from tick to committed output of the batches
// whose last digit is from first to last.
func (r endlessRun) lateness(first, last uint64) (ms []float64) {
	for _, info := range r.batches {
		if digit := info.Number % kit.CheckpointEvery; digit >= first && digit <= last {
			ms = append(ms, (info.Delay+info.Processing).Seconds()*1000)
		}
	}
	return ms
}

// BenchmarkSpike runs bigstate live, with half of its records for new keys so
// that the tables grow, and for long enough that segments are merged.
func BenchmarkSpike(b *testing.B) {
	for b.Loop() {
		run, merged := endless{keys: 5_000_000, records: 10_000, batches: 600, growing: true, interval: 100 * time.Millisecond}.run(b), int64(0)
		for _, saved := range run.checkpoints {
			merged += saved.MergedBytes
		}
		require.Positive(b, merged)
		for name, p := range map[string]int{"p50": 50, "p90": 90} {
			ordinary := kit.Percentile(run.lateness(2, 9), p)
			b.ReportMetric(ordinary, "ordinary-ms-"+name)
			b.ReportMetric(kit.Percentile(run.lateness(0, 0), p)/ordinary, "tenth/ordinary-"+name)
			b.ReportMetric(kit.Percentile(run.lateness(1, 1), p)/ordinary, "next/ordinary-"+name)
		}
		b.ReportMetric(kit.Percentile(run.lateness(0, 9), 100), "worst-ms")
	}
}

// BenchmarkShortInterval runs bigstate live at 10 ms, and counts the missed ticks.
func BenchmarkShortInterval(b *testing.B) {
	const interval = 10 * time.Millisecond
	for _, records := range []int64{1000, 10_000} {
		b.Run(fmt.Sprint("records=", records), func(b *testing.B) {
			for b.Loop() {
				run := endless{keys: 1_000_000, records: records, batches: 2000, interval: interval}.run(b)
				ticks := run.batches[len(run.batches)-1].Time.Sub(run.batches[0].Time)/interval + 1
				b.ReportMetric(100*float64(len(run.batches))/float64(ticks), "%-ticks-held")
				b.ReportMetric(kit.Percentile(run.lateness(0, 9), 50), "late-ms-p50")
				b.ReportMetric(kit.Percentile(run.lateness(0, 9), 99), "late-ms-p99")
			}
		})
	}
}

// BenchmarkStateGrowth compares the median batch at 1 and at 20 million keys.
func BenchmarkStateGrowth(b *testing.B) {
	var small, large, ratios []float64
	for b.Loop() {
		few := kit.Percentile(endless{keys: 1_000_000, records: 10_000, batches: 200}.run(b).lateness(0, 9), 50)
		many := kit.Percentile(endless{keys: 20_000_000, records: 10_000, batches: 200}.run(b).lateness(0, 9), 50)
		small, large, ratios = append(small, few), append(large, many), append(ratios, many/few)
	}
	b.ReportMetric(kit.Percentile(small, 50), "1M-ms")
	b.ReportMetric(kit.Percentile(large, 50), "20M-ms")
	b.ReportMetric(kit.Percentile(ratios, 50), "20M/1M")
}

// BenchmarkLongRunBytes finds what a checkpoint of bigstate writes to the store
// on average, with and without merging, over several rewrites of the whole state.
func BenchmarkLongRunBytes(b *testing.B) {
	for b.Loop() {
		run := endless{keys: 5_000_000, records: 10_000, batches: 3000}.run(b)
		var own, merged, stored float64
		for _, saved := range run.checkpoints {
			own, merged, stored = own+float64(saved.Bytes), merged+float64(saved.MergedBytes), max(stored, float64(saved.StoredBytes))
		}
		n := float64(len(run.checkpoints)) * 1e6
		b.ReportMetric(own/n, "MB/checkpoint")
		b.ReportMetric((own+merged)/n, "MB/checkpoint-with-merges")
		b.ReportMetric(stored/1e6, "most-stored-MB")
	}
}
