package conformance

import (
	"testing"

	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/staterdd/spill"
)

// With a limit of one byte, all state leaves memory between any two keys.
func init() {
	spilling := func(t *testing.T) []dstream.Option {
		return []dstream.Option{dstream.WithMemoryLimit(1), dstream.WithSpill(spill.Dir(t.TempDir()))}
	}
	modes = append(modes,
		mode{name: "spilled", options: spilling},
		mode{name: "spilled, and crashed after every batch", options: spilling, between: func(h *harness) { h.Crash(0) }},
	)
}
