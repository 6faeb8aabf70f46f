package conformance

import (
	"encoding/json"
	"slices"

	"github.com/trackstate/trackstate/dstream"
)

type (
	pair       = dstream.Pair[string, int64]
	pairStream = dstream.Stream[pair]
	maybe      = dstream.Optional[int64]
)

func init() {
	for _, op := range []string{
		"updateStateByKey", "reduceByKey", "groupByKey", "countByValue", "count", "reduce",
		"union", "join", "leftOuterJoin", "rightOuterJoin", "fullOuterJoin", "cogroup",
	} {
		families[op] = family{build: perBatch}
	}
	for _, op := range []string{
		"window", "groupByKeyAndWindow", "countByWindow", "countByValueAndWindow", "reduceByWindow", "reduceByKeyAndWindow",
	} {
		families[op] = family{build: windowed, want: trueWindows}
	}
}

func perBatch(s *scenario, in *dstream.DStream[input]) dstream.Stream[output] {
	left, right := pairs(in, false), pairs(in, true)
	switch s.Op {
	case "updateStateByKey":
		return pairRows(updateStateByKey(s.Params, left))
	case "reduceByKey":
		return pairRows(dstream.ReduceByKey(left, reducers[s.Params.Fn]))
	case "groupByKey":
		return groupRows(dstream.GroupByKey(left))
	case "countByValue":
		return pairRows(dstream.CountByValue(keysOf(left)))
	case "count":
		return valueRows(dstream.Count(left))
	case "reduce":
		return valueRows(dstream.Reduce(valuesOf(left), reducers[s.Params.Fn]))
	case "union":
		return pairRows(dstream.Union(left, right))
	case "join":
		return joinRows(dstream.Join(left, right), plainField, plainField)
	case "leftOuterJoin":
		return joinRows(dstream.LeftOuterJoin(left, right), plainField, maybeField)
	case "rightOuterJoin":
		return joinRows(dstream.RightOuterJoin(left, right), maybeField, plainField)
	case "fullOuterJoin":
		return joinRows(dstream.FullOuterJoin(left, right), maybeField, maybeField)
	}
	return joinRows(dstream.Cogroup(left, right), listField, listField)
}

func windowed(s *scenario, in *dstream.DStream[input]) dstream.Stream[output] {
	p, records := s.Params, pairs(in, false)
	length, slide, reduce := ms(p.Window), ms(p.Slide), reducers[p.Fn]
	subtract := func(a, b int64) int64 { return a - b }
	switch {
	case s.Op == "window":
		return pairRows(dstream.Window(records, length, slide))
	case s.Op == "groupByKeyAndWindow":
		return groupRows(dstream.GroupByKeyAndWindow(records, length, slide))
	case s.Op == "countByWindow":
		return valueRows(dstream.CountByWindow(records, length, slide))
	case s.Op == "countByValueAndWindow":
		return pairRows(dstream.CountByValueAndWindow(keysOf(records), length, slide))
	case s.Op == "reduceByWindow" && p.Inverse:
		return valueRows(dstream.ReduceByWindowWithInverse(valuesOf(records), reduce, subtract, length, slide))
	case s.Op == "reduceByWindow":
		return valueRows(dstream.ReduceByWindow(valuesOf(records), reduce, length, slide))
	case !p.Inverse:
		return pairRows(dstream.ReduceByKeyAndWindow(records, reduce, length, slide))
	}
	var keep func(string, int64) bool
	if p.KeepAbove != nil {
		keep = func(_ string, value int64) bool { return value > *p.KeepAbove }
	}
	return pairRows(dstream.ReduceByKeyAndWindowWithInverse(records, reduce, subtract, length, slide, keep))
}

var reducers = map[string]func(a, b int64) int64{
	"sum": func(a, b int64) int64 { return a + b },
	"max": func(a, b int64) int64 { return max(a, b) },
}

func updateStateByKey(p params, records pairStream) pairStream {
	return dstream.UpdateStateByKey(records, func(values []int64, total int64, _ bool) (int64, bool) {
		for _, value := range values {
			total += value
		}
		if p.Fn == "decay" && len(values) == 0 {
			total--
		}
		return total, p.Fn == "sum" || total > 0
	}).InitialStateFrom(func(yield func(pair, error) bool) {
		for _, r := range p.Initial {
			if !yield(pair{Key: r.Key, Value: r.Value}, nil) {
				return
			}
		}
	})
}

// trueWindows works out an incremental window by brute force, for the cases in
// which Spark's is wrong. A key that has been in a window stays, with 0, until
// the filter refuses that.
func trueWindows(s *scenario) []result {
	p, whole := s.Params, s.Op == "countByWindow" || s.Op == "reduceByWindow"
	if s.Op == "countByValueAndWindow" {
		p.KeepAbove = new(int64(0))
	}
	var results []result
	totals := map[string]int64{}
	for end := p.Slide; end <= int64(len(s.Batches))*s.Interval; end += p.Slide {
		for key := range totals {
			totals[key] = 0
		}
		for _, in := range slices.Concat(s.Batches[max(0, end-p.Window)/s.Interval : end/s.Interval]...) {
			if whole {
				in.Key = ""
			}
			if p.Fn == "" {
				in.Value = 1
			}
			totals[in.Key] += in.Value
		}
		r := result{Time: end}
		for key, total := range totals {
			if whole {
				r.Out = append(r.Out, json.RawMessage(row(total).Row))
			} else if p.KeepAbove == nil || total > *p.KeepAbove {
				r.Out = append(r.Out, json.RawMessage(row(key, total).Row))
			}
		}
		results = append(results, r)
	}
	return results
}

func keysOf(in pairStream) dstream.Stream[string] {
	return dstream.Map(in, func(p pair) string { return p.Key })
}

func valuesOf(in pairStream) dstream.Stream[int64] {
	return dstream.Map(in, func(p pair) int64 { return p.Value })
}

func pairRows(in pairStream) dstream.Stream[output] {
	return dstream.Map(in, func(p pair) output { return row(p.Key, p.Value) })
}

func valueRows(in dstream.Stream[int64]) dstream.Stream[output] {
	return dstream.Map(in, func(value int64) output { return row(value) })
}

func groupRows(in dstream.Stream[dstream.Pair[string, []int64]]) dstream.Stream[output] {
	return dstream.Map(in, func(p dstream.Pair[string, []int64]) output { return row(p.Key, listField(p.Value)) })
}

func joinRows[L, R any](in dstream.Stream[dstream.Pair[string, dstream.Joined[L, R]]], left func(L) any, right func(R) any) dstream.Stream[output] {
	return dstream.Map(in, func(p dstream.Pair[string, dstream.Joined[L, R]]) output {
		return row(p.Key, left(p.Value.Left), right(p.Value.Right))
	})
}

func plainField(value int64) any { return value }
func maybeField(m maybe) any     { return optional(m.Value, m.Present) }

func listField(values []int64) any {
	return append([]int64{}, slices.Sorted(slices.Values(values))...)
}
