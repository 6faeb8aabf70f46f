package job

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/tests/bench/kit"
)

// newContext returns a context in which batch n has the time of n seconds.
func newContext(dir string, options []dstream.Option) *dstream.Context {
	return dstream.NewContext(time.Second, slices.Concat([]dstream.Option{
		dstream.WithCheckpointDir(dir), dstream.WithClock(scheduler.NewManualClock(time.Unix(0, 0))),
	}, options)...)
}

// Run measures a workload with its journal and checkpoints in the empty
// directory dir, and with default settings but for these options.
func Run(w *kit.Workload, dir string, options ...dstream.Option) (kit.Report, error) {
	var (
		tally            *Tally
		meter            = kit.NewMeter(w)
		written, encoded []float64
		durable          = make(chan struct{})
	)
	listener := dstream.Listener{
		OnStart: func(dstream.StartInfo) { meter.Loaded() },
		OnBatch: func(info dstream.BatchInfo) {
			meter.BatchDone(int64(info.Number), tally.Outputs.Load())
			if info.Checkpointed && isTimed(info.Number) {
				encoded = append(encoded, float64(info.CheckpointBytes))
			}
		},
		OnCheckpoint: func(info dstream.CheckpointInfo) {
			if isTimed(info.Batch) {
				written = append(written, info.Took.Seconds()*1000)
			}
			if info.Batch == kit.Batches {
				close(durable)
			}
		},
	}
	// The clock stops when the last timed checkpoint is durable: before the first
	// draining batch if there is one, and otherwise when the run ends.
	src := &Source{Workload: w, Last: w.LastBatch(), BeforeBatch: func(batch int64) {
		if batch == kit.Batches+1 {
			<-durable
			meter.Stop()
		}
	}}
	ssc := newContext(dir, append(slices.Clone(options), dstream.WithListener(listener)))
	tally = Build(ssc, time.Second, src)
	if err := ssc.Run(context.Background()); err != nil {
		return kit.Report{}, err
	}
	if src.Last == kit.Batches {
		meter.Stop()
	}
	runtime.KeepAlive(ssc) // Stop weighs the state
	report := meter.Report(tally.Outputs.Load(), tally.Checksum.Load())
	report.Checkpoint, report.CheckpointBytes = new(kit.Percentile(written, 50)), new(int64(kit.Percentile(encoded, 50)))
	return report, nil
}

func isTimed(batch uint64) bool { return batch > kit.WarmUp && batch <= kit.Batches }

// Restore returns how long it takes to start again on what Run left in dir.
func Restore(w *kit.Workload, dir string) (time.Duration, error) {
	ssc := newContext(dir, nil)
	Build(ssc, time.Second, &Source{Workload: w})
	began := time.Now()
	if err := ssc.Start(context.Background()); err != nil {
		return 0, err
	}
	return time.Since(began), ssc.AwaitTermination()
}
