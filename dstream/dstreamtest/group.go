package dstreamtest

import (
	"time"

	"github.com/trackstate/trackstate/internal/mapping"
	"github.com/trackstate/trackstate/statespec"
)

// GroupCall describes what a group function finds when it is called.
type GroupCall[S any] struct {
	// State is ignored unless Exists is set.
	State                      S
	Exists, TimedOut, Draining bool
	Timeout                    statespec.GroupTimeout
	BatchTime                  time.Time
	// Watermark is the zero time for an input that has none. With event-time
	// timeouts that stands for Unix time 0, where such a watermark starts.
	Watermark time.Time
}

// NewGroupState returns a state to call a group function with directly, as in a
// table test. Afterwards its Get and [GroupOutcome] tell what the function did.
//
// Spark equivalent: TestGroupState.create.
func NewGroupState[S any](call GroupCall[S]) *statespec.GroupState[S] {
	state := new(mapping.Hidden[mapping.Group[S]])
	group := state.Reveal()
	group.Timeouts, group.BatchTime, group.Draining = mapping.Timeouts(call.Timeout), call.BatchTime.UnixMilli(), call.Draining
	if !call.Watermark.IsZero() {
		group.Watermark = call.Watermark.UnixMilli()
	} else if call.Timeout != statespec.EventTimeTimeout {
		group.Watermark = mapping.None
	}
	if group.Begin(call.State, call.Exists, call.TimedOut); !call.Exists {
		group.Remove()
	}
	return (*statespec.GroupState[S])(state)
}

// GroupOutcome returns the deadline of the timeout that a function set, or the
// zero time, and the error that it passed to Fail, or nil.
func GroupOutcome[S any](state *statespec.GroupState[S]) (deadline time.Time, failure error) {
	group := (*mapping.Hidden[mapping.Group[S]])(state).Reveal()
	return mapping.TimeOf(group.Deadline), group.Failure
}
