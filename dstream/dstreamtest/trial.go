package dstreamtest

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/internal/probe"
	"github.com/trackstate/trackstate/internal/vfs"
)

// trial is one job, from an empty disk to the end of its input.
type trial[I, O any] struct {
	*Scenario[I, O]
	disk    *vfs.Mem
	struck  []string
	outcome outcome[O]
}

func newTrial[I, O any](s *Scenario[I, O]) *trial[I, O] {
	return &trial[I, O]{Scenario: s, disk: vfs.NewMem()}
}

func (t *trial[I, O]) story() string {
	if len(t.struck) == 0 {
		return "in another run with no fault"
	}
	return "after " + strings.Join(t.struck, ", and in recovery ")
}

func (t *trial[I, O]) run(faults []fault) (err error) {
	if t.ResetSink != nil {
		if err := t.ResetSink(); err != nil {
			return fmt.Errorf("ResetSink: %w", err)
		}
	}
	for _, f := range faults {
		if err := t.suffer(f); err != nil {
			return err
		}
	}
	if err := t.live(dstream.Listener{}); err != nil {
		return err
	}
	if t.ReadSink != nil {
		if t.outcome.sink, err = t.ReadSink(); err != nil {
			return fmt.Errorf("ReadSink: %w", err)
		}
	}
	// What a finished job has stored must not need a sync that never came.
	return t.outcome.readDisk(t.disk.Crash(nil))
}

// suffer runs one life with a fault. It returns an error that the fault does not explain.
func (t *trial[I, O]) suffer(f fault) error {
	i := &injector{fault: f}
	t.disk.SetHook(i.before)
	err := t.live(dstream.Listener{OnStart: func(dstream.StartInfo) { i.recovered() }})
	t.disk.SetHook(nil)
	t.disk = f.aftermath(t.disk)
	if i.struck != "" {
		t.struck = append(t.struck, i.struck)
	}
	if errors.Is(err, errDisk) {
		return nil
	}
	return err
}

// live starts the job on the disk as it is, and waits for it to end.
func (t *trial[I, O]) live(listener dstream.Listener) error {
	input := &script[I]{batches: t.Input}
	ssc := dstream.NewContext(t.Interval, slices.Concat(
		[]dstream.Option{dstream.WithSinkRetries(5, 0), dstream.WithLogger(slog.New(slog.DiscardHandler))},
		t.Options,
		[]dstream.Option{dstream.WithCheckpointDir(checkpointDir), dstream.WithClock(&input.clock), dstream.WithListener(listener)},
	)...)
	if out := t.Pipeline(ssc, dstream.FromSource[I](ssc, input).Name(inputName)); out != nil {
		dstream.Map(out, func(record O) O { return record }).ForeachRDD(t.outcome.record).Name(outputName)
	}
	return ssc.Run(probe.On(vfs.With(context.Background(), t.disk)))
}

// script is a live source that can go back. It keeps the clock at the time of
// the last journaled batch, so that a restart shifts no batch to a later tick.
type script[I any] struct {
	batches [][]I
	next    int
	clock   eagerClock
}

func (*script[I]) Bounded() bool { return false }
func (*script[I]) Close() error  { return nil }

func (s *script[I]) Open(_ context.Context, info dstream.SourceInfo) error {
	next, _ := binary.Uvarint(info.Position)
	s.next = int(next)
	s.clock.ms.Store(int64(next) * info.Interval.Milliseconds())
	return nil
}

func (s *script[I]) Plan(context.Context, dstream.Limit) (dstream.Range, error) {
	if s.next == len(s.batches) {
		return dstream.Range{End: true}, nil
	}
	s.next++
	position := binary.AppendUvarint(nil, uint64(s.next))
	split := dstream.Split{Label: fmt.Sprintf("input batch %d record", s.next), Data: position}
	return dstream.Range{Splits: []dstream.Split{split}, Next: position, End: s.next == len(s.batches)}, nil
}

func (s *script[I]) Read(_ context.Context, split dstream.Split, out *dstream.Collector[I]) error {
	number, _ := binary.Uvarint(split.Data)
	for i, record := range s.batches[number-1] {
		out.Emit(int64(i+1), record)
	}
	return nil
}

// eagerClock jumps to whatever time is waited for.
type eagerClock struct{ ms atomic.Int64 }

func (c *eagerClock) Now() time.Time { return time.UnixMilli(c.ms.Load()).UTC() }

func (c *eagerClock) WaitUntil(ctx context.Context, t time.Time) error {
	c.ms.Store(max(c.ms.Load(), t.UnixMilli()))
	return ctx.Err()
}
