package staterdd

import (
	"slices"
	"time"

	"github.com/trackstate/trackstate/internal/keys"
	"github.com/trackstate/trackstate/internal/mapping"
	"github.com/trackstate/trackstate/statespec"
)

// TrackStateRDD is one partition of one batch of a mapWithState stream: it
// turns a state map, records and a batch time into the next state and output.
// The map is updated in place; [Map.Copy] keeps an earlier version.
//
// Spark equivalent: MapWithStateRDD, first named TrackStateRDD.
type TrackStateRDD[K comparable, V, S, E any] struct {
	// Output has what the calls emit appended to it.
	Output []E
	// Reject is told of each call that ended in State.Fail. An error from it
	// ends the batch.
	Reject func(Record[K, V], error) error
	// TimedOut counts the timeout calls.
	TimedOut int

	states    *Map[S]
	codec     *keys.Codec[K]
	function  func(K, V, *statespec.State[S]) (E, bool)
	onTimeout func(K, S, time.Time) (E, bool)
	stamp     int64
	call      mapping.State[S]
	longKey   []byte
	missing   keyList
	records   []Record[K, V] // the call in progress is for records[at]
	at        int
}

// NewTrackStateRDD starts the batch with time batchTime, in Unix milliseconds.
func NewTrackStateRDD[K comparable, V, S, E any](
	spec statespec.Spec[K, V, S, E], codec *keys.Codec[K], states *Map[S], batchTime int64,
) *TrackStateRDD[K, V, S, E] {
	settings := (*mapping.Spec[K, S, E, func(K, V, *statespec.State[S]) (E, bool)])(&spec).Settings()
	r := &TrackStateRDD[K, V, S, E]{
		states: states, codec: codec, stamp: batchTime,
		function: settings.Function, onTimeout: settings.OnTimeout,
		Reject: func(_ Record[K, V], err error) error { return err },
	}
	r.call.SetBatchTime(time.UnixMilli(batchTime).UTC())
	return r
}

// Current returns the record of the latest call, to say where a panic was.
func (r *TrackStateRDD[K, V, S, E]) Current() (Record[K, V], bool) {
	if r.at >= len(r.records) {
		return Record[K, V]{}, false
	}
	return r.records[r.at], true
}

// Apply calls the mapping function for each record, in order.
func (r *TrackStateRDD[K, V, S, E]) Apply(records []Record[K, V]) error {
	m := r.states
	for len(records) > 0 {
		slice := records
		if m.disk.account != nil {
			r.records = nil // a failure here is no record's
			slice = records[:m.reserve(len(records))]
			if err := r.fetch(slice); err != nil {
				return err
			}
		}
		if err := r.applyInMemory(slice); err != nil {
			return err
		}
		m.gauge.calls, m.gauge.recent = m.gauge.calls+len(slice), slice[len(slice)-1].image
		records = records[len(slice):]
	}
	return nil
}

// fetch brings back those of the records' keys that have spilled.
func (r *TrackStateRDD[K, V, S, E]) fetch(records []Record[K, V]) (err error) {
	m := r.states
	if m.disk.keys+m.disk.markers == 0 {
		return nil
	}
	r.missing.reset()
	for i := range records {
		if i+lookAhead < len(records) {
			m.expectAnywhere(records[i+lookAhead].image)
		}
		k := records[i].image
		if k.isLong() {
			if r.longKey, err = r.codec.Append(r.longKey[:0], records[i].Key); err != nil {
				return err
			}
			m.listIfLacking(&r.missing, r.longKey)
		} else if m.lacks(k, m.seed.hash(k), nil) {
			r.missing.add(0, k, nil)
		}
	}
	m.fetch(&r.missing)
	return nil
}

// applyInMemory is Apply for records none of whose keys is on disk.
func (r *TrackStateRDD[K, V, S, E]) applyInMemory(records []Record[K, V]) error {
	var hashes [lookAhead]uint64
	m := r.states
	for i := range min(lookAhead, len(records)) {
		hashes[i] = m.expect(records[i].image)
	}
	r.records = records
	for i := range records {
		hash := hashes[i%lookAhead]
		if i+lookAhead < len(records) {
			hashes[i%lookAhead] = m.expect(records[i+lookAhead].image)
		}
		r.at = i
		if err := r.applyOne(&records[i], hash); err != nil {
			return err
		}
	}
	return nil
}

func (r *TrackStateRDD[K, V, S, E]) applyOne(record *Record[K, V], hash uint64) (err error) {
	p := place[S]{shard: &r.states.shards[hash%shardCount], hash: hash}
	if !record.image.isLong() {
		p.index = p.shard.find(record.image, hash)
	} else if r.longKey, err = r.codec.Append(r.longKey[:0], record.Key); err != nil {
		return err
	} else {
		p.index = p.shard.findLong(record.image, hash, r.longKey)
	}
	s := p.live()
	var state S
	if s != nil {
		state = s.state
	}
	r.call.Begin(state, s != nil, false)

	emitted, emit := r.function(record.Key, record.Value, (*statespec.State[S])(&r.call))

	if failure := r.call.TakeFailure(); failure != nil {
		if s != nil {
			s.meta &^= flagStored // it may have been changed in place
			p.shard.setDirty(p.index)
		}
		return r.Reject(*record, failure)
	}
	switch state, exists := r.call.Get(); {
	case !exists:
		r.states.mark(p, flagDeleted)
	case s != nil:
		// Batch time only rises, so the key's hint in the index stays good.
		s.state, s.meta = state, r.stamp<<8|flagExists
		p.shard.setDirty(p.index)
	default:
		p = r.states.store(p, record.image, r.longKey, Entry[S]{state, true, r.stamp})
		p.shard.setDirty(p.index)
	}
	if emit {
		r.Output = append(r.Output, emitted)
	}
	return nil
}

// TimeOut makes the timeout call for each key last stamped strictly earlier
// than before, and leaves a timed-out marker in its place.
func (r *TrackStateRDD[K, V, S, E]) TimeOut(before int64) error {
	r.records, r.at = make([]Record[K, V], 1), 0
	record := &r.records[0]
	expire := r.states.Expire
	if r.states.index == nil {
		expire = r.states.expireByScan
	}
	return expire(before, func(key []byte, e Entry[S]) (err error) {
		if record.Key, err = r.codec.Decode(key); err != nil {
			return err
		}
		emitted, emit := r.timeoutCall(record, e.State)
		r.states.TimeOut(key)
		r.TimedOut++
		if failure := r.call.TakeFailure(); failure != nil {
			return r.Reject(*record, failure)
		}
		if emit {
			if len(r.Output) == cap(r.Output) { // append would grow it by only a quarter
				r.Output = slices.Grow(r.Output, max(4, 3*len(r.Output)))
			}
			r.Output = append(r.Output, emitted)
		}
		return nil
	})
}

func (r *TrackStateRDD[K, V, S, E]) timeoutCall(record *Record[K, V], state S) (E, bool) {
	if r.onTimeout != nil {
		return r.onTimeout(record.Key, state, r.call.BatchTime())
	}
	r.call.Begin(state, true, true)
	return r.function(record.Key, record.Value, (*statespec.State[S])(&r.call))
}
