package dstream_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/dstreamtest"
	"github.com/trackstate/trackstate/statespec"
)

// The functions of the model test are not commutative, and spoil the argument
// that they do not return.
func spoilingConcat(a, b []int) []int {
	joined := slices.Concat(a, b)
	clear(a)
	return append(b[:0], joined...)
}

func spoilingDropPrefix(total, oldest []int) []int {
	if !slices.Equal(total[:len(oldest)], oldest) {
		panic(fmt.Sprint(oldest, " is not the start of ", total))
	}
	clear(oldest)
	return append(total[:0], total[len(oldest):]...)
}

type listPair = dstream.Pair[string, []int]

func labelledRows[T any](label string, in dstream.Stream[T]) dstream.Stream[string] {
	return dstream.Map(in, func(record T) string { return fmt.Sprint(label, " ", record) })
}

func everyWindowOperator(length, slide time.Duration) dstreamtest.Pipeline[listPair, string] {
	return func(_ *dstream.Context, in *dstream.DStream[listPair]) dstream.Stream[string] {
		keys := dstream.Map(in, func(p listPair) string { return p.Key })
		values := dstream.Map(in, func(p listPair) []int { return p.Value })
		odd := func(_ string, values []int) bool { return len(values)%2 == 1 }
		calls := statespec.Function(func(key string, value []int, n *statespec.State[int]) (string, bool) {
			n.Update(n.GetOrElse(0) + 1)
			return fmt.Sprint(key, n.GetOrElse(0), value), true
		})
		window := dstream.Window(in, length, slide)
		return dstream.Union(
			labelledRows("window", dstream.Transform(window, func(rdd dstream.RDD[listPair], _ time.Time) (dstream.RDD[[]listPair], error) {
				return dstream.NewRDD(slices.Collect(slices.Chunk(rdd.Collect(), 1000))), nil
			})),
			labelledRows("call", dstream.MapWithState(window, calls)),
			labelledRows("group", dstream.GroupByKeyAndWindow(in, length, slide)),
			labelledRows("count", dstream.CountByWindow(in, length, slide)),
			labelledRows("countByValue", dstream.CountByValueAndWindow(keys, length, slide)),
			labelledRows("reduce", dstream.ReduceByWindow(values, spoilingConcat, length, slide)),
			labelledRows("inverse", dstream.ReduceByWindowWithInverse(values, spoilingConcat, spoilingDropPrefix, length, slide)),
			labelledRows("reduceByKey", dstream.ReduceByKeyAndWindow(in, spoilingConcat, length, slide)),
			labelledRows("inverseByKey", dstream.ReduceByKeyAndWindowWithInverse(in, spoilingConcat, spoilingDropPrefix, length, slide, nil)),
			labelledRows("filtered", dstream.ReduceByKeyAndWindowWithInverse(in, spoilingConcat, spoilingDropPrefix, length, slide, odd)),
		)
	}
}

// windowModel works out the rows of everyWindowOperator from whole windows. It
// remembers how often each key has been in one.
type windowModel map[string]int

func (m windowModel) rows(window []listPair) (rows []string) {
	add := func(label string, record any) { rows = append(rows, fmt.Sprint(label, " ", record)) }
	groups, all := map[string][][]int{}, []int{}
	for _, p := range window {
		groups[p.Key], all = append(groups[p.Key], p.Value), append(all, p.Value...)
		m[p.Key]++
		add("call", fmt.Sprint(p.Key, m[p.Key], p.Value))
	}
	if len(window) > 0 {
		add("window", window)
		add("reduce", all)
	}
	if len(m) > 0 {
		add("count", len(window))
		add("inverse", all)
	}
	for key := range m {
		group := groups[key]
		reduced := listPair{Key: key, Value: slices.Concat(group...)}
		add("inverseByKey", reduced)
		if len(group) > 0 {
			add("reduceByKey", reduced)
			add("group", dstream.Pair[string, [][]int]{Key: key, Value: group})
			add("countByValue", dstream.Pair[string, int]{Key: key, Value: len(group)})
		}
		if len(group)%2 == 1 {
			add("filtered", reduced)
		}
	}
	return rows
}

func TestWindowsMatchABruteForceModel(t *testing.T) {
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			length, slide := 1+rng.Int64N(9), 1+rng.Int64N(4)
			pipeline := everyWindowOperator(time.Duration(length)*time.Second, time.Duration(slide)*time.Second)
			inputs, emitted, now := driveAtRandom(t, rng, pipeline)

			model := windowModel{}
			for end := slide; end <= now; end += slide {
				var window []listPair
				for at := end - length + 1; at <= end; at++ {
					window = append(window, inputs[at]...)
				}
				got, ran := emitted[end]
				if want := model.rows(window); ran || len(window) > 0 {
					require.ElementsMatch(t, want, got, "window of %ds sliding by %ds, at %ds", length, slide, end)
				}
				delete(emitted, end)
			}
			require.Empty(t, emitted, "batches at which no window ends")
		})
	}
}

// driveAtRandom runs a job through stalls, restarts, crashes and changes of the
// partition count. It returns input and output by batch time, in seconds.
func driveAtRandom(t *testing.T, rng *rand.Rand, pipeline dstreamtest.Pipeline[listPair, string]) (inputs map[int64][]listPair, emitted map[int64][]string, now int64) {
	h := dstreamtest.New(t, time.Second, pipeline, dstream.WithPartitions(1+rng.IntN(4)))
	keys, serial := []string{"", "a", "b", strings.Repeat("long", 5)}, 0
	inputs, emitted = map[int64][]listPair{}, map[int64][]string{}
	for range 40 {
		gap := time.Duration(rng.IntN(12)) * time.Second
		switch rng.IntN(30) {
		case 0:
			h.Restart(gap)
		case 1:
			h.Crash(gap)
		case 2:
			require.NoError(t, h.Deploy(pipeline, dstream.WithPartitions(1+rng.IntN(4))))
		}
		var batch []listPair
		for range rng.IntN(4) {
			serial++
			batch = append(batch, listPair{Key: keys[rng.IntN(len(keys))], Value: []int{serial}})
		}
		if rng.IntN(6) > 0 {
			gap = 0
		}
		h.Push(batch...)
		h.Skip(time.Second + gap)
		inputs[h.Now().Unix()] = batch
	}
	for _, batch := range h.Batches() {
		require.NotContains(t, emitted, batch.Time.Unix())
		emitted[batch.Time.Unix()] = batch.Records
	}
	return inputs, emitted, h.Now().Unix()
}
