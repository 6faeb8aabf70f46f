package dstream

import (
	"github.com/trackstate/trackstate/internal/mapping"
	"github.com/trackstate/trackstate/internal/probe"
	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
	"github.com/trackstate/trackstate/statespec"
)

// FlatMapGroupsWithState calls fn once a batch for each key that has values,
// which come in arrival order, and emits all that fn returns. It then calls fn,
// with no values, for each key whose timeout has passed. That happens in every
// batch, and costs what is due, however many keys there are.
//
// With [statespec.EventTimeTimeout] the input needs a watermark, and as in Spark
// a record is late if its time is at or before the previous batch's watermark,
// which starts at Unix time 0. With the other timeouts no record is late.
//
// Spark equivalent: KeyValueGroupedDataset.flatMapGroupsWithState.
func FlatMapGroupsWithState[K comparable, V, S, E any](
	pairs Stream[Pair[K, V]], timeout statespec.GroupTimeout, fn func(key K, values []V, state *statespec.GroupState[S]) []E,
) *GroupDStream[K, V, S, E] {
	d := groupsWithState(pairs.stream(), timeout, func(key K, values []V, state *statespec.GroupState[S], _ []E) []E {
		return fn(key, values, state)
	})
	d.needs(fn != nil)
	return d
}

// MapGroupsWithState is [FlatMapGroupsWithState] with one result for each call.
//
// Spark equivalent: KeyValueGroupedDataset.mapGroupsWithState.
func MapGroupsWithState[K comparable, V, S, E any](
	pairs Stream[Pair[K, V]], timeout statespec.GroupTimeout, fn func(key K, values []V, state *statespec.GroupState[S]) E,
) *GroupDStream[K, V, S, E] {
	d := groupsWithState(pairs.stream(), timeout, func(key K, values []V, state *statespec.GroupState[S], one []E) []E {
		one[0] = fn(key, values, state)
		return one
	})
	d.needs(fn != nil)
	return d
}

// groupFunction may return its results in one, a slice of length 1.
type groupFunction[K comparable, V, S, E any] func(key K, values []V, state *statespec.GroupState[S], one []E) []E

func groupsWithState[K comparable, V, S, E any](in *DStream[Pair[K, V]], timeout statespec.GroupTimeout, fn groupFunction[K, V, S, E]) *GroupDStream[K, V, S, E] {
	d := newEventOperator[K, V, S, E](in, "groupsWithState")
	d.vertex.operator.Layout = "no event-time timeouts"
	switch timeout {
	case statespec.NoTimeout:
	case statespec.ProcessingTimeTimeout:
		d.clock.decider = expireByBatchTime
	case statespec.EventTimeTimeout:
		d.vertex.operator.Layout = "event-time timeouts"
		d.expireByWatermark()
	default:
		d.vertex.require(false, "the timeout is %d; want NoTimeout, ProcessingTimeTimeout or EventTimeTimeout", timeout)
	}
	decide := d.clock.decider
	d.clock.decider = func(plan *scheduler.Plan, step *scheduler.Step) {
		if len(d.clock.upstream) > 0 {
			step.Watermark, step.Late = max(step.Watermark, 0), max(step.Late, 0)
		}
		decide.Decide(plan, step)
	}
	// What a keyed operator emits may be dated at the old watermark, yet on time.
	dropsBoundary := !d.clock.isChained()
	d.run(in, func(e *eventTask[K, V, S, E]) {
		if timeout != statespec.EventTimeTimeout {
			e.onTimeFrom = scheduler.Never
		} else if dropsBoundary {
			e.onTimeFrom++
		}
		newGroupCalls(e, timeout, fn).run()
	})
	return &GroupDStream[K, V, S, E]{d}
}

// groupCalls makes the calls of one partition of one batch.
type groupCalls[K comparable, V, S, E any] struct {
	*eventTask[K, V, S, E]
	fn      groupFunction[K, V, S, E]
	state   mapping.Hidden[mapping.Group[S]]
	one     [1]E
	checked bool
}

func newGroupCalls[K comparable, V, S, E any](e *eventTask[K, V, S, E], timeout statespec.GroupTimeout, fn groupFunction[K, V, S, E]) *groupCalls[K, V, S, E] {
	c := &groupCalls[K, V, S, E]{eventTask: e, fn: fn, checked: probe.IsOn(e.Context)}
	*c.state.Reveal() = mapping.Group[S]{
		Timeouts: mapping.Timeouts(timeout), BatchTime: e.Plan.Time, Watermark: e.step.Watermark, Draining: e.Plan.Drain,
	}
	return c
}

func (c *groupCalls[K, V, S, E]) run() {
	c.eachGroup(func(group eventGroup[K, V]) {
		entry, _ := c.states.Get(c.encoded)
		c.call(group, entry, false)
	})
	c.expire(c.step.Expire, func(entry staterdd.Entry[S]) {
		c.figures.TimedOut++
		at := c.step.Watermark
		if c.state.Reveal().Timeouts == mapping.EventTime {
			at = entry.Time
		}
		c.call(eventGroup[K, V]{latest: at}, entry, true)
	})
}

func (c *groupCalls[K, V, S, E]) call(group eventGroup[K, V], entry staterdd.Entry[S], timedOut bool) {
	state := c.state.Reveal()
	state.Begin(entry.State, entry.Exists, timedOut)
	results := c.fn(c.key, group.values, (*statespec.GroupState[S])(&c.state), c.one[:])
	if state.Failure != nil {
		if timedOut || entry.Time < earliestDeadline {
			entry.Time = staterdd.NoTime
		}
		c.states.Put(c.encoded, entry) // it may have been changed in place
		c.rejectGroup(group, state.Failure)
		return
	}
	for _, result := range results {
		if c.checked && state.Exists {
			mustNotAlias(result, state.Value)
		}
		c.emit(result, group.latest)
	}
	switch {
	case state.Deadline != mapping.None:
		c.states.Put(c.encoded, staterdd.Entry[S]{State: state.Value, Exists: state.Exists, Time: state.Deadline})
	case timedOut && !state.Exists:
		c.states.TimeOut(c.encoded)
	default:
		c.states.Put(c.encoded, staterdd.Entry[S]{State: state.Value, Exists: state.Exists, Time: staterdd.NoTime})
	}
}
