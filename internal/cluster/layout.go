package cluster

import (
	"slices"

	"github.com/trackstate/trackstate/scheduler"
)

// layout is a batch's tasks as the transport runs them. It follows from the
// plan alone, so the driver and each worker work it out for themselves.
type layout struct {
	// units are in the order of their waves.
	units []*unit
	// unitOf has the unit of each task, by stage.
	unitOf [][]*unit
	// readers has, for each link, the units of the stage that reads it.
	readers [][]*unit
	// last is the number of the first unit of the last wave.
	last int
}

// unit is tasks that run one after another in one process.
type unit struct {
	number, wave int
	tasks        []Place // in the order of their stages
	splits       []Place
	states       []partition
}

// partition is one partition of the graph's operator with this index.
type partition struct{ Operator, Index int }

// layOut prepares the stages that a plan includes, and joins their tasks.
func (p *Pipeline) layOut(plan *scheduler.Plan) *layout {
	l := &layout{unitOf: make([][]*unit, len(p.Stages)), readers: make([][]*unit, len(p.Links))}
	filledIn := make([]int, len(p.Links)) // the first wave in which a link is complete
	for s, stage := range p.Graph.Stages {
		if !plan.Includes(stage.Slide) {
			continue
		}
		wiring, units, wave := p.Stages[s], make([]*unit, stage.Prepare(plan)), 0
		for _, link := range wiring.Reads {
			l.readers[link], wave = units, max(wave, filledIn[link])
		}
		op := slices.Index(p.Graph.Operators, wiring.Changes)
		for i := range units {
			u := l.unitAfter(wiring.Follows(plan, i), wave)
			units[i], u.tasks = u, append(u.tasks, Place{Stage: s, Index: i})
			if op >= 0 {
				u.states = append(u.states, partition{op, i})
			}
			for _, link := range wiring.Writes {
				filledIn[link] = max(filledIn[link], u.wave+1)
			}
		}
		l.unitOf[s] = units
	}
	l.number()
	return l
}

// unitAfter returns the unit of the task at a place, or else a new one.
func (l *layout) unitAfter(place Place, wave int) *unit {
	if place.Stage != NoStage {
		return l.unitOf[place.Stage][place.Index]
	}
	u := &unit{wave: wave}
	if place.Source != "" {
		u.splits = []Place{place}
	}
	l.units = append(l.units, u)
	return u
}

// number puts the units in the order of their waves.
func (l *layout) number() {
	slices.SortStableFunc(l.units, func(a, b *unit) int { return a.wave - b.wave })
	for i, u := range l.units {
		if u.number = i; u.wave > l.units[l.last].wave {
			l.last = i
		}
	}
}

// courier returns the unit of the last wave that takes u's frames to the driver.
func (l *layout) courier(u *unit) int { return l.last + u.number%(len(l.units)-l.last) }

// idleLayout is that of a job that runs no stage: a unit for each partition,
// which only loads it, and some more that do nothing.
func idleLayout(versions [][]uint64, spare int) *layout {
	l := new(layout)
	for op := range versions {
		for p := range versions[op] {
			l.units = append(l.units, &unit{number: len(l.units), states: []partition{{op, p}}})
		}
	}
	for range spare {
		l.units = append(l.units, &unit{number: len(l.units)})
	}
	return l
}
