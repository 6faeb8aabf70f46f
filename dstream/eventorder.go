package dstream

import (
	"encoding/binary"

	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
)

// InEventTimeOrder holds each record until the watermark has passed its time,
// and then emits it, so that any keyed operator after it gets each key's values
// in event-time order. Equal times keep their arrival order. A key's state is
// the number of its values that wait. Late records are as for [SlidingWindows].
//
// Spark has no equivalent.
func InEventTimeOrder[K comparable, V any](pairs Stream[Pair[K, V]]) *EventDStream[K, V, int, Pair[K, V]] {
	in := pairs.stream()
	d := newEventOperator[K, V, int, Pair[K, V]](in, "inEventTimeOrder")
	d.expireByWatermark()
	held := newNestedTable[K, []V](d.vertex, "held", true)
	d.run(in, func(e *eventTask[K, V, int, Pair[K, V]]) {
		waiting := held.Partition(e.Index)
		count := func(change int) {
			entry, _ := e.states.Get(e.encoded)
			n := entry.State + change
			e.states.Put(e.encoded, staterdd.Entry[int]{State: n, Exists: n > 0, Time: staterdd.NoTime})
		}
		var nested []byte
		e.eachOnTime(func(key K, value V, at int64) {
			e.take(key)
			nested = binary.AppendVarint(staterdd.AppendSubKey(nested[:0], e.encoded, nil), at)
			entry, _ := waiting.Get(nested)
			waiting.Put(nested, staterdd.Entry[[]V]{State: append(entry.State, value), Exists: true, Time: at})
			count(1)
		})
		if e.step.Expire == scheduler.Never {
			return
		}
		e.Check(waiting.Expire(e.step.Expire, func(nested []byte, entry staterdd.Entry[[]V]) error {
			key, _ := staterdd.SplitSubKey(nested)
			e.takeEncoded(key)
			for _, value := range entry.State {
				e.emit(Pair[K, V]{Key: e.key, Value: value}, entry.Time)
			}
			waiting.Remove(nested)
			count(-len(entry.State))
			return nil
		}))
	})
	return d
}
