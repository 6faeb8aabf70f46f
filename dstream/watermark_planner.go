package dstream

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
)

// watermarkPlanner follows the lanes of a stream: its sources' ordered parts.
type watermarkPlanner struct {
	decider
	owner                      *vertex
	delay, idleAfter, maxAhead int64
	followsClock               bool
	seen                       watermarkProgress
}

// watermarkProgress is what a checkpoint keeps of a watermark.
type watermarkProgress struct {
	// Watermark and Time are those of the last batch.
	Watermark int64 `json:"watermark"`
	Time      int64 `json:"time"`
	// Lanes are named "source/lane". The name of a source alone stands in for
	// lanes not yet heard from, and "" for all that comes out of a shuffle.
	Lanes map[string]watermarkLane `json:"lanes"`
}

type watermarkLane struct {
	Greatest int64 `json:"greatest"`
	// Quiet is the batch time since the lane's last record, less downtime.
	Quiet int64 `json:"quiet"`
	// Ended is set if the lane's source has ended while another goes on.
	Ended bool `json:"ended,omitempty"`
}

func newWatermarkPlanner(delay int64) *watermarkPlanner {
	return &watermarkPlanner{
		delay: delay, idleAfter: time.Minute.Milliseconds(), maxAhead: staterdd.NoTime,
		seen: watermarkProgress{Watermark: scheduler.Never, Lanes: map[string]watermarkLane{}},
	}
}

func (w *watermarkPlanner) holdsBack(l watermarkLane) bool { return !l.Ended && l.Quiet < w.idleAfter }

func (w *watermarkPlanner) isIdle() bool {
	return len(w.seen.Lanes) > 0 && !slices.ContainsFunc(slices.Collect(maps.Values(w.seen.Lanes)), w.holdsBack)
}

func (w *watermarkPlanner) lateness() int64 { return w.delay }

// next returns the watermark that the batches so far have earned.
func (w *watermarkPlanner) next(followClock bool) int64 {
	var least, greatest, silence int64 = staterdd.NoTime, scheduler.Never, staterdd.NoTime
	for _, l := range w.seen.Lanes {
		greatest, silence = max(greatest, l.Greatest), min(silence, l.Quiet)
		if w.holdsBack(l) {
			least = min(least, l.Greatest)
		}
	}
	reached := min(least, greatest)
	if reached == scheduler.Never {
		return w.seen.Watermark
	}
	if followClock && silence >= w.idleAfter {
		reached += silence
	}
	return max(w.seen.Watermark, reached-w.delay)
}

func (w *watermarkPlanner) Decide(plan *scheduler.Plan, step *scheduler.Step) {
	step.Late, step.Watermark = w.seen.Watermark, w.next(w.followsClock && !plan.Holding())
}

func (w *watermarkPlanner) Trails() bool { return w.next(false) > w.seen.Watermark }

func (w *watermarkPlanner) Observe(plan *scheduler.Plan, step scheduler.Step, notes [][]byte) error {
	// Hold.Until is the first batch after downtime, or the end of the grace period.
	elapsed := max(0, plan.Time-max(w.seen.Time, plan.Hold.Until-plan.Interval))
	w.seen.Watermark, w.seen.Time = step.Watermark, plan.Time
	for name, l := range w.seen.Lanes {
		l.Quiet += elapsed
		w.seen.Lanes[name] = l
	}
	for _, note := range notes {
		greatest, n := binary.Varint(note)
		name := string(note[n:])
		l, known := w.seen.Lanes[name]
		switch {
		case !known:
			l.Greatest = greatest
		case greatest != scheduler.Never:
			l.Greatest, l.Quiet = max(l.Greatest, greatest), 0
		}
		w.seen.Lanes[name] = l
	}
	w.matchSources(plan)
	return nil
}

// matchSources leaves every source with a lane, and no lane without a source.
func (w *watermarkPlanner) matchSources(plan *scheduler.Plan) {
	sources, lanes := laneSources(w.owner), w.seen.Lanes
	heard := map[string]bool{}
	for name := range lanes {
		if source, _, isLane := strings.Cut(name, "/"); isLane {
			heard[source] = true
		}
	}
	for _, source := range sources {
		if _, waiting := lanes[source]; heard[source] {
			delete(lanes, source)
		} else if !waiting {
			lanes[source] = watermarkLane{Greatest: scheduler.Never}
		}
	}
	// When all input has ended the least lane counts again: a later run may go
	// on with any of them.
	goesOn := slices.ContainsFunc(slices.Collect(maps.Values(plan.Inputs)), func(s scheduler.Share) bool { return !s.Ended })
	for name, l := range lanes {
		source, _, _ := strings.Cut(name, "/")
		l.Ended = goesOn && plan.Inputs[source].Ended
		if lanes[name] = l; source != "" && !slices.Contains(sources, source) {
			delete(lanes, name)
		}
	}
}

// laneSources names the sources whose records reach v with no shuffle between.
func laneSources(v *vertex) (names []string) {
	switch {
	case len(v.parents) == 0:
		return []string{v.id.Name}
	case !v.fused:
		return []string{""}
	}
	for _, parent := range v.parents {
		names = append(names, laneSources(parent)...)
	}
	return names
}

func (w *watermarkPlanner) Save() []byte {
	saved, _ := json.Marshal(w.seen) // it holds nothing that JSON refuses
	return saved
}

func (w *watermarkPlanner) Load(saved []byte) error {
	if err := json.Unmarshal(saved, &w.seen); err != nil || w.seen.Lanes != nil {
		return err
	}
	return errors.New("the watermark's progress has no lanes")
}
