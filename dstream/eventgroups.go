package dstream

import (
	"iter"
	"time"

	"github.com/trackstate/trackstate/internal/mapping"
	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
	"github.com/trackstate/trackstate/statespec"
)

// GroupDStream is the output of an operator that calls a function with each
// key's values of a batch. It is an [EventDStream] that can have an initial state.
type GroupDStream[K comparable, V, S, E any] struct{ *EventDStream[K, V, S, E] }

// Name is [EventDStream.Name].
func (d *GroupDStream[K, V, S, E]) Name(name string) *GroupDStream[K, V, S, E] {
	d.vertex.rename(name)
	return d
}

// Checkpoint is [EventDStream.Checkpoint].
func (d *GroupDStream[K, V, S, E]) Checkpoint(interval time.Duration) *GroupDStream[K, V, S, E] {
	d.vertex.checkpointEvery(interval)
	return d
}

// InitialState gives the states that the operator starts with. They are copied
// once, when the operator is new. Each key gets a call in the first batch, with
// no values if it has none, so that it can set a timeout or a timer.
//
// Spark equivalent: the initialState argument of flatMapGroupsWithState.
func (d *GroupDStream[K, V, S, E]) InitialState(states map[K]S) *GroupDStream[K, V, S, E] {
	var spec statespec.Spec[K, V, S, E]
	spec = spec.InitialState(states)
	return d.seedWith(settingsOf(&spec).Initial)
}

// InitialStateFrom is [GroupDStream.InitialState] for entries that come from a
// file or a query, such as another job's [StateReader.All]. Of duplicate keys
// the last wins. An error from entries fails the start of the job.
func (d *GroupDStream[K, V, S, E]) InitialStateFrom(entries iter.Seq2[Pair[K, S], error]) *GroupDStream[K, V, S, E] {
	d.vertex.require(entries != nil, "the initial state is nil")
	return d.seedWith(func(yield func(mapping.Initial[K, S], error) bool) {
		entries(func(p Pair[K, S], err error) bool {
			return yield(mapping.Initial[K, S]{Key: p.Key, State: p.Value}, err)
		})
	})
}

// earliestDeadline is the least time of an entry that has had a call. Seeding
// leaves time 0, so that the expiry index finds the keys that wait for theirs.
const earliestDeadline = 1

func (d *GroupDStream[K, V, S, E]) seedWith(entries iter.Seq2[mapping.Initial[K, S], error]) *GroupDStream[K, V, S, E] {
	d.vertex.ssc.mustBeBuilding("InitialState")
	d.vertex.operator.Seed = func() error { return seed(d.table, entries) }
	return d
}

// eventGroup is one key's values in one batch, in arrival order.
type eventGroup[K comparable, V any] struct {
	key    K
	size   int
	values []V
	places []eventPlace
	// latest is the greatest of the values' event times.
	latest int64
}

// eventPlace is where in the task's input a value is.
type eventPlace struct{ cell, index int32 }

// eventCell is the records that one task sent, with the label of their split.
type eventCell[K comparable, V any] struct {
	label   string
	records []staterdd.Record[K, timed[V]]
}

// groups sorts the records that are on time by key, in order of first arrival.
func (e *eventTask[K, V, S, E]) groups() []eventGroup[K, V] {
	var groups []eventGroup[K, V]
	var groupOf []int32
	index := map[K]int32{}
	e.eachOnTime(func(key K, _ V, at int64) {
		i, ok := index[key]
		if !ok {
			i = int32(len(groups))
			index[key], groups = i, append(groups, eventGroup[K, V]{key: key, latest: scheduler.Never})
		}
		groups[i].size++
		groups[i].latest = max(groups[i].latest, at)
		groupOf = append(groupOf, i)
	})
	// The values are not reused, so a function may keep its slice in the state.
	values, places := make([]V, len(groupOf)), make([]eventPlace, len(groupOf))
	for i := range groups {
		g := &groups[i]
		g.values, values = values[:0:g.size], values[g.size:]
		g.places, places = places[:0:g.size], places[g.size:]
	}
	eachCell(e.records, e.task, func(records []staterdd.Record[K, timed[V]]) {
		for i := range records {
			if value := &records[i].Value; value.Time >= e.onTimeFrom {
				g := &groups[groupOf[0]]
				g.values = append(g.values, value.Record)
				g.places = append(g.places, eventPlace{int32(len(e.cells)), int32(i)})
				groupOf = groupOf[1:]
			}
		}
		e.cells = append(e.cells, eventCell[K, V]{e.Label, records})
	})
	return groups
}

// eachGroup takes in hand each key that has values on time, and then each key
// of an initial state that had none, and calls fn.
func (e *eventTask[K, V, S, E]) eachGroup(fn func(eventGroup[K, V])) {
	for _, group := range e.groups() {
		e.take(group.key)
		e.valueAt(group.places[0])
		fn(group)
	}
	e.Label = ""
	e.expire(earliestDeadline, func(staterdd.Entry[S]) { fn(eventGroup[K, V]{latest: e.step.Watermark}) })
}

// valueAt returns a value as it arrived, and has messages name its place.
func (e *eventTask[K, V, S, E]) valueAt(place eventPlace) V {
	cell := &e.cells[place.cell]
	e.Label, e.Offset = cell.label, cell.records[place.index].Offset
	return cell.records[place.index].Value.Record
}

// rejectGroup makes bad records of a call's values, or of the call if it has none.
func (e *eventTask[K, V, S, E]) rejectGroup(group eventGroup[K, V], reason error) {
	if len(group.places) == 0 {
		var none V
		e.reject(none, reason)
	}
	for _, place := range group.places {
		e.reject(e.valueAt(place), reason)
	}
}
