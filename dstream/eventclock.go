package dstream

import (
	"encoding/json"
	"slices"

	"github.com/trackstate/trackstate/scheduler"
)

// eventClock is the planner of an operator whose output has event times, none
// of them earlier than the Late of the operator's step unless they came in so.
type eventClock interface {
	// isIdle reports whether the clock should not hold others back.
	isIdle() bool
	// lateness returns the watermark's delay.
	lateness() int64
}

func eventClockOf(v *vertex) (eventClock, bool) {
	if v.operator == nil {
		return nil, false
	}
	if f, ok := v.operator.Planner.(*eventFollower); ok {
		return f, len(f.upstream) > 0
	}
	clock, ok := v.operator.Planner.(eventClock)
	return clock, ok
}

// eventClocksOf returns the operators that give v's records their event times,
// or nil if some of its records have none.
func eventClocksOf(v *vertex) (clocks []*vertex) {
	if _, ok := eventClockOf(v); ok {
		return []*vertex{v}
	}
	if !v.fused {
		return nil
	}
	for _, parent := range v.parents {
		found := eventClocksOf(parent)
		if found == nil {
			return nil
		}
		clocks = append(clocks, found...)
	}
	return clocks
}

// eventFollower is the planner of a keyed operator that may go by event time.
// Its watermark is the least of those upstream, and never goes back.
type eventFollower struct {
	decider  // completes a step once its watermarks are set
	upstream []*vertex
	last     int64 // the watermark of the operator's last batch
}

func (f *eventFollower) Decide(plan *scheduler.Plan, step *scheduler.Step) {
	if len(f.upstream) > 0 {
		step.Late, step.Watermark = f.last, max(f.last, f.reached(plan))
	}
	f.decider.Decide(plan, step)
}

// reached returns the least upstream watermark that is not idle, or if all are,
// the greatest.
func (f *eventFollower) reached(plan *scheduler.Plan) int64 {
	var all, active []int64
	for _, v := range f.upstream {
		all = append(all, v.step(plan).Watermark)
		if clock, _ := eventClockOf(v); !clock.isIdle() {
			active = append(active, v.step(plan).Watermark)
		}
	}
	if len(active) == 0 {
		return slices.Max(all)
	}
	return slices.Min(active)
}

func (f *eventFollower) isIdle() bool {
	return !slices.ContainsFunc(f.upstream, func(v *vertex) bool {
		clock, _ := eventClockOf(v)
		return !clock.isIdle()
	})
}

func (f *eventFollower) lateness() (greatest int64) {
	for _, v := range f.upstream {
		clock, _ := eventClockOf(v)
		greatest = max(greatest, clock.lateness())
	}
	return greatest
}

// isChained reports whether another keyed operator comes between this one and
// a watermark.
func (f *eventFollower) isChained() bool {
	return slices.ContainsFunc(f.upstream, func(v *vertex) bool {
		_, follows := v.operator.Planner.(*eventFollower)
		return follows
	})
}

func (f *eventFollower) Observe(_ *scheduler.Plan, step scheduler.Step, _ [][]byte) error {
	f.last = max(f.last, step.Watermark)
	return nil
}

func (f *eventFollower) Save() []byte {
	saved, _ := json.Marshal(f.last) // a number always encodes
	return saved
}

func (f *eventFollower) Load(saved []byte) error { return json.Unmarshal(saved, &f.last) }
