package tests

import (
	"os"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/dstreamtest"
	"github.com/trackstate/trackstate/staterdd"
	"github.com/trackstate/trackstate/staterdd/spill"
)

func longMemoryTest(t *testing.T) {
	if os.Getenv("TRACKSTATE_LONG") != "1" {
		t.Skip("set TRACKSTATE_LONG=1 to run it")
	}
}

// With a limit of one byte, all state leaves memory between any two keys.
func TestCrashesAndFaultsChangeNothingWhenAllStateSpills(t *testing.T) {
	longMemoryTest(t)
	eventful, brief, spilling := eventfulScenario(), briefScenario(), spillingAt(1, t.TempDir())
	eventful.Options, brief.Options = append(eventful.Options, spilling...), append(brief.Options, spilling...)
	require.NoError(t, dstreamtest.CheckFaults(eventful))
	require.NoError(t, dstreamtest.CheckCrashes(countStarts(t, brief)))
}

func TestSpillingAndCrashesChangeNoOutput(t *testing.T) {
	for seed := range uint64(4) {
		w, spilled := newWorkload(seed), 0
		got := w.run(t, w.twoInARow, func(h *wordHarness, batch int) {
			if spilled += stateFigures(h.Info()).SpilledKeys; batch%4 == int(seed) {
				h.Crash(0)
			}
		}, spillingAt(1+int64(seed%2)<<12, t.TempDir())...)
		require.Equal(t, w.run(t, w.twoInARow, nil), got, "seed %d", seed)
		require.Positive(t, spilled)
	}
}

// fillingSpill is a spill directory whose disk is full once it is told so.
type fillingSpill struct {
	staterdd.Store
	dir  string
	full *atomic.Bool
}

func (s fillingSpill) Open(memory int64) (_ staterdd.Store, err error) {
	s.Store, err = spill.Dir(s.dir).Open(memory)
	return s, err
}

func (s fillingSpill) NewTree() staterdd.Tree { return fillingTree{s.Store.NewTree(), s.full} }

type fillingTree struct {
	staterdd.Tree
	full *atomic.Bool
}

func (t fillingTree) Set(key, value []byte) error {
	if t.full.Load() {
		return syscall.ENOSPC
	}
	return t.Tree.Set(key, value)
}

func TestFullSpillDiskIsAnErrorThatLosesNothing(t *testing.T) {
	disk := fillingSpill{dir: t.TempDir(), full: new(atomic.Bool)}
	j := newMarkerJob(t, func(s markerSpec) markerSpec { return s.Name("totals") },
		dstream.WithMemoryLimit(64<<10), dstream.WithSpill(disk), dstream.WithCheckpointMultiplier(2))
	words, want := numberedWords(0, 3000), map[string]int{}
	for range 3 {
		j.Step(words...)
	}
	disk.full.Store(true)
	_, err := j.TryStep(words...)
	require.ErrorIs(t, err, dstream.ErrSpill)
	require.ErrorIs(t, err, syscall.ENOSPC)
	assert.NotErrorIs(t, err, dstream.ErrPanic)
	assert.ErrorContains(t, err, `"totals"`)

	disk.full.Store(false)
	j.Restart(0)
	for _, word := range words {
		want[word] = 4
	}
	assert.Equal(t, want, j.state())
}
