package dstream

import (
	"time"

	"github.com/trackstate/trackstate/internal/mapping"
	"github.com/trackstate/trackstate/staterdd"
)

// DropDuplicates passes on the first record of each key at once, and drops the
// others. A key's state is the event time of that record, and is freed when the
// watermark is more than its own delay past that time. So copies whose times are
// at most the delay apart are never both emitted. Late records are as for
// [SlidingWindows].
//
// Spark equivalent: Dataset.dropDuplicatesWithinWatermark.
func DropDuplicates[K comparable, V any](pairs Stream[Pair[K, V]]) *EventDStream[K, V, time.Time, Pair[K, V]] {
	in := pairs.stream()
	d := newEventOperator[K, V, time.Time, Pair[K, V]](in, "dropDuplicates")
	d.expireByWatermark()
	delay := d.clock.lateness()
	d.run(in, func(e *eventTask[K, V, time.Time, Pair[K, V]]) {
		e.eachOnTime(func(key K, value V, at int64) {
			e.take(key)
			if _, seen := e.states.Get(e.encoded); !seen {
				e.states.Put(e.encoded, staterdd.Entry[time.Time]{State: mapping.TimeOf(at), Exists: true, Time: at + delay})
				e.emit(Pair[K, V]{Key: key, Value: value}, at)
			}
		})
		e.expire(e.step.Expire, func(staterdd.Entry[time.Time]) {
			e.states.TimeOut(e.encoded)
			e.figures.TimedOut++
		})
	})
	return d
}
