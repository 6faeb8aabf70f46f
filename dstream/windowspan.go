package dstream

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/trackstate/trackstate/scheduler"
)

// windowSpan is the length and slide of a window, in milliseconds. The window
// that ends at time T, a multiple of the slide, holds the batches with
// T-length < time <= T.
type windowSpan struct{ length, slide int64 }

// endsAt reports whether a window ends at a batch time.
func (w windowSpan) endsAt(at int64) bool { return at%w.slide == 0 }

// lastEnd returns the end of the last window that holds the batch at a time.
// If no window does, the result is earlier than that time.
func (w windowSpan) lastEnd(at int64) int64 {
	limit := at + w.length - 1
	return limit - limit%w.slide
}

// newWindowVertex adds a stateful vertex that reads parent's batches and has
// batches of its own a slide apart.
func newWindowVertex(kind string, parent *vertex, length, slide time.Duration) (*vertex, windowSpan) {
	v := parent.ssc.newVertex(kind, parent)
	period := time.Duration(parent.period()) * time.Millisecond
	checked := func(what string, d time.Duration) int64 {
		if d > 0 && d%period == 0 {
			return d.Milliseconds()
		}
		v.refuse(fmt.Errorf("the %s is %v; want a positive multiple of %v, the time between the batches that it reads", what, d, period))
		return parent.period()
	}
	span := windowSpan{checked("window's length", length), checked("window's slide", slide)}
	if span.slide != v.ssc.interval() {
		v.slide = span.slide
	}
	op := v.keepState()
	op.Layout = fmt.Sprintf("a window of %v sliding by %v over batches %v apart", length, slide, period)
	planner := &windowPlanner{span: span}
	planner.survey(parent, map[*vertex]bool{})
	op.Planner = planner
	return v, span
}

// noteWindowed reports how many records a task has put in v's windows.
func noteWindowed(t *task, v *vertex, records int) {
	if records > 0 {
		v.note(t, scheduler.Note{Records: int64(records), Data: []byte{1}})
	}
}

// windowPlanner keeps the loop from skipping a window that holds records.
type windowPlanner struct {
	decider
	span windowSpan
	// until is the end of the last window that holds records.
	until int64
	// fed is the time of the last batch that brought input or records.
	fed int64
	// upstream has the windows before this one, and repeats is set if any step
	// before it goes on emitting when nothing arrives.
	upstream []*windowPlanner
	repeats  bool
}

// survey looks at v and all that comes before it.
func (w *windowPlanner) survey(v *vertex, seen map[*vertex]bool) {
	if seen[v] {
		return
	}
	seen[v], w.repeats = true, w.repeats || v.repeats
	if v.operator != nil {
		if window, ok := v.operator.Planner.(*windowPlanner); ok {
			w.upstream = append(w.upstream, window)
		}
	}
	for _, parent := range v.parents {
		w.survey(parent, seen)
	}
}

// isEcho reports whether a batch's records exist only because a missed tick was
// made up for. If those counted, every such tick would call for the next.
func (w *windowPlanner) isEcho(plan *scheduler.Plan) bool {
	holds := func(window *windowPlanner) bool { return window.until >= plan.Time }
	return plan.Woken && w.repeats && !slices.ContainsFunc(w.upstream, holds)
}

func (w *windowPlanner) Observe(plan *scheduler.Plan, _ scheduler.Step, notes [][]byte) error {
	if len(notes) > 0 && !w.isEcho(plan) {
		w.until, w.fed = w.span.lastEnd(plan.Time), plan.Time
	}
	for _, share := range plan.Inputs {
		if len(share.Splits) > 0 {
			w.fed = plan.Time
		}
	}
	return nil
}

func (w *windowPlanner) Wake(after int64, ending bool) (int64, bool) {
	previous := after - after%w.span.slide
	next := previous + w.span.slide
	return next, next <= w.until && (!ending || w.fed > previous)
}

func (w *windowPlanner) Save() []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(w.until)), uint64(w.fed))
}

func (w *windowPlanner) Load(saved []byte) error {
	if len(saved) != 16 {
		return fmt.Errorf("the window's progress has %d bytes; want 16", len(saved))
	}
	w.until, w.fed = int64(binary.BigEndian.Uint64(saved)), int64(binary.BigEndian.Uint64(saved[8:]))
	return nil
}
