// Package mapping holds the engine's side of a mapping function: the state
// that one call sees, and the settings of a spec. Package statespec wraps both
// and leaves out the methods that only the engine may call.
package mapping

import (
	"errors"
	"time"
)

// The calls that Spark forbids.
var (
	ErrRemoved   = errors.New("state was already removed in this call")
	ErrTimingOut = errors.New("state is timing out and cannot be changed; check IsTimingOut first")
)

var errNoReason = errors.New("State.Fail was called with a nil error")

// State is one key's state during one call. The engine reuses it for the next.
type State[S any] struct {
	value     S
	exists    bool
	removed   bool
	timingOut bool
	failure   error
	batchTime time.Time
}

// SetBatchTime sets the time that the coming calls see.
func (s *State[S]) SetBatchTime(t time.Time) { s.batchTime = t }

// Begin starts a call. If exists is false, value must be the zero value.
func (s *State[S]) Begin(value S, exists, timingOut bool) {
	s.value, s.exists, s.removed, s.timingOut = value, exists, false, timingOut
}

// TakeFailure returns what the call passed to Fail, and forgets it.
func (s *State[S]) TakeFailure() error {
	err := s.failure
	if err != nil {
		s.failure = nil
	}
	return err
}

// Get returns the state and whether it exists.
func (s *State[S]) Get() (S, bool) { return s.value, s.exists }

// TimingOut reports whether this is the key's timeout call.
func (s *State[S]) TimingOut() bool { return s.timingOut }

// BatchTime returns the time of the batch.
func (s *State[S]) BatchTime() time.Time { return s.batchTime }

// Update sets the state.
func (s *State[S]) Update(value S) {
	s.mustBeWritable()
	s.value, s.exists = value, true
}

// Remove deletes the state.
func (s *State[S]) Remove() {
	s.mustBeWritable()
	var zero S
	s.value, s.exists, s.removed = zero, false, true
}

// Fail marks the call as failed. The first reason is kept.
func (s *State[S]) Fail(err error) {
	if err == nil {
		err = errNoReason
	}
	if s.failure == nil {
		s.failure = err
	}
}

func (s *State[S]) mustBeWritable() {
	if s.timingOut {
		panic(ErrTimingOut)
	}
	if s.removed {
		panic(ErrRemoved)
	}
}
