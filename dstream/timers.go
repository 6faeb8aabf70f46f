package dstream

import (
	"cmp"
	"fmt"
	"time"

	"github.com/google/btree"
	"github.com/trackstate/trackstate/internal/mapping"
	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
)

// Timer is one of a key's timers. It fires once. One that a timer call sets
// fires in the same batch, in its turn, if it is already due and is later than
// the one that set it. So a periodic timer misses no period.
//
// Spark equivalent: ExpiredTimerInfo.
type Timer struct {
	Name string
	// Time is what the timer was set to, in UTC and whole milliseconds.
	Time time.Time
	// EventTime is set if it goes by the watermark, and not by batch time.
	EventTime bool
}

// The clocks of timers.
const (
	eventTimers = iota
	processingTimers
)

// timers is one task's timers: for each clock a nested table whose entries are
// a deadline under a name, and have no state.
type timers struct {
	clocks []*subEntries[struct{}] // empty if the processor has no OnTimer
	round  *timerRound             // nil unless timers are firing
}

// timerRound is the firing of one clock's timers in one batch.
type timerRound struct {
	clock int
	// now is the time of the timer that is firing, and reached that of the clock.
	now, reached int64
	// due has the timers to fire. One that has since been moved is passed over.
	due *btree.BTreeG[dueTimer]
}

type dueTimer struct {
	time   int64
	nested string
}

func (a dueTimer) less(b dueTimer) bool {
	return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.nested, b.nested)) < 0
}

// declareTimers adds the timers' tables to v, if they are wanted, and returns
// the function that opens them for one task.
func declareTimers[K comparable](v *vertex, wanted bool) func(*callScope) *timers {
	var tables []*table[K, struct{}]
	if wanted {
		tables = append(tables, newNestedTable[K, struct{}](v, "timers.event", true), newNestedTable[K, struct{}](v, "timers.processing", true))
	}
	return func(scope *callScope) *timers {
		ts := new(timers)
		for _, t := range tables {
			ts.clocks = append(ts.clocks, newSubEntries(scope, t))
		}
		return ts
	}
}

func (ts *timers) get(name string) (Timer, bool) {
	for clock, entries := range ts.clocks {
		if at := entries.get([]byte(name)).Time; at != staterdd.NoTime {
			return Timer{name, mapping.TimeOf(at), clock == eventTimers}, true
		}
	}
	return Timer{}, false
}

func (ts *timers) delete(name string) {
	for _, entries := range ts.clocks {
		entries.remove([]byte(name))
	}
}

func (ts *timers) set(clock int, name string, at int64) {
	if len(ts.clocks) == 0 {
		panic(fmt.Errorf("the function for timer %q is %w; pass one to the processor's OnTimer", name, ErrUndeclared))
	}
	ts.clocks[1-clock].remove([]byte(name))
	entries := ts.clocks[clock]
	entries.swap([]byte(name), staterdd.Entry[struct{}]{Time: at})
	if r := ts.round; r != nil && r.clock == clock && at > r.now && at < r.reached {
		r.due.ReplaceOrInsert(dueTimer{at, string(entries.key)})
	}
}

// fire calls fn, in order of time, for the timers of one clock that are earlier
// than reached, or with all set, for every one that is pending.
func (ts *timers) fire(clock int, reached int64, all bool, fn func(key []byte, timer Timer)) {
	before := reached
	if all {
		before = staterdd.NoTime
	}
	if len(ts.clocks) == 0 || before == scheduler.Never {
		return
	}
	table, round := ts.clocks[clock], &timerRound{clock: clock, reached: reached, due: btree.NewG(16, dueTimer.less)}
	table.scope.Check(table.entries.Expire(before, func(nested []byte, entry staterdd.Entry[struct{}]) error {
		round.due.ReplaceOrInsert(dueTimer{entry.Time, string(nested)})
		return nil
	}))
	var nested []byte
	for ts.round = round; round.due.Len() > 0; {
		next, _ := round.due.DeleteMin()
		nested = append(nested[:0], next.nested...)
		if entry, _ := table.entries.Get(nested); entry.Time == next.time {
			table.entries.TimeOut(nested)
			key, name := staterdd.SplitSubKey(nested)
			round.now = next.time
			fn(key, Timer{string(name), mapping.TimeOf(next.time), clock == eventTimers})
		}
	}
	ts.round = nil
}
