package tests

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/dstreamtest"
)

// carts is the job whose operator "carts" counts a key's calls, puts the count
// in a list and a map, and in the first call sets a timer.
func carts[K, T comparable](key func(string) K, element func(int) T, onlyList bool) wordCode {
	list, index := dstream.NewListState[K, T]("list"), dstream.NewMapState[K, int, T]("index")
	p := dstream.NewProcessor(func(key K, _ []bool, h *dstream.Handle[K, int], emit func(string)) {
		n := h.GetOrElse(0) + 1
		if h.Update(n); n == 1 {
			h.SetProcessingTimer("t", time.Unix(5, 0))
		}
		list.Of(h).Append(element(n))
		text := fmt.Sprintf("%v %d/%d %v", key, list.Of(h).Len(), n, slices.Collect(list.Of(h).All()))
		if !onlyList {
			index.Of(h).Put(n%2, element(n))
			text += fmt.Sprint(" ", maps.Collect(index.Of(h).All()))
		}
		emit(text)
	}).OnTimer(func(key K, _ dstream.Timer, _ *dstream.Handle[K, int], emit func(string)) {
		emit(fmt.Sprint(key, " fires"))
	}).With(list)
	if !onlyList {
		p = p.With(index)
	}
	return func(_ *dstream.Context, in wordsIn) wordsOut {
		return dstream.TransformWithState(dstream.MapToPair(in, func(word string) (K, bool) { return key(word), true }), p).Name("carts")
	}
}

func itself[T any](value T) T { return value }

func tagged(n int) string { return "#" + strconv.Itoa(n) }

func initialOf(word string) int { return int(word[0]) }

func TestOneListOrMapCanBeDropped(t *testing.T) {
	cleanlyAndAfterACrash(t, carts(itself[string], itself[int], false), func(t *testing.T, h *wordHarness) {
		code := carts(itself[string], tagged, true)
		err := h.Deploy(code)
		require.ErrorContains(t, err, `WithDropState("carts/index")`)
		require.ErrorContains(t, err, `WithDropState("carts/list")`)
		require.ErrorIs(t, h.Deploy(code, dstream.WithDropState("carts/index", "carts/list.list")), dstream.ErrIncompatible, "half a list")

		require.NoError(t, h.Deploy(code, dstream.WithDropState("carts/index", "carts/list")))
		h.Crash(0)
		require.Equal(t, []string{"b 1/2 [#2]"}, h.Step("b"))
		require.ElementsMatch(t, []string{"a fires", "b fires"}, h.Step())
	})
}

func TestElementsMigrateAndFollowTheirKeyToAnotherType(t *testing.T) {
	cleanlyAndAfterACrash(t, carts(itself[string], itself[int], false), func(t *testing.T, h *wordHarness) {
		tag := func(key, n int) (int, string, error) { return key, tagged(n), nil }
		options := func(key func(string) int, list func(int, int) (int, string, error)) []dstream.Option {
			return []dstream.Option{
				dstream.WithMigration("carts", func(word string, n int) (int, int, error) { return key(word), n, nil }),
				dstream.WithMigration("carts/list", list), dstream.WithMigration("carts/index", tag),
			}
		}
		code := carts(initialOf, tagged, false)
		require.ErrorContains(t, h.Deploy(code, options(initialOf, tag)[:2]...), `state "carts/index"`)
		require.ErrorContains(t, h.Deploy(code, options(func(string) int { return 0 }, tag)...), "become 0")
		moves := func(key, n int) (int, string, error) { return key + 1000, tagged(n), nil }
		require.ErrorContains(t, h.Deploy(code, options(initialOf, moves)...), "only with its type")

		require.NoError(t, h.Deploy(code, options(initialOf, tag)...))
		h.Crash(0)
		require.Equal(t, []string{"97 5/5 [#1 #2 #3 #4 #5] map[0:#4 1:#5]"}, h.Step("a"))
		require.ElementsMatch(t, []string{"97 fires", "98 fires"}, h.Step())
	})
}

func TestPartialResultsOfAWindowMigrate(t *testing.T) {
	const length = 3 * time.Second
	counts := func(_ *dstream.Context, in wordsIn) wordsOut {
		ones := dstream.MapToPair(in, func(word string) (string, int) { return word, 1 })
		sums := dstream.ReduceByKeyAndWindow(ones, func(a, b int) int { return a + b }, length, time.Second).Name("recent")
		return dstream.Map(sums, func(p dstream.Pair[string, int]) string { return fmt.Sprint(p) })
	}
	marks := func(_ *dstream.Context, in wordsIn) wordsOut {
		ones := dstream.MapToPair(in, func(word string) (int, string) { return initialOf(word), "n" })
		return withoutKeys(dstream.ReduceByKeyAndWindow(ones, func(a, b string) string { return a + b }, length, time.Second).Name("recent"))
	}
	for batches := 3; batches < 7; batches++ { // each has another division into front and back
		h := dstreamtest.New(t, time.Second, counts)
		for range batches {
			h.Step("a", "a")
		}
		require.ErrorContains(t, h.Deploy(marks), "WithMigration")
		require.NoError(t, h.Deploy(marks, dstream.WithMigration("recent", func(word string, n int) (int, string, error) {
			require.Positive(t, n)
			return initialOf(word), strings.Repeat("o", n), nil
		})))
		require.Equal(t, []string{"oooon", "oonn", "nnn"}, slices.Concat(h.Step("a"), h.Step("a"), h.Step("a")))
	}
}
