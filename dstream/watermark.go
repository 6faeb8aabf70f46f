package dstream

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/trackstate/trackstate/internal/mapping"
	"github.com/trackstate/trackstate/scheduler"
)

// WatermarkDStream is a stream whose records have event times.
type WatermarkDStream[T any] struct {
	*DStream[T]
	planner *watermarkPlanner
}

// WithWatermark gives each record an event time, and the stream a watermark:
// the greatest event time of all earlier batches, less delay. With several
// sources or broker partitions it is the least of theirs; see
// [WatermarkDStream.IdleAfter]. It survives restarts and never goes back.
//
// Times and watermark pass through Map, Filter, Union and the like, to the
// operators that go by event time. Those drop and count late records; this one
// drops none. Times are rounded down to the millisecond. A record whose time is
// the zero time, or in the year 10000 or later, is a bad record.
//
// Spark equivalent: Dataset.withWatermark.
func WithWatermark[T any](in Stream[T], eventTime func(T) time.Time, delay time.Duration) *WatermarkDStream[T] {
	w := &WatermarkDStream[T]{planner: newWatermarkPlanner(delay.Milliseconds())}
	w.DStream = fuse(in, "watermark", func(t *task, feed func(func(T)), emit func(T)) {
		greatest, records, limit := int64(scheduler.Never), int64(0), t.Plan.Time+w.planner.maxAhead
		feed(func(record T) {
			at, err := mapping.Millis(eventTime(record))
			if err != nil {
				t.Reject(w.vertex.id.Name, recordText(record), fmt.Errorf("event time: %w", err))
				return
			}
			if at <= limit {
				greatest = max(greatest, at)
			}
			records++
			t.EventTime = at
			emit(record)
		})
		t.EventTime = scheduler.Never
		w.vertex.note(t, scheduler.Note{Records: records, Data: append(binary.AppendVarint(nil, greatest), t.Lane...)})
	}).needs(eventTime != nil)
	w.vertex.require(delay >= 0 && delay%time.Millisecond == 0, "the delay is %v; want 0 or more whole milliseconds", delay)
	w.planner.owner = w.vertex
	w.vertex.operator = &scheduler.Operator{Partitions: 1, Planner: w.planner}
	return w
}

// Name names the watermark, so that it is found again in a checkpoint however
// the pipeline around it changes.
func (w *WatermarkDStream[T]) Name(name string) *WatermarkDStream[T] {
	w.vertex.rename(name)
	return w
}

// IdleAfter sets how long a source or broker partition that gives no records
// holds the watermark back. The default is one minute. It is batch time, and
// the job's own downtime does not count. A bounded source that has ended holds
// nothing back while another goes on.
//
// Spark has no equivalent.
func (w *WatermarkDStream[T]) IdleAfter(d time.Duration) *WatermarkDStream[T] {
	w.vertex.ssc.mustBeBuilding("IdleAfter")
	w.vertex.require(d >= time.Millisecond, "the idle time is %v; want 1ms or more", d)
	w.planner.idleAfter = d.Milliseconds()
	return w
}

// AdvanceWhenIdle lets event time run on with the clock once all input is idle,
// so that the last windows and timeouts of a quiet stream fire. The watermark
// is then the greatest event time, plus the length of the silence, less the
// delay. Records that were only held up on their way may become late by it. By
// default only records move the watermark.
//
// Spark has no equivalent.
func (w *WatermarkDStream[T]) AdvanceWhenIdle() *WatermarkDStream[T] {
	w.vertex.ssc.mustBeBuilding("AdvanceWhenIdle")
	w.planner.followsClock = true
	return w
}

// MaxAhead keeps a record dated more than d after its batch's time from moving
// the watermark, and so from making all that follows it late. The record itself
// is processed as usual. By default there is no bound.
//
// Spark has no equivalent.
func (w *WatermarkDStream[T]) MaxAhead(d time.Duration) *WatermarkDStream[T] {
	w.vertex.ssc.mustBeBuilding("MaxAhead")
	w.vertex.require(d >= 0, "the bound on future times is %v; want 0 or more", d)
	w.planner.maxAhead = d.Milliseconds()
	return w
}
