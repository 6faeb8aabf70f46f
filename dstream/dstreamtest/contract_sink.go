package dstreamtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
)

// SinkFixture connects [CheckSink] to one destination, which starts out empty.
type SinkFixture struct {
	// Sink returns a new sink for the destination. It is called for each run.
	Sink func() dstream.Sink[string]
	// Read returns the records that a reader of the destination would see.
	Read func() ([]string, error)
	// Unordered is for a destination that does not keep the order of writing.
	Unordered bool
}

// CheckSink tests a sink for output exactly once, by making the calls that the
// engine makes around retries and crashes: that it stores each batch once, also
// one that was cut short, and refuses a destination that is another job's or is
// ahead of the checkpoint. It calls fresh for each subtest.
//
// A crash in mid-batch is staged as a panic from the RDD, followed by Close.
func CheckSink(t *testing.T, fresh func(t *testing.T) SinkFixture) {
	t.Helper()
	for _, rule := range sinkRules {
		t.Run(rule.name, func(t *testing.T) {
			if err := trySink(fresh(t), rule.runs); err != nil {
				t.Error(err)
			}
		})
	}
}

// sinkRun is one life of a sink.
type sinkRun struct {
	next     uint64
	inDoubt  bool
	stranger bool     // it serves another job
	refused  bool     // Open has to fail
	batches  []uint64 // every third is empty
	cutShort bool     // the last of them ends in a crash
}

var sinkRules = []struct {
	name string
	runs []sinkRun
}{
	{"StoresEachBatch", []sinkRun{{next: 1, batches: []uint64{1, 2, 3, 4}}}},
	{"IgnoresARetryOfWhatItHas", []sinkRun{{next: 1, batches: []uint64{1, 1, 2, 2, 3, 3, 4}}}},
	{"Resumes", []sinkRun{{next: 1}, {next: 1, batches: []uint64{1, 2, 3}}, {next: 4}, {next: 4, batches: []uint64{4}}}},
	{"IgnoresABatchInDoubtThatItHas", []sinkRun{{next: 1, batches: []uint64{1, 2}}, {next: 2, inDoubt: true, batches: []uint64{2, 3, 4}}}},
	{"StoresABatchInDoubtThatItLacks", []sinkRun{
		{next: 1}, {next: 1, inDoubt: true, batches: []uint64{1}}, {next: 2, inDoubt: true, batches: []uint64{2}},
	}},
	{"FinishesABatchThatWasCutShort", []sinkRun{
		{next: 1, batches: []uint64{1}, cutShort: true},
		{next: 1, inDoubt: true, batches: []uint64{1, 2}, cutShort: true},
		{next: 2, inDoubt: true, batches: []uint64{2, 3, 4}},
	}},
	{"RefusesAnotherJob", []sinkRun{{next: 1, batches: []uint64{1}}, {next: 1, stranger: true, refused: true}, {next: 2, batches: []uint64{2}}}},
	{"RefusesACheckpointThatIsBehind", []sinkRun{
		{next: 1, batches: []uint64{1, 2}}, {next: 2, refused: true}, {next: 1, inDoubt: true, refused: true},
	}},
}

func trySink(f SinkFixture, runs []sinkRun) error {
	job, last := strings.ToLower(rand.Text()), uint64(0)
	for i, r := range runs {
		if err := r.run(f.Sink(), job); err != nil {
			return fmt.Errorf("run %d: %w", i+1, err)
		}
		if len(r.batches) > 0 {
			last = slices.Max(r.batches)
		}
	}
	var want []string
	for number := range last {
		want = append(want, contractBatch(number+1)...)
	}
	got, err := f.Read()
	if err != nil {
		return fmt.Errorf("read the destination: %w", err)
	}
	if f.Unordered {
		slices.Sort(got)
		slices.Sort(want)
	}
	return sameRecords("the destination has", got, want)
}

func contractBatch(number uint64) []string {
	const size = 40
	if number%3 == 0 {
		return nil
	}
	return contractRecords(int(number-1)*size, size)
}

func (r sinkRun) run(sink dstream.Sink[string], job string) (err error) {
	if r.stranger {
		job = strings.ToLower(rand.Text())
	}
	ctx, cancel := context.WithTimeout(context.Background(), contractPatience)
	defer cancel()
	err = sink.Open(ctx, dstream.SinkInfo{JobID: job, Name: "contract", Next: r.next, InDoubt: r.inDoubt, Logger: slog.New(slog.DiscardHandler)})
	switch {
	case r.refused && errors.Is(err, dstream.ErrOutputConflict):
		return nil
	case err != nil:
		return fmt.Errorf("open: %w", err)
	}
	defer func() { err = errors.Join(err, sink.Close()) }()
	if r.refused {
		return errors.New("the sink opened a destination that does not belong with the checkpoint; want dstream.ErrOutputConflict")
	}
	for i, number := range r.batches {
		batch := dstream.Batch{
			JobID: job, Number: number, Time: time.Unix(int64(number), 0).UTC(),
			MaybeRepeat: i == 0 && r.inDoubt || i > 0 && r.batches[i-1] == number,
		}
		cutShort := r.cutShort && i == len(r.batches)-1
		err := scheduler.Guard(func() error { return sink.Write(ctx, contractRDD(contractBatch(number), cutShort), batch) })
		if err != nil && !errors.Is(err, errContractCrash) {
			return fmt.Errorf("write batch %d: %w", number, err)
		}
	}
	return nil
}

func contractRDD(records []string, cutShort bool) dstream.RDD[string] {
	first, second := records[:len(records)/2], records[len(records)/2:]
	if !cutShort {
		return staterdd.NewRDD(first, nil, second)
	}
	return staterdd.StreamedRDD(slices.Values(first), func(func(string) bool) { scheduler.Abort(errContractCrash) })
}
