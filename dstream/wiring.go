package dstream

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trackstate/trackstate/internal/cluster"
	"github.com/trackstate/trackstate/scheduler"
)

func init() {
	cluster.Option = func(open func() cluster.Transport) any {
		return Option(func(c *config) { c.Executor = cluster.NewExecutor(open()) })
	}
}

// cluster returns the job's executor if that runs tasks in other processes.
func (ssc *Context) cluster() (*cluster.Executor, bool) {
	executor, ok := ssc.cfg.Executor.(*cluster.Executor)
	return executor, ok
}

func (ssc *Context) isOnCluster() bool {
	_, ok := ssc.cluster()
	return ok
}

// wiring works out, from the way that the primitives were put together, how
// records go from stage to stage:
//
//   - An exchange with one cell to a row is read in place, by the task that
//     follows the one that filled the row, unless collect made it.
//   - One that collect made is for the vertex's sink, on the driver.
//   - Any other is for the next stage of its vertex that reads no stream, whose
//     task i takes cell i.
//   - The first stage of an operator that reads no stream holds its tables.
//   - A stream that is not fused or a source comes from its vertex's last stage
//     or, lacking one, from the stage that holds its parent's tables.
type wiring struct {
	cluster.Pipeline
	stages   []*stage
	mistakes []error
}

// wire gives a compiled pipeline to its cluster, if it has one.
func (ssc *Context) wire(live []*vertex) error {
	executor, ok := ssc.cluster()
	if !ok {
		return nil
	}
	w := &wiring{Pipeline: cluster.Pipeline{Graph: &ssc.graph, Config: ssc.cfg.Config}}
	if ssc.cfg.Store == nil {
		w.mistakes = append(w.mistakes, errors.New("a job on a cluster keeps its state in a store that all hosts share; name one with WithCheckpointDir or WithCheckpointStore"))
	}
	if ssc.cfg.memoryLimit != 0 {
		w.mistakes = append(w.mistakes, errors.New("WithMemoryLimit does not work on a cluster, where each executor keeps its partitions in memory; leave it out, and add executors instead"))
	}
	for _, v := range live {
		w.stages = append(w.stages, v.stages...)
	}
	for _, v := range live {
		w.addVertex(v)
	}
	if len(w.mistakes) > 0 {
		return fmt.Errorf("%w: %w", ErrInvalid, errors.Join(w.mistakes...))
	}
	executor.Bind(&w.Pipeline)
	return nil
}

func (w *wiring) addVertex(v *vertex) {
	if v.checkWorker != nil {
		w.Checks = append(w.Checks, v.checkWorker)
	}
	var shuffled []int
	for _, s := range v.stages {
		own := cluster.Wiring{Follows: func(plan *scheduler.Plan, p int) cluster.Place {
			if s == v.sharing {
				return w.computes(v, plan, p)
			}
			return w.reads(s.reads, plan, p)
		}}
		if len(s.reads) == 0 {
			own.Reads, shuffled = shuffled, nil
		}
		if s == v.holder() {
			own.Changes = v.operator
		}
		for _, out := range s.outputs {
			link, index := cluster.Link{Route: out.route()}, len(w.Links)
			var err error
			if link.Exchange, err = out.grid.wired(); link.Route != cluster.InPlace {
				if shuffled = append(shuffled, index); err != nil {
					w.mistakes = append(w.mistakes, fmt.Errorf("%s: on a cluster its records go to another process, which needs a type that a state could have: %w", v.label(), err))
				}
			}
			w.Links, own.Writes = append(w.Links, link), append(own.Writes, index)
		}
		w.Stages = append(w.Stages, own)
	}
}

func (out outlet) route() cluster.Route {
	switch {
	case out.cells != nil:
		return cluster.ByCell
	case out.grid.collected:
		return cluster.ToDriver
	}
	return cluster.InPlace
}

// reads returns what a task needs in order to read partition p of some streams,
// laid end to end.
func (w *wiring) reads(streams []*vertex, plan *scheduler.Plan, p int) cluster.Place {
	for _, v := range streams {
		switch n := v.width(plan); {
		case p >= n:
			p -= n
		case v.sharing != nil:
			return w.task(v.sharing, p)
		default:
			return w.computes(v, plan, p)
		}
	}
	return cluster.Place{Stage: cluster.NoStage}
}

// computes is reads for the one task that computes a shared partition.
func (w *wiring) computes(v *vertex, plan *scheduler.Plan, p int) cluster.Place {
	switch {
	case v.fused:
		return w.reads(v.parents, plan, p)
	case len(v.parents) == 0:
		return cluster.Place{Stage: cluster.NoStage, Source: v.id.Name, Index: p}
	}
	return w.task(v.maker(), p)
}

// width returns the number of partitions of v's stream.
func (v *vertex) width(plan *scheduler.Plan) (n int) {
	switch {
	case len(v.parents) == 0:
		return len(plan.Inputs[v.id.Name].Splits)
	case !v.fused:
		return v.maker().tasks(plan)
	}
	for _, parent := range v.parents {
		n += parent.width(plan)
	}
	return n
}

// maker returns the stage whose task i makes partition i of v's stream.
func (v *vertex) maker() *stage {
	for _, s := range slices.Backward(v.stages) {
		if s != v.sharing {
			return s
		}
	}
	return v.parents[0].holder()
}

// holder returns the stage that holds the tables of v's operator, if it has any.
func (v *vertex) holder() *stage {
	for _, s := range v.stages {
		if len(s.reads) == 0 && v.operator != nil && len(v.operator.Tables) > 0 {
			return s
		}
	}
	return nil
}

func (w *wiring) task(s *stage, p int) cluster.Place {
	return cluster.Place{Stage: slices.Index(w.stages, s), Index: p}
}

// fetch has the driver of a cluster load a partition of t, or all of them if p
// is negative, so that it can be read.
func (t *table[K, S]) fetch(ctx context.Context, p int) error {
	if executor, ok := t.owner.ssc.cluster(); ok {
		return executor.Fetch(ctx, t.owner.operator, p)
	}
	return nil
}

var _ cluster.Table = (*table[string, int])(nil)
