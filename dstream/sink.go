package dstream

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
)

// SinkInfo tells a sink which job it serves and where that job stands.
type SinkInfo = scheduler.OutputInfo

// Sink is where a stream's records go. Its methods are called one at a time.
// It may also have a method Kind() string, which is its default name.
//
// For output exactly once, Write has to store a batch together with its job ID
// and number, atomically, and do nothing for a batch that it already has.
type Sink[T any] interface {
	// Open is called before any input is read. It should refuse a destination
	// that holds another job's batches.
	Open(ctx context.Context, info SinkInfo) error
	// Write is called for each batch in order, empty ones too. When it returns
	// nil the records must be durable. After an error it is called again with
	// the same batch; see [WithSinkRetries].
	Write(ctx context.Context, rdd RDD[T], batch Batch) error
	// Close releases what Open took.
	Close() error
}

// Permanent marks a sink's error as one that trying again cannot mend, so that
// the run stops at once. Permanent(nil) is nil.
func Permanent(err error) error { return scheduler.Permanent(err) }

// Output is a stream's connection to a sink.
type Output struct{ vertex *vertex }

// Name names the sink in errors, in figures and to itself; see [DStream.Name].
func (o Output) Name(name string) { o.vertex.rename(name) }

// SaveTo writes each batch to a sink. A job's outputs are written one after
// another, in the order of building.
func (d *DStream[T]) SaveTo(sink Sink[T]) Output {
	kind := "sink"
	if named, ok := sink.(interface{ Kind() string }); ok {
		kind = named.Kind()
	}
	v := d.ssc.newVertex(kind, d.vertex)
	v.require(sink != nil, "the sink is nil")
	v.root, d.ssc.observed = true, true
	rdd := collect(v, d)
	v.register = func() {
		addOutput(d.ssc, v.id.Name, v.slide, sink, func(*scheduler.Run) RDD[T] { return rdd() })
	}
	return Output{v}
}

func addOutput[T any](ssc *Context, name string, slide int64, sink Sink[T], rdd func(*scheduler.Run) RDD[T]) {
	ssc.graph.Outputs = append(ssc.graph.Outputs, &scheduler.Output{
		Name: name, Slide: slide, Open: sink.Open, Close: sink.Close,
		Count: func(run *scheduler.Run) int { return staterdd.HeldCount(rdd(run)) },
		Write: func(ctx context.Context, run *scheduler.Run, batch Batch) error {
			return sink.Write(ctx, rdd(run), batch)
		},
	})
}

// addDeadLetter makes the dead-letter sink, if any, the job's first output.
func (ssc *Context) addDeadLetter() {
	if ssc.cfg.deadLetter == nil {
		return
	}
	addOutput(ssc, "dead-letter", 0, ssc.cfg.deadLetter, func(run *scheduler.Run) RDD[BadRecord] {
		var bad []BadRecord
		for _, report := range run.Reports {
			bad = append(bad, report.Bad...)
		}
		return staterdd.NewRDD(bad)
	})
}

// ForeachRDD calls fn once for each batch, in order, for empty ones too. After
// an error from fn or a crash, the one batch in doubt is offered again, with
// the same number and with MaybeRepeat set. A clean stop does not cancel ctx.
//
// Spark equivalent: DStream.foreachRDD.
func (d *DStream[T]) ForeachRDD(fn func(ctx context.Context, rdd RDD[T], batch Batch) error) Output {
	out := d.SaveTo(funcSink[T]{"foreachRDD", fn})
	out.vertex.require(fn != nil, "a function is nil")
	return out
}

type funcSink[T any] struct {
	kind  string
	write func(context.Context, RDD[T], Batch) error
}

func (s funcSink[T]) Kind() string                       { return s.kind }
func (funcSink[T]) Open(context.Context, SinkInfo) error { return nil }
func (funcSink[T]) Close() error                         { return nil }

func (s funcSink[T]) Write(ctx context.Context, rdd RDD[T], batch Batch) error {
	return s.write(ctx, rdd, batch)
}

// Print writes each batch's time and its first n records to standard output.
// After a crash, the one batch in doubt may be printed again.
//
// Spark equivalent: DStream.print.
func (d *DStream[T]) Print(n int) Output {
	out := d.SaveTo(funcSink[T]{"print", func(_ context.Context, rdd RDD[T], batch Batch) error {
		var text strings.Builder
		fmt.Fprintf(&text, "--- batch %d at %s\n", batch.Number, batch.Time.Format(time.RFC3339Nano))
		printed := 0
		for record := range rdd.All() {
			if printed++; printed > n {
				text.WriteString("...\n")
				break
			}
			fmt.Fprintln(&text, record)
		}
		_, err := os.Stdout.WriteString(text.String())
		return Permanent(err)
	}})
	out.vertex.require(n >= 0, "the number of records to print is %d; want 0 or more", n)
	return out
}
