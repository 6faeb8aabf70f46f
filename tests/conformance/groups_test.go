package conformance

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/statespec"
)

func init() {
	families["flatMapGroupsWithState"] = family{build: flatMapGroups, ordered: true, figures: groupFigures}
}

var groupTimeouts = map[string]statespec.GroupTimeout{
	"none": statespec.NoTimeout, "processing": statespec.ProcessingTimeTimeout, "event": statespec.EventTimeTimeout,
}

func flatMapGroups(s *scenario, in *dstream.DStream[input]) dstream.Stream[output] {
	p := s.Params
	if p.Delay != nil {
		in = dstream.WithWatermark(in, func(r input) time.Time { return time.UnixMilli(r.Time) }, ms(*p.Delay)).DStream
	}
	keyed := dstream.MapToPair(in, func(r input) (string, input) { return r.Key, r })
	switch p.Fn {
	case "session":
		return dstream.FlatMapGroupsWithState(keyed, groupTimeouts[p.TimeoutOn], p.groupSession).Name("groups" + s.suffix)
	case "script":
		return dstream.MapGroupsWithState(keyed, groupTimeouts[p.TimeoutOn], p.groupScript).Name("groups" + s.suffix)
	}
	panic("unknown fn " + p.Fn)
}

func groupFigures(s *scenario, info dstream.BatchInfo, r *result) {
	for _, op := range info.Operators {
		if op.Name == "groups"+s.suffix && s.Params.Delay != nil {
			r.Watermark, r.Dropped = new(op.Watermark.UnixMilli()), new(op.Late)
		}
	}
}

type openSession struct{ Sum, First, Last int64 }

func (p params) groupSession(key string, rows []input, state *statespec.GroupState[openSession]) (out []output) {
	s, open := state.Get()
	emit := func(kind int) []output { return append(out, row(key, kind, s.Sum, s.First, s.Last)) }
	if state.HasTimedOut() {
		state.Remove()
		return emit(1)
	}
	slices.SortStableFunc(rows, func(a, b input) int { return cmp.Compare(a.Time, b.Time) })
	for _, r := range rows {
		if open && r.Time <= s.Last+p.Gap {
			s = openSession{s.Sum + r.Value, min(s.First, r.Time), max(s.Last, r.Time)}
			continue
		}
		if open {
			out = emit(2)
		}
		s, open = openSession{r.Value, r.Time, r.Time}, true
	}
	state.Update(s)
	switch p.TimeoutOn {
	case "event":
		state.SetTimeoutTimestamp(time.UnixMilli(max(s.Last+p.Gap, state.Watermark().UnixMilli())))
	case "processing":
		state.SetTimeoutDuration(ms(p.Gap))
	}
	return emit(0)
}

func (p params) groupScript(key string, rows []input, state *statespec.GroupState[int64]) output {
	script, base := p.OnTimeout, int64(0)
	if !state.HasTimedOut() {
		script, base = rows[0].Value, rows[0].Time
	} else if p.TimeoutOn == "event" {
		base = state.Watermark().UnixMilli()
	}
	for _, r := range rows {
		script, base = max(script, r.Value), max(base, r.Time)
	}
	results := runScript(script, func(digit rune) *int64 { return p.groupCall(digit, base, state) })
	return row(append([]any{key, len(rows)}, results...)...)
}

const unsupportedOperation = -3

func (p params) groupCall(digit rune, base int64, s *statespec.GroupState[int64]) (result *int64) {
	defer func() {
		thrown := recover()
		switch err, _ := thrown.(error); {
		case errors.Is(err, statespec.ErrDeadline):
			result = new(int64(illegalArgument))
		case errors.Is(err, statespec.ErrNoClock):
			result = new(int64(unsupportedOperation))
		case thrown != nil:
			panic(thrown)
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
		return number(s.HasTimedOut())
	case '6':
		return optional(s.Get())
	case '7':
		s.SetTimeoutTimestamp(time.UnixMilli(base + p.Gap))
	case '8':
		s.SetTimeoutDuration(ms(p.Gap))
	case '9':
		return new(s.Watermark().UnixMilli())
	case '0':
		return new(s.BatchTime().UnixMilli())
	}
	return new(int64(0))
}
