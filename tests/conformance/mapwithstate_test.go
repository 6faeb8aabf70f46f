package conformance

import (
	"errors"
	"strconv"

	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/statespec"
)

func init() { families["mapWithState"] = family{build: mapWithState, ordered: true} }

type state = statespec.State[int64]

func mapWithState(s *scenario, in *dstream.DStream[input]) dstream.Stream[output] {
	p := s.Params
	spec := statespec.Function(mappingFunction(p))
	if p.Timeout != nil {
		spec = spec.Timeout(ms(*p.Timeout))
	}
	if p.Initial != nil {
		spec = spec.InitialStateFrom(func(yield func(statespec.Initial[string, int64], error) bool) {
			for _, r := range p.Initial {
				if !yield(statespec.Initial[string, int64]{Key: r.Key, State: r.Value}, nil) {
					return
				}
			}
		})
	}
	records := pairs(in, false)
	if p.Window != 0 {
		records = dstream.Window(records, ms(p.Window), ms(p.Slide)).DStream
	}
	mapped := dstream.MapWithState(records, spec)
	if p.Checkpoint != 0 {
		mapped.Checkpoint(ms(p.Checkpoint))
	}
	snapshots := dstream.Map(mapped.StateSnapshots(), func(kv dstream.Pair[string, int64]) output {
		return output{Row: row(kv.Key, kv.Value).Row, IsState: true}
	})
	return dstream.Union(mapped, snapshots)
}

func mappingFunction(p params) func(string, int64, *state) (output, bool) {
	return func(key string, value int64, s *state) (output, bool) {
		data := !s.IsTimingOut()
		v, before := optional(value, data), optional(s.Get())
		switch p.Fn {
		case "sum", "silent":
			if data {
				s.Update(s.GetOrElse(0) + value)
			}
		case "peek":
		case "first":
			if data && s.Exists() {
				return output{}, false
			} else if data {
				s.Update(value)
			}
		case "sum_remove":
			if value > 0 {
				s.Update(s.GetOrElse(0) + value)
			} else if value < 0 {
				s.Remove()
			}
		case "clock":
			if data {
				s.Update(s.BatchTime().UnixMilli())
			}
			return row(key, v, before, s.BatchTime().UnixMilli()), true
		case "script":
			if !data {
				value = p.OnTimeout
			}
			return row(append([]any{key, v}, runScript(value, func(digit rune) *int64 { return call(digit, s) })...)...), true
		default:
			panic("unknown fn " + p.Fn)
		}
		return row(key, v, optional(s.Get())), p.Fn != "silent"
	}
}

// The results that stand for Spark's exceptions.
const (
	noSuchElement   = -1
	illegalArgument = -2
)

func runScript(script int64, call func(digit rune) *int64) []any {
	var results []any
	for _, digit := range strconv.FormatInt(script, 10) {
		results = append(results, call(digit))
	}
	return results
}

func number(b bool) *int64 {
	if b {
		return new(int64(1))
	}
	return new(int64(0))
}

func call(digit rune, s *state) (result *int64) {
	defer func() {
		if thrown := recover(); thrown != nil {
			err, _ := thrown.(error)
			if !errors.Is(err, statespec.ErrRemoved) && !errors.Is(err, statespec.ErrTimingOut) {
				panic(thrown)
			}
			result = new(int64(illegalArgument))
		}
	}()
	switch digit {
	case '1':
		return number(s.Exists())
	case '2':
		return new(s.GetOrElse(noSuchElement))
	case '3':
		s.Update(s.GetOrElse(0) + 1)
	case '4':
		s.Remove()
	case '5':
		return number(s.IsTimingOut())
	case '6':
		return optional(s.Get())
	default:
		panic("unknown call " + string(digit))
	}
	return new(int64(0))
}
