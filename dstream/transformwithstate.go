package dstream

import (
	"github.com/trackstate/trackstate/internal/mapping"
	"github.com/trackstate/trackstate/internal/probe"
	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
)

// TransformWithState runs a processor, whose keys each have a state, named
// timers, and lists and maps that are checkpointed element by element.
//
// In each batch, elements past their time to live go first. Then come the calls
// with values, the event timers that are due, and the processing timers that
// are due, each kind in order of time. If the input has a watermark, late
// records are as for [SlidingWindows].
//
// Spark equivalent: KeyValueGroupedDataset.transformWithState.
func TransformWithState[K comparable, V, S, E any](pairs Stream[Pair[K, V]], p Processor[K, V, S, E]) *GroupDStream[K, V, S, E] {
	in := pairs.stream()
	d := newEventOperator[K, V, S, E](in, "transformWithState")
	d.vertex.require(p.onValues != nil, "the processor has no function; make it with NewProcessor")
	d.clock.decider = expireByBatchTime
	openTimers := declareTimers[K](d.vertex, p.onTimer != nil)
	opens := map[string]func(*callScope) collection{}
	for _, v := range p.variables {
		name := v.settings().name
		v.settings().check(d.vertex)
		d.vertex.require(opens[name] == nil, "two of its lists and maps are named %q", name)
		opens[name] = v.declare(d.vertex)
	}
	d.run(in, func(e *eventTask[K, V, S, E]) {
		c := &processorCalls[K, V, S, E]{eventTask: e, Processor: p, checked: probe.IsOn(e.Context)}
		c.scope = callScope{task: e.task, owner: &e.encoded}
		c.handle = Handle[K, S]{timers: openTimers(&c.scope), collections: map[string]collection{}}
		for _, v := range p.variables {
			c.handle.collections[v.settings().name] = opens[v.settings().name](&c.scope)
		}
		c.run()
	})
	return &GroupDStream[K, V, S, E]{d}
}

// processorCalls makes the calls of one partition of one batch.
type processorCalls[K comparable, V, S, E any] struct {
	*eventTask[K, V, S, E]
	Processor[K, V, S, E]
	scope   callScope
	handle  Handle[K, S]
	checked bool
	// emitAt is the event time of what the call in progress emits.
	emitAt int64
}

func (c *processorCalls[K, V, S, E]) run() {
	call, now := &c.handle.call, min(c.step.Expire, c.Plan.Time) // Never while timeouts are held
	*call = mapping.Group[S]{BatchTime: c.Plan.Time, Watermark: c.step.Late, Draining: c.Plan.Drain}
	if len(c.op.clock.upstream) > 0 {
		call.Timeouts = mapping.EventTime
	}
	emit := func(record E) { c.emit(record, c.emitAt) }
	c.expireElements(now)
	c.eachGroup(func(group eventGroup[K, V]) {
		c.call(group, func() { c.onValues(c.key, group.values, &c.handle, emit) })
	})
	fire := func(key []byte, timer Timer) {
		c.takeEncoded(key)
		c.figures.TimedOut++
		at := call.Watermark
		if timer.EventTime {
			at = timer.Time.UnixMilli()
			call.Watermark = max(call.Watermark, min(at, c.step.Watermark))
		}
		c.call(eventGroup[K, V]{latest: at}, func() { c.onTimer(c.key, timer, &c.handle, emit) })
	}
	c.handle.timers.fire(eventTimers, c.step.Watermark, c.Plan.Drain, fire)
	call.Watermark = c.step.Watermark
	c.handle.timers.fire(processingTimers, now, c.Plan.Drain, fire)
	if c.Plan.Drain {
		c.expireElements(staterdd.NoTime)
	}
}

// expireElements removes the elements whose time to live ended before now.
func (c *processorCalls[K, V, S, E]) expireElements(now int64) {
	c.hasKey = false
	for _, v := range c.variables {
		if s := v.settings(); s.ttl != nil && now != scheduler.Never {
			c.handle.collection(s).expire(now - s.ttl.Milliseconds())
		}
	}
}

// call runs fn for the key in hand, and keeps or undoes what it did.
func (c *processorCalls[K, V, S, E]) call(group eventGroup[K, V], fn func()) {
	state, emitted := &c.handle.call, len(c.out)
	entry, _ := c.states.Get(c.encoded)
	state.Begin(entry.State, entry.Exists, false)
	c.emitAt = group.latest
	fn()
	c.scope.endCall(state.Failure == nil)
	if state.Failure == nil {
		entry.State, entry.Exists = state.Value, state.Exists
	} else {
		c.out = c.out[:emitted]
		c.rejectGroup(group, state.Failure)
	}
	if c.checked && entry.Exists {
		for _, r := range c.out[emitted:] {
			mustNotAlias(r.Record, entry.State)
		}
	}
	entry.Time = staterdd.NoTime
	c.states.Put(c.encoded, entry)
}
