package tests

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/dstreamtest"
)

// stamped is a record of the event-time tests. At is in Unix milliseconds.
type stamped struct {
	Key    string
	ID, At int64
}

type stampedPairs = dstream.Stream[dstream.Pair[string, stamped]]

const allowedDisorder = 20

func byStamp(in *dstream.DStream[stamped]) stampedPairs {
	timed := dstream.WithWatermark(in, func(r stamped) time.Time { return time.UnixMilli(r.At) }, allowedDisorder*time.Millisecond)
	return dstream.MapToPair(timed, func(r stamped) (string, stamped) { return r.Key, r })
}

// disordered returns batches in which no record is more than behind ms earlier
// than any before it, and many are exactly that. Times start before 1970.
func disordered(random *rand.Rand, behind int64) (batches [][]stamped) {
	now, id := int64(-60), int64(0)
	for range 30 {
		var batch []stamped
		for range random.IntN(8) {
			now, id = now+random.Int64N(5)*random.Int64N(3), id+1
			lag := []int64{0, behind, random.Int64N(behind + 1)}[random.IntN(3)]
			batch = append(batch, stamped{string(rune('a' + random.IntN(3))), id, now - lag})
		}
		batches = append(batches, batch)
	}
	return batches
}

// onTime is the brute-force late rule. It also returns each batch's watermark.
func onTime(batches [][]stamped) (kept, late []stamped, watermarks []int64) {
	const never = -1 << 62
	var greatest, previous int64 = never, never
	for _, batch := range batches {
		watermarks = append(watermarks, greatest-allowedDisorder)
		for _, r := range batch {
			if greatest = max(greatest, r.At); r.At < previous {
				late = append(late, r)
			} else {
				kept = append(kept, r)
			}
		}
		previous = watermarks[len(watermarks)-1]
	}
	return kept, late, watermarks
}

// shake restarts or crashes a job now and then.
func shake[I, O any](random *rand.Rand, h *dstreamtest.Harness[I, O]) {
	switch random.IntN(12) {
	case 0:
		h.Restart(0)
	case 1:
		h.Crash(0)
	}
}

// closedWindow is a window as text, with the last time that could belong to it.
type closedWindow struct {
	text     string
	deadline int64
}

func windowText(key string, start, end int64, ids []int64) string {
	return fmt.Sprint(key, " ", start, " ", end, slices.Sorted(slices.Values(ids)))
}

func slidingModel(size, slide int64) func([]stamped) []closedWindow {
	return func(records []stamped) (windows []closedWindow) {
		for start := -200 * slide; start < 1000; start += slide {
			ids := map[string][]int64{}
			for _, r := range records {
				if start <= r.At && r.At < start+size {
					ids[r.Key] = append(ids[r.Key], r.ID)
				}
			}
			for key := range ids {
				windows = append(windows, closedWindow{windowText(key, start, start+size, ids[key]), start + size - 1})
			}
		}
		return windows
	}
}

func sessionModel(gap int64) func([]stamped) []closedWindow {
	return func(records []stamped) (windows []closedWindow) {
		slices.SortFunc(records, func(a, b stamped) int { return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.At, b.At)) })
		var ids []int64
		for i, r := range records {
			ids = append(ids, r.ID)
			if i+1 == len(records) || records[i+1].Key != r.Key || records[i+1].At-r.At > gap {
				windows, ids = append(windows, closedWindow{windowText(r.Key, records[i+1-len(ids)].At, r.At, ids), r.At + gap}), nil
			}
		}
		return windows
	}
}

func TestWindowsMatchABruteForceModel(t *testing.T) {
	type windows = *dstream.EventWindowDStream[string, stamped, []int64]
	const ms = time.Millisecond
	add := func(ids []int64, r stamped) []int64 { return append(ids, r.ID) }
	merge := func(a, b []int64) []int64 { return append(a, b...) }
	for name, c := range map[string]struct {
		build func(stampedPairs) windows
		model func([]stamped) []closedWindow
	}{
		"tumbling": {func(in stampedPairs) windows { return dstream.TumblingWindows(in, 7*ms, add) }, slidingModel(7, 7)},
		"sliding":  {func(in stampedPairs) windows { return dstream.SlidingWindows(in, 10*ms, 4*ms, add) }, slidingModel(10, 4)},
		"sessions": {func(in stampedPairs) windows { return dstream.SessionWindows(in, 6*ms, add, merge) }, sessionModel(6)},
		"no gap":   {func(in stampedPairs) windows { return dstream.SessionWindows(in, 0, add, merge) }, sessionModel(0)},
	} {
		for seed := range uint64(12) {
			t.Run(fmt.Sprint(name, seed), func(t *testing.T) {
				random, within := rand.New(rand.NewPCG(seed, 1)), seed%3 != 0
				batches := disordered(random, map[bool]int64{true: allowedDisorder, false: 3 * allowedDisorder}[within])
				kept, late, watermarks := onTime(batches)
				require.Equal(t, within, len(late) == 0)
				var op windows
				h := dstreamtest.New(t, time.Second, func(_ *dstream.Context, in *dstream.DStream[stamped]) dstream.Stream[string] {
					op = c.build(byStamp(in))
					return dstream.Union(
						dstream.Map(op.Late(), func(p dstream.Pair[string, stamped]) string { return fmt.Sprint(p.Value) }),
						dstream.Map(op, func(p dstream.Pair[string, dstream.EventWindow[[]int64]]) string {
							return windowText(p.Key, p.Value.Start.UnixMilli(), p.Value.End.UnixMilli(), p.Value.Value)
						}))
				}, dstream.WithDrain(), dstream.WithPartitions(1+int(seed%4)))

				want := make([][]string, len(batches)+1)
				for _, w := range c.model(kept) {
					i, _ := slices.BinarySearch(watermarks, w.deadline+1)
					want[i] = append(want[i], w.text)
				}
				for i, batch := range batches {
					dropped := slices.DeleteFunc(slices.Clone(batch), func(r stamped) bool { return !slices.Contains(late, r) })
					for _, r := range dropped {
						want[i] = append(want[i], fmt.Sprint(r))
					}
					require.ElementsMatch(t, want[i], h.Step(batch...), "batch %d", i+1)
					require.Len(t, dropped, int(h.Info().Operators[1].Late))
					shake(random, h)
				}
				require.ElementsMatch(t, want[len(batches)], h.Finish())
				require.Empty(t, dstreamtest.States(t, op.State()))
				require.Zero(t, h.Info().Operators[1].Keys)
			})
		}
	}
}

func TestOrderedAndDeduplicatedRecordsMatchASort(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 2))
		batches := disordered(random, allowedDisorder)
		h := dstreamtest.New(t, time.Second, func(_ *dstream.Context, in *dstream.DStream[stamped]) dstream.Stream[stamped] {
			twice := dstream.FlatMap(withoutKeys(byStamp(in)), func(r stamped) []stamped { return []stamped{r, r} })
			unique := dstream.DropDuplicates(dstream.MapToPair(twice, func(r stamped) (int64, stamped) { return r.ID, r }))
			keyed := dstream.MapToPair(withoutKeys(unique), func(r stamped) (string, stamped) { return r.Key, r })
			return withoutKeys(dstream.InEventTimeOrder(keyed))
		}, dstream.WithDrain(), dstream.WithPartitions(1))
		var got []stamped
		for _, batch := range batches {
			got = append(got, h.Step(batch...)...)
			shake(random, h)
		}
		require.NotEmpty(t, got)
		want := slices.Concat(batches...)
		slices.SortStableFunc(want, func(a, b stamped) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Key, b.Key)) })
		require.Equal(t, want, append(got, h.Finish()...))
		for _, op := range h.Info().Operators {
			require.Zero(t, op.Keys, op.Name)
		}
	}
}

// keyModel is all that a key has in TransformWithState, done the plain way.
// Elements are stamped with the batch time at which they were written.
type keyModel struct {
	count   int
	list    [][2]int64
	entries map[int64][2]int64
	timers  map[string]dstream.Timer
}

func (m keyModel) clone() keyModel {
	c := keyModel{m.count, slices.Clone(m.list), map[int64][2]int64{}, map[string]dstream.Timer{}}
	maps.Copy(c.entries, m.entries)
	maps.Copy(c.timers, m.timers)
	return c
}

const (
	elementTTL = 6000
	actions    = 16
)

var (
	scriptList = dstream.NewListState[string, int64]("list").TTL(elementTTL * time.Millisecond)
	scriptMap  = dstream.NewMapState[string, int64, int64]("map").TTL(elementTTL * time.Millisecond)
)

// action picks what a record does, and a small argument.
func (r stamped) action() (kind, n int64) {
	random := rand.New(rand.NewPCG(uint64(r.ID), uint64(r.At)))
	return random.Int64N(actions), random.Int64N(8)
}

func timerName(n int64) string { return fmt.Sprint("timer ", n%4) }

// scriptedProcessor acts on each record, and reports all that it then has.
// Timer 0 goes on every 5 ms up to each multiple of 100.
func scriptedProcessor() dstream.Processor[string, stamped, int, string] {
	type handle = *dstream.Handle[string, int]
	report := func(key string, h handle) string {
		list, entries := scriptList.Of(h), scriptMap.Of(h)
		return fmt.Sprint(key, h.GetOrElse(0), list.Len(), slices.Collect(list.All()), entries.Len(), maps.Collect(entries.All()))
	}
	return dstream.NewProcessor(func(key string, records []stamped, h handle, emit func(string)) {
		for _, r := range records {
			h.Update(h.GetOrElse(0) + 1)
			switch kind, n := r.action(); kind {
			case 0, 1, 2:
				scriptList.Of(h).Append(r.ID)
			case 3:
				scriptList.Of(h).DropFirst(int(n % 3))
			case 4, 5, 6, 7:
				scriptMap.Of(h).Put(n, r.ID)
			case 8:
				scriptMap.Of(h).Delete(n)
			case 9, 10, 11:
				h.SetEventTimer(timerName(n), time.UnixMilli(r.At+n))
			case 12:
				h.SetProcessingTimer(timerName(n), h.BatchTime().Add(time.Duration(n)*time.Second/2))
			case 13:
				h.DeleteTimer(timerName(n))
			case 14:
				h.Fail(fmt.Errorf("record %d is refused", r.ID))
			case 15:
				scriptMap.Of(h).Clear()
			}
		}
		emit(report(key, h))
	}).OnTimer(func(key string, timer dstream.Timer, h handle, emit func(string)) {
		emit(fmt.Sprint(report(key, h), timer))
		h.Remove()
		if at := timer.Time.UnixMilli(); timer.EventTime && timer.Name == timerName(0) && at%100 < 95 && !h.IsDraining() {
			h.SetEventTimer(timer.Name, time.UnixMilli(at+5))
		}
	}).With(scriptList, scriptMap)
}

func (m *keyModel) report(key string) string {
	var list []int64
	for _, e := range m.list {
		list = append(list, e[0])
	}
	entries := map[int64]int64{}
	for k, e := range m.entries {
		entries[k] = e[0]
	}
	return fmt.Sprint(key, m.count, len(list), list, len(entries), entries)
}

func (m *keyModel) act(r stamped, now int64) (failed bool) {
	m.count++
	switch kind, n := r.action(); kind {
	case 0, 1, 2:
		m.list = append(m.list, [2]int64{r.ID, now})
	case 3:
		m.list = m.list[min(int(n%3), len(m.list)):]
	case 4, 5, 6, 7:
		m.entries[n] = [2]int64{r.ID, now}
	case 8:
		delete(m.entries, n)
	case 9, 10, 11:
		m.timers[timerName(n)] = dstream.Timer{Name: timerName(n), Time: time.UnixMilli(r.At + n).UTC(), EventTime: true}
	case 12:
		m.timers[timerName(n)] = dstream.Timer{Name: timerName(n), Time: time.UnixMilli(now + n*500).UTC()}
	case 13:
		delete(m.timers, timerName(n))
	case 14:
		return true
	case 15:
		clear(m.entries)
	}
	return false
}

func (m *keyModel) fire(key string, eventTime bool, before int64, draining bool) (out []string) {
	for {
		due := slices.DeleteFunc(slices.Collect(maps.Values(m.timers)), func(t dstream.Timer) bool {
			return t.EventTime != eventTime || t.Time.UnixMilli() >= before && !draining
		})
		if len(due) == 0 {
			return out
		}
		next := slices.MinFunc(due, func(a, b dstream.Timer) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Name, b.Name)) })
		out, m.count = append(out, fmt.Sprint(m.report(key), next)), 0
		delete(m.timers, next.Name)
		if at := next.Time.UnixMilli(); eventTime && next.Name == timerName(0) && at%100 < 95 && !draining {
			next.Time = next.Time.Add(5 * time.Millisecond)
			m.timers[next.Name] = next
		}
	}
}

// batch returns a key's output, and how many of its records were bad.
func (m *keyModel) batch(key string, records []stamped, now, watermark int64, draining bool) (out []string, bad int) {
	m.list = slices.DeleteFunc(m.list, func(e [2]int64) bool { return now-e[1] > elementTTL })
	maps.DeleteFunc(m.entries, func(_ int64, e [2]int64) bool { return now-e[1] > elementTTL })
	records = slices.DeleteFunc(slices.Clone(records), func(r stamped) bool { return r.Key != key })
	if next := m.clone(); slices.ContainsFunc(records, func(r stamped) bool { return next.act(r, now) }) {
		bad = len(records)
	} else if *m = next; len(records) > 0 {
		out = append(out, m.report(key))
	}
	return slices.Concat(out, m.fire(key, true, watermark, draining), m.fire(key, false, now, draining)), bad
}

func TestTimersListsAndMapsMatchABruteForceModel(t *testing.T) {
	for seed := range uint64(25) {
		random := rand.New(rand.NewPCG(seed, 3))
		batches := disordered(random, allowedDisorder)
		_, _, watermarks := onTime(append(batches, nil))
		var op *dstream.GroupDStream[string, stamped, int, string]
		h := dstreamtest.New(t, time.Second, func(_ *dstream.Context, in *dstream.DStream[stamped]) dstream.Stream[string] {
			op = dstream.TransformWithState(byStamp(in), scriptedProcessor())
			return op
		}, append(spillingIf(t, seed%5 == 0), dstream.WithDrain(), dstream.WithSkipBadRecords(), dstream.WithPartitions(1+int(seed%4)))...)
		models := []keyModel{{}, {}, {}}
		for i, batch := range append(batches, nil) {
			var got, want []string
			bad, draining := 0, i == len(batches)
			if draining {
				got = h.Finish()
			} else {
				got = h.Step(batch...)
			}
			for k := range models {
				out, n := models[k].batch(string(rune('a'+k)), batch, h.Info().Time.UnixMilli(), watermarks[i], draining)
				want, bad = append(want, out...), bad+n
			}
			slices.SortStableFunc(got, func(a, b string) int { return cmp.Compare(a[0], b[0]) })
			require.Equal(t, want, got, "seed %d, batch %d", seed, i+1)
			require.EqualValues(t, bad, h.Info().BadRecords)
			if !draining {
				shake(random, h)
			}
		}
		require.Len(t, dstreamtest.States(t, op.State()), h.Info().Operators[1].Keys, "no timer or element is left")
	}
}

func withoutKeys[K comparable, V any](pairs dstream.Stream[dstream.Pair[K, V]]) *dstream.DStream[V] {
	return dstream.Map(pairs, func(p dstream.Pair[K, V]) V { return p.Value })
}

func TestTimersListsMapsAndSessionsSurviveEveryCrash(t *testing.T) {
	type handle = *dstream.Handle[string, int]
	list := dstream.NewListState[string, int64]("list").TTL(time.Second)
	seen := dstream.NewMapState[string, int64, int64]("seen")
	report := func(key string, h handle) string {
		return fmt.Sprint(key, slices.Collect(list.Of(h).All()), maps.Collect(seen.Of(h).All()))
	}
	processor := dstream.NewProcessor(func(key string, records []stamped, h handle, emit func(string)) {
		for _, r := range records {
			list.Of(h).Append(r.ID)
			seen.Of(h).Put(r.ID, r.At)
			h.SetEventTimer(fmt.Sprint(r.ID), time.UnixMilli(r.At))
			h.SetProcessingTimer("idle", h.BatchTime().Add(time.Second))
		}
		emit(report(key, h))
	}).OnTimer(func(key string, timer dstream.Timer, h handle, emit func(string)) {
		if id, err := strconv.ParseInt(timer.Name, 10, 64); err == nil {
			seen.Of(h).Delete(id)
		}
		emit(timer.Name + ":" + report(key, h))
	}).With(list, seen)
	s := dstreamtest.Scenario[stamped, string]{
		Input: [][]stamped{{{"a", 1, 10}, {"b", 2, 50}}, {{"a", 3, 60}}, {{"a", 4, 5}, {"a", 5, 55}}},
		Pipeline: func(_ *dstream.Context, in *dstream.DStream[stamped]) dstream.Stream[string] {
			pairs := byStamp(in)
			sessions := dstream.SessionWindows(pairs, 6*time.Millisecond,
				func(ids []int64, r stamped) []int64 { return append(ids, r.ID) }, func(a, b []int64) []int64 { return append(a, b...) })
			return dstream.Union(dstream.TransformWithState(pairs, processor),
				dstream.Map(sessions, func(p dstream.Pair[string, dstream.EventWindow[[]int64]]) string { return fmt.Sprint(p.Value.Value) }))
		},
		Options: []dstream.Option{dstream.WithCheckpointMultiplier(2), dstream.WithPartitions(1), dstream.WithDrain()},
	}
	h := dstreamtest.New(t, time.Second, s.Pipeline, s.Options...)
	require.Equal(t, []string{"a[1] map[1:10]", "b[2] map[2:50]"}, h.Step(s.Input[0]...))
	require.Equal(t, []string{"a[1 3] map[1:10 3:60]", "1:a[1 3] map[3:60]", "[1]"}, h.Step(s.Input[1]...))
	require.Equal(t, []string{"a[3 5] map[3:60 5:55]", "idle:b[] map[2:50]"}, h.Step(s.Input[2]...))

	s.Input = s.Input[:2] // the drain fires the timers that are left
	check := sized(t, dstreamtest.CheckFaults[stamped, string], dstreamtest.CheckCrashes[stamped, string])
	require.NoError(t, check(s))
}
