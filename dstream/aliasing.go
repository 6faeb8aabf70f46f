package dstream

import (
	"fmt"

	"github.com/trackstate/trackstate/internal/pack"
	"github.com/trackstate/trackstate/internal/probe"
	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/statespec"
)

// mustNotAlias fails the task if a later change to state would change emitted.
// It is slow, and for jobs under test only; see probe.IsOn.
func mustNotAlias[E, S any](emitted E, state S) {
	if path, shared := pack.Overlap(emitted, state); shared {
		scheduler.Abort(fmt.Errorf("the emitted value shares memory with the state (%s), so a later update would change it; emit a copy, as from slices.Clone or maps.Clone", path))
	}
}

// checkedUnderTest returns spec, with mustNotAlias after each call if the job
// is under test.
func checkedUnderTest[K comparable, V, S, E any](t *task, spec statespec.Spec[K, V, S, E]) statespec.Spec[K, V, S, E] {
	if !probe.IsOn(t.Context) {
		return spec
	}
	settings := settingsOf(&spec)
	fn := settings.Function
	settings.Function = func(key K, value V, state *statespec.State[S]) (E, bool) {
		emitted, emit := fn(key, value, state)
		if kept, ok := state.Get(); emit && ok && !state.IsTimingOut() {
			mustNotAlias(emitted, kept)
		}
		return emitted, emit
	}
	return spec
}
