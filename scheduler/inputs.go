package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Buffered is an [Input] that takes records in between batches, from a place
// that will not give them again. A clean stop seals it, and then runs batches
// until a range has no splits.
type Buffered interface {
	// Seal stops the intake. Plan no longer waits after it.
	Seal()
}

// Acknowledging is an [Input] that wants to know how far the job has come, so
// as to let go of records or to tell a broker.
type Acknowledging interface {
	// Committed says that all input before position is journaled, and that every
	// sink has its output. It is called after recovery and after each batch, and
	// must not block. A crash may still have those ranges read again.
	Committed(position []byte)
}

// input is a source as the batch loop follows it.
type input struct {
	*Source
	last    Range // without its splits
	planned bool
	piledUp int64 // the Total of the run's first range
}

// isCatchingUp reports whether input that was there at the start is unread.
func (in *input) isCatchingUp() bool {
	return in.last.Backlog && (in.piledUp == 0 || in.last.Done < in.piledUp)
}

// openInputs opens each source where the last journaled batch left it.
func (j *Job) openInputs(last *Plan) error {
	for _, s := range j.graph.Sources {
		info := SourceInfo{
			JobID: j.id, Name: s.Name, Position: j.progress.Sources[s.Name].Position,
			Durable: j.store != nil, Interval: j.cfg.Interval,
			Clock: j.cfg.Clock, Logger: j.cfg.Logger.With("source", s.Name),
		}
		if j.store != nil {
			info.Inbox = j.store.Inbox(s.Name)
		}
		if last != nil {
			if share, ok := last.Inputs[s.Name]; ok {
				info.Position = share.Position
			}
		}
		if err := s.Input.Open(j.stopping, info); err != nil {
			return fmt.Errorf("source %q: %w", s.Name, err)
		}
		j.closers = append(j.closers, s.Input.Close)
		j.inputs = append(j.inputs, &input{Source: s})
	}
	return nil
}

func (j *Job) acknowledgeInputs() {
	for _, in := range j.inputs {
		a, ok := in.Input.(Acknowledging)
		if position := j.progress.Sources[in.Name].Position; ok && position != nil {
			a.Committed(position)
		}
	}
}

// isLive reports whether batches have to keep to the clock.
func (j *Job) isLive() bool {
	return slices.ContainsFunc(j.inputs, func(in *input) bool { return !in.last.End && !in.Input.Bounded() })
}

// planInputs claims the next range of each input that has not ended.
func (j *Job) planInputs(ctx context.Context, inputs []*input) (map[string]Range, error) {
	ranges, live := make(map[string]Range, len(inputs)), j.isLive()
	for _, in := range inputs {
		if in.last.End {
			continue
		}
		j.doing(PhaseSource, in.Name, nil)
		r, err := in.Input.Plan(ctx, j.rate.limit(live))
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("source %q: %w", in.Name, err)
		}
		ranges[in.Name] = r
		if !in.planned {
			in.planned, in.piledUp = true, r.Total
		}
		in.last, in.last.Splits = r, nil
	}
	return ranges, nil
}

func isEmpty(ranges map[string]Range) bool {
	for _, r := range ranges {
		if len(r.Splits) > 0 {
			return false
		}
	}
	return true
}
