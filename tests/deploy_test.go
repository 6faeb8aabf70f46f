package tests

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/dstreamtest"
	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/statespec"
)

type (
	wordsIn     = *dstream.DStream[string]
	wordsOut    = dstream.Stream[string]
	wordCode    = dstreamtest.Pipeline[string, string]
	wordHarness = dstreamtest.Harness[string, string]
)

// cleanlyAndAfterACrash runs a test twice. The first version of a job takes four
// batches of "a", one of them after its checkpoint; then it is stopped, or crashes.
func cleanlyAndAfterACrash(t *testing.T, first wordCode, test func(t *testing.T, h *wordHarness)) {
	for _, how := range []string{"clean", "crash"} {
		t.Run(how, func(t *testing.T) {
			h := dstreamtest.New(t, time.Second, first, dstream.WithCheckpointMultiplier(3))
			h.Step("a", "b")
			for range 3 {
				h.Step("a")
			}
			if how == "crash" {
				h.CutPower()
			}
			test(t, h)
		})
	}
}

// keeping is the job whose operator "visits" changes its state with fn.
func keeping[S any](fn func(*S)) wordCode {
	return keyedBy(func(word string) string { return word }, fn)
}

func keyedBy[K comparable, S any](key func(string) K, fn func(*S)) wordCode {
	return func(_ *dstream.Context, in wordsIn) wordsOut {
		pairs := dstream.MapToPair(in, func(word string) (K, bool) { return key(word), true })
		return dstream.MapWithState(pairs, statespec.Function(func(key K, _ bool, s *statespec.State[S]) (string, bool) {
			state, _ := s.Get()
			fn(&state)
			s.Update(state)
			return fmt.Sprint(key, "=", state), true
		}).Name("visits"))
	}
}

type visitsV1 struct {
	Hits int32
	Note string
}

var visitsCode = keeping(func(v *visitsV1) { v.Hits, v.Note = v.Hits+1, "old" })

func TestDeployKeepsStateWhenFieldsAreAddedRemovedOrWidened(t *testing.T) {
	type added struct {
		Extra []int
		Note  string
		Hits  int32
	}
	type removed struct{ Hits int32 }
	type widened struct {
		Hits int64
		Note string
	}
	for want, code := range map[string]wordCode{
		"a={[] old 5} b={[] old 2}": keeping(func(v *added) { v.Hits++ }),
		"a={5} b={2}":               keeping(func(v *removed) { v.Hits++ }),
		"a={5 old} b={2 old}":       keeping(func(v *widened) { v.Hits++ }),
	} {
		cleanlyAndAfterACrash(t, visitsCode, func(t *testing.T, h *wordHarness) {
			require.NoError(t, h.Deploy(code))
			h.Crash(0)
			require.Equal(t, want, sortedWords(h.Step("a", "b")))
		})
	}
}

func TestRemovedFieldDoesNotComeBackWithItsName(t *testing.T) {
	type removed struct{ Hits int32 }
	type again struct {
		Hits int32
		Note bool
	}
	cleanlyAndAfterACrash(t, visitsCode, func(t *testing.T, h *wordHarness) {
		require.NoError(t, h.Deploy(keeping(func(v *removed) { v.Hits++ })))
		require.NoError(t, h.Deploy(keeping(func(v *again) { v.Hits++ })))
		require.Equal(t, []string{"b={2 false}"}, h.Step("b"))
	})
}

func TestDeployRefusesOtherChangesBeforeAnyInput(t *testing.T) {
	type narrower struct {
		Hits int8
		Note string
	}
	type different struct {
		Hits int32
		Note float64
	}
	type renamed struct {
		Count int32
		Note  string
	}
	for want, code := range map[string]wordCode{
		`"visits".*Hits.*int32.*int8`:     keeping(func(*narrower) {}),
		`"visits".*Note.*string.*float64`: keeping(func(*different) {}),
		`"visits".*Hits.*Count`:           keeping(func(*renamed) {}),
		`"visits".*key type`:              keyedBy(func(word string) int { return len(word) }, func(*visitsV1) {}),
		`no operator claims.*"visits"`:    plainTally,
		`"visits" is a window.*mapWithState;`: func(_ *dstream.Context, in wordsIn) wordsOut {
			return dstream.Window(in, time.Second, time.Second).Name("visits")
		},
	} {
		cleanlyAndAfterACrash(t, visitsCode, func(t *testing.T, h *wordHarness) {
			tray := &inTray{}
			err := h.Deploy(func(ssc *dstream.Context, in wordsIn) wordsOut {
				return code(ssc, dstream.Union(in, dstream.FromSource(ssc, tray)))
			})
			require.ErrorIs(t, err, dstream.ErrIncompatible)
			require.Regexp(t, want, err.Error())
			require.ErrorContains(t, err, `WithDropState("visits")`)
			require.False(t, tray.opened)

			require.NoError(t, h.Deploy(visitsCode))
			require.Equal(t, []string{"a={5 old}"}, h.Step("a"))
		})
	}
}

func TestDeployKeepsNamedStateWhenOperatorsAreAddedAndReordered(t *testing.T) {
	labelled := func(names ...string) wordCode {
		return func(_ *dstream.Context, in wordsIn) wordsOut {
			all := in.Filter(func(string) bool { return false })
			for _, name := range names {
				own := tallyWith(in.Filter(func(word string) bool { return strings.Contains(name, word) }), tallySpec.Name(name))
				all = dstream.Union(all, dstream.Map(own, func(s string) string { return name + ":" + s }))
			}
			return all
		}
	}
	cleanlyAndAfterACrash(t, labelled("a", "b"), func(t *testing.T, h *wordHarness) {
		require.NoError(t, h.Deploy(labelled("c", "b", "a")))
		require.Equal(t, []string{"c:c=1", "b:b=2", "a:a=5"}, h.Step("a", "b", "c"))
	})
}

func TestUnnamedOperatorsAreNotMatchedByGuesswork(t *testing.T) {
	chain := func(names ...string) wordCode {
		return func(_ *dstream.Context, in wordsIn) (last wordsOut) {
			for _, name := range names {
				spec := statespec.Function(tally)
				if name != "" {
					spec = spec.Name(name)
				}
				last = tallyWith(in, spec)
			}
			return last
		}
	}
	cleanlyAndAfterACrash(t, chain(""), func(t *testing.T, h *wordHarness) {
		stored := h.Info().Operators[0].Name
		require.ErrorContains(t, h.Deploy(chain("", "")), "unclear which is which")
		require.NoError(t, h.Deploy(chain("new", stored)))
		require.Equal(t, []string{"a=5"}, h.Step("a"))
	})
}

func TestMigrationRunsOnceAndAFailedOneChangesNothing(t *testing.T) {
	code := keyedBy(func(word string) byte { return word[0] }, func(n *float64) { *n++ })
	cleanlyAndAfterACrash(t, visitsCode, func(t *testing.T, h *wordHarness) {
		calls, tray := 0, &inTray{}
		migration := func(key func(string) byte, err error) dstream.Option {
			return dstream.WithMigration("visits", func(word string, v visitsV1) (byte, float64, error) {
				calls++
				return key(word), float64(v.Hits) + 0.5, err
			})
		}
		initial := func(word string) byte { return word[0] }
		withTray := func(ssc *dstream.Context, in wordsIn) wordsOut {
			return code(ssc, dstream.Union(in, dstream.FromSource(ssc, tray)))
		}
		require.ErrorIs(t, h.Deploy(withTray, migration(initial, errPoison)), errPoison)
		require.ErrorContains(t, h.Deploy(withTray, migration(func(string) byte { return 0 }, nil)), "another key has already become")
		require.False(t, tray.opened)

		calls = 0
		require.NoError(t, h.Deploy(code, migration(initial, nil)))
		h.Crash(0)
		require.Equal(t, "97=5.5 98=2.5", sortedWords(h.Step("a", "b")))
		require.Equal(t, 2, calls)
	})
}

func TestMigrationThatWouldNotRunIsReported(t *testing.T) {
	type sameFields visitsV1
	type added struct {
		Hits, Tens int32
		Note       string
	}
	fill := func(word string, v visitsV1) (string, added, error) {
		return word, added{v.Hits, v.Hits * 10, v.Note}, nil
	}
	scale := func(word string, v visitsV1) (string, sameFields, error) {
		return word, sameFields{v.Hits * 10, v.Note}, nil
	}
	fromOther := func(word string, _ bool) (string, float64, error) { return word, 0, nil }
	h := dstreamtest.New(t, time.Second, visitsCode)
	h.Step("a")

	err := h.Deploy(keeping(func(*added) {}), dstream.WithMigration("visit", fill))
	require.ErrorIs(t, err, dstream.ErrInvalid)
	require.ErrorContains(t, err, `"visit" names no state; the pipeline has ["visits"]`)

	err = h.Deploy(visitsCode, dstream.WithMigration("visits", scale))
	require.ErrorIs(t, err, dstream.ErrInvalid)
	require.ErrorContains(t, err, "would never run")

	err = h.Deploy(keeping(func(*float64) {}), dstream.WithMigration("visits", fromOther))
	require.ErrorIs(t, err, dstream.ErrIncompatible)
	require.ErrorContains(t, err, "no migration for it takes the stored types")

	require.NoError(t, h.Deploy(keeping(func(*added) {}), dstream.WithMigration("visits", fill)))
	require.Equal(t, []string{"a={1 10 old}"}, h.Step("a"))
}

func TestDroppedStateIsGoneForGoodAndTheOptionMayStay(t *testing.T) {
	drop := dstream.WithDropState("visits")
	for _, between := range []wordCode{plainTally, keeping(func(n *uint8) { *n++ })} {
		cleanlyAndAfterACrash(t, visitsCode, func(t *testing.T, h *wordHarness) {
			require.NoError(t, h.Deploy(between, drop))
			require.Equal(t, []string{"b=1"}, h.Step("b"))
			h.Crash(0)
			require.Equal(t, []string{"b=2"}, h.Step("b"))
			require.NoError(t, h.Deploy(visitsCode, dstream.WithDropState("visits", "tally")))
			require.Equal(t, []string{"b={1 old}"}, h.Step("b"))
		})
	}
}

func TestJournaledRecordsOfAMissingSourceAreNotLostInSilence(t *testing.T) {
	second := func(ssc *dstream.Context, in wordsIn) wordsOut {
		return tallyWith(dstream.Union(in, dstream.FromSource(ssc, &inTray{word: "a"}).Name("second")), tallySpec)
	}
	otherKind := func(ssc *dstream.Context, in wordsIn) wordsOut {
		return tallyWith(dstream.Union(in, dstream.QueueStream(ssc, dstream.QueueOf[string]()).Name("second")), tallySpec)
	}
	h := dstreamtest.New(t, time.Second, second)
	h.Step()
	h.CutPower()
	require.ErrorContains(t, h.Deploy(visitsCode, dstream.WithDropState("tally")), `the journal has records from source "second"`)
	require.ErrorContains(t, h.Deploy(otherKind, dstream.WithDropState("second")), "give the new source another name")

	require.NoError(t, h.Deploy(second), "the refused deploy has not dropped the state")
	require.Equal(t, []string{"a=2"}, h.Step())
	h.CutPower()
	require.NoError(t, h.Deploy(plainTally, dstream.WithDropState("second")))
	require.Equal(t, []string{"a=2"}, h.Step("a"))
}

func idleTally(timeout time.Duration) wordCode {
	return func(_ *dstream.Context, in wordsIn) wordsOut {
		return tallyWith(in, tallySpec.Timeout(timeout).PromptTimeouts())
	}
}

func TestReplayFiresTheTimeoutsThatFiredWhateverTheSettingIsNow(t *testing.T) {
	for _, code := range []wordCode{idleTally(time.Hour), plainTally} {
		cleanlyAndAfterACrash(t, idleTally(2*time.Second), func(t *testing.T, h *wordHarness) {
			require.Equal(t, "a=4 b=1:idle", sortedWords(h.Batches()[3].Records))
			require.NoError(t, h.Deploy(code))
			require.Equal(t, []string{"b=1"}, h.Step("b"))
		})
	}
}

func TestTimeoutAddedByADeployCountsFromTheLastRecord(t *testing.T) {
	cleanlyAndAfterACrash(t, plainTally, func(t *testing.T, h *wordHarness) {
		require.NoError(t, h.Deploy(idleTally(4*time.Second)))
		require.Empty(t, h.Step())
		require.Equal(t, []string{"b=1:idle"}, h.Step())
	})
}

func TestPartitionsIntervalAndMultiplierMayChangeAfterACrash(t *testing.T) {
	dir := t.TempDir()
	var seen []string
	run := func(interval time.Duration, partitions, multiplier int, script string, last uint64) {
		ssc := dstream.NewContext(interval, dstream.WithCheckpointDir(dir), dstream.WithPartitions(partitions),
			dstream.WithCheckpointMultiplier(multiplier), dstream.WithClock(scheduler.NewManualClock(time.Unix(0, 0))))
		totals := tallyWith(dstream.QueueStream(ssc, dstream.QueueOf(wordBatches(script)...)), tallySpec.Timeout(time.Second))
		totals.ForeachRDD(func(_ context.Context, rdd dstream.RDD[string], batch dstream.Batch) error {
			seen = append(seen, fmt.Sprintf("%d at %ds in %d: %s", batch.Number, batch.Time.Unix(), rdd.NumPartitions(), sortedWords(rdd.Collect())))
			if batch.Number == last {
				return dstream.Permanent(errSinkDown)
			}
			return nil
		})
		require.ErrorIs(t, ssc.Run(t.Context()), errSinkDown)
	}
	run(time.Second, 2, 3, "a b | a | a", 3)
	run(5*time.Second, 7, 100, "a b | a", 5)
	run(3*time.Second, 1, 2, "a", 6)
	require.Equal(t, []string{
		"1 at 1s in 2: a=1 b=1", "2 at 2s in 2: a=2", "3 at 3s in 2: a=3 b=1:idle",
		"3 at 3s in 2: a=3 b=1:idle", "4 at 5s in 7: a=4 b=1", "5 at 10s in 7: a=5",
		"5 at 10s in 7: a=5", "6 at 12s in 1: a=6 b=1:idle",
	}, seen)
}

func TestGracePeriodKeepsAnOutageFromTimingOutKeys(t *testing.T) {
	h := dstreamtest.New(t, time.Second, idleTally(5*time.Second), dstream.WithTimeoutGrace(3*time.Second))
	h.Step("a", "b")
	h.Crash(time.Hour)
	require.Empty(t, h.Step())
	h.Crash(0) // the grace period goes on
	require.Equal(t, []string{"a=2"}, h.Step("a"))
	require.Empty(t, h.Step())
	require.Equal(t, []string{"b=1:idle"}, h.Step())
}

func TestTimeoutsWaitForTheInputThatPiledUp(t *testing.T) {
	h := dstreamtest.New(t, time.Second, idleTally(5*time.Second))
	h.Step("a", "b")
	h.Restart(time.Hour)
	h.Push("c")
	h.Push("c")
	h.Push("a")
	require.Equal(t, []string{"c=1"}, h.Advance(time.Second))
	h.Crash(0)
	require.Equal(t, []string{"c=2"}, h.Advance(time.Second))
	require.Equal(t, "a=2 b=1:idle", sortedWords(h.Advance(time.Second)))
}

func TestARunThatFindsNoInputDoesNotDrainAgain(t *testing.T) {
	j := newFileJob(t, "a")
	for _, step := range []struct{ input, offered string }{{"a", "1 2"}, {"a", ""}, {"a | b", "3 4"}} {
		j.write(step.input)
		require.NoError(t, j.run(dstream.WithDrain()))
		require.Equal(t, step.offered, offers(j.offered))
	}
}
