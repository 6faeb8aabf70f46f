package dstream

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/trackstate/trackstate/staterdd"
)

// windowFuncs are a reducing window's functions. inverse and keep may be nil.
type windowFuncs[K comparable, V any] struct {
	reduce, inverse func(V, V) V
	keep            func(K, V) bool
}

// reducingWindow keeps a queue of panes for each key. A pane is the reduction
// of the records that leave the window at the same slide.
type reducingWindow[K comparable, V any] struct {
	windowFuncs[K, V]
	v      *vertex
	span   windowSpan
	queues *table[K, paneQueue[V]]
	// panes has the closed panes by key and number, each with the end of its
	// last window for a time.
	panes *table[K, V]
}

// paneQueue is one key's panes, oldest first, as two stacks and an open pane:
//
//	First        Turn        Next
//	|-- front ---|-- back ---|-- Open --|
//
// Each pane of the front has been reduced with all later ones of the front, and
// Back is the reduction of the back. So the window is pane First, Back and Open,
// and the oldest pane leaves at no cost. Once the front is used up, the back is
// turned into the new front, which happens to each pane once. With an inverse
// there is no front: a pane that leaves is taken out of Back.
type paneQueue[V any] struct {
	First, Turn, Next uint64
	// Back, in a queue with no pane, is what the inverse has left.
	Back, Open V
	// FirstUntil and OpenUntil are the ends of those panes' last windows. In a
	// queue with no pane, OpenUntil is 0.
	FirstUntil, OpenUntil int64
}

func newReducingWindow[K comparable, V any](kind string, parent *vertex, funcs windowFuncs[K, V], length, slide time.Duration) *reducingWindow[K, V] {
	v, span := newWindowVertex(kind, parent, length, slide)
	v.require(funcs.reduce != nil, "a function is nil")
	if funcs.inverse != nil {
		v.operator.Layout += ", with an inverse"
		v.repeats = true
	}
	w := &reducingWindow[K, V]{windowFuncs: funcs, v: v, span: span}
	before := len(v.checks)
	w.panes = newTable[K, V](v, "panes")
	w.panes.Nested = true
	if len(v.checks) == before { // or else the same types would be refused again
		w.queues = newTable[K, paneQueue[V]](v, "")
	}
	return w
}

// windowResults completes the operator. It takes in partial results, whose memory
// it keeps, and emits what result makes of each key's reduced window.
func windowResults[K comparable, V, U any](w *reducingWindow[K, V], partials view[Pair[K, V]], result func(K, V) U) *WindowedDStream[U] {
	arrivals := shuffle(w.v, partials, w.panes.placement())
	return &WindowedDStream[U]{produce(w.v, w.v.partitions, func(t *task, out []U) []U {
		p := &paneTask[K, V]{
			windowFuncs: w.windowFuncs, t: t, now: t.Plan.Time, hand: new(keyInHand[K]), clone: clonerOf(w.panes),
			queues: w.queues, panes: w.panes.Partition(t.Index),
		}
		if _, whole := any(p.hand.key).(wholeKey); !whole {
			p.hand = watchKeys[K](t)
		}
		if until := w.span.lastEnd(p.now); until >= p.now {
			count := 0
			eachShuffled(t, arrivals, func(key K, partial V) {
				p.add(key, partial, until)
				count++
			})
			noteWindowed(t, w.v, count)
		}
		if w.span.endsAt(p.now) {
			p.slide(func(key K, value V) { out = append(out, result(key, value)) })
		}
		return out
	}), w.v}
}

// paneTask is one partition of one batch of a reducingWindow. The user's
// functions are only given values that nothing else refers to.
type paneTask[K comparable, V any] struct {
	windowFuncs[K, V]
	t      *task
	now    int64
	hand   *keyInHand[K]
	clone  func(V) V
	queues *table[K, paneQueue[V]]
	panes  *staterdd.Map[V]
	key    []byte // the key in hand, encoded
	buf    []byte
}

// add puts a partial result in the pane whose last window ends at until.
func (p *paneTask[K, V]) add(key K, partial V, until int64) {
	p.hand.take(key)
	var err error
	p.key, err = p.queues.Keys.Append(p.key[:0], key)
	p.t.Check(err)
	entry, _ := p.queues.Partition(p.t.Index).Get(p.key)
	if q := &entry.State; q.OpenUntil == until {
		q.Open = p.reduce(q.Open, partial)
	} else {
		p.evict(q)
		p.closeOpen(q)
		q.Open, q.OpenUntil = partial, until
	}
	p.putQueue(&entry.State)
	p.hand.drop()
}

// slide emits the window that ends now, in key order.
func (p *paneTask[K, V]) slide(emit func(K, V)) {
	queues := p.queues.Partition(p.t.Index)
	for encoded, entry := range queues.Sorted() {
		key, err := p.queues.Keys.Decode(encoded)
		p.t.Check(err)
		p.hand.take(key)
		p.key = append(p.key[:0], encoded...)
		q := &entry.State
		changed, kept := p.evict(q), false
		if q.OpenUntil != 0 || p.inverse != nil {
			value := p.total(q)
			if kept = p.keep == nil || p.keep(key, value); kept {
				emit(key, value)
			}
		}
		if q.OpenUntil == 0 && !kept {
			queues.Remove(p.key)
		} else if changed {
			p.putQueue(q)
		}
		p.hand.drop()
	}
}

// total returns the reduction of a queue, sharing no memory with it.
func (p *paneTask[K, V]) total(q *paneQueue[V]) V {
	if q.OpenUntil == 0 {
		return p.clone(q.Back)
	}
	total := p.clone(q.Open)
	if q.Turn < q.Next {
		total = p.reduce(p.clone(q.Back), total)
	}
	if q.First < q.Turn {
		total = p.reduce(p.clone(p.pane(q.First).State), total)
	}
	return total
}

// closeOpen moves the open pane, if there is one, to the back.
func (p *paneTask[K, V]) closeOpen(q *paneQueue[V]) {
	if q.OpenUntil == 0 {
		return
	}
	if q.Turn == q.Next {
		q.Back = p.clone(q.Open)
	} else {
		q.Back = p.reduce(q.Back, p.clone(q.Open))
	}
	if q.First == q.Next {
		q.FirstUntil = q.OpenUntil
	}
	p.panes.Put(p.paneKey(q.Next), staterdd.Entry[V]{State: q.Open, Exists: true, Time: q.OpenUntil})
	q.Next++
}

// evict drops the panes that no window holds from now on, and reports whether
// there were any.
func (p *paneTask[K, V]) evict(q *paneQueue[V]) bool {
	first := q.First
	for q.First < q.Next && q.FirstUntil < p.now {
		if p.inverse != nil {
			q.Back = p.inverse(q.Back, p.pane(q.First).State)
			q.Turn++
		}
		p.panes.Remove(p.paneKey(q.First))
		if q.First++; q.First < q.Next {
			q.FirstUntil = p.pane(q.First).Time
		}
	}
	if q.First > q.Turn {
		p.turn(q)
	}
	if q.OpenUntil == 0 || q.OpenUntil >= p.now {
		return q.First != first
	}
	var emptied paneQueue[V]
	if p.inverse != nil {
		emptied.Back = p.inverse(p.clone(q.Open), q.Open)
	}
	*q = emptied
	return true
}

// turn makes what is left of the back the front.
func (p *paneTask[K, V]) turn(q *paneQueue[V]) {
	var later, none V
	for n := q.Next; n > q.First; n-- {
		pane := p.pane(n - 1)
		if n < q.Next {
			pane.State = p.reduce(pane.State, p.clone(later))
			p.panes.Put(p.paneKey(n-1), pane)
		}
		later = pane.State
	}
	q.Turn, q.Back = q.Next, none
}

func (p *paneTask[K, V]) putQueue(q *paneQueue[V]) {
	p.queues.Partition(p.t.Index).Put(p.key, staterdd.Entry[paneQueue[V]]{State: *q, Exists: true, Time: staterdd.NoTime})
}

func (p *paneTask[K, V]) pane(n uint64) staterdd.Entry[V] {
	entry, ok := p.panes.Get(p.paneKey(n))
	if !ok {
		p.t.Fail(errPaneMissing)
	}
	return entry
}

// paneKey is valid until the next call.
func (p *paneTask[K, V]) paneKey(n uint64) []byte {
	p.buf = binary.AppendUvarint(staterdd.AppendSubKey(p.buf[:0], p.key, nil), n)
	return p.buf
}

var errPaneMissing = errors.New("a stored part of the window is missing")
