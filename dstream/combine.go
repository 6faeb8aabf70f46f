package dstream

import (
	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
)

// keyInHand lets a failed task name the key that a user's function was given.
type keyInHand[K comparable] struct {
	key  K
	held bool
}

// watchKeys returns a keyInHand that t asks first if it fails.
func watchKeys[K comparable](t *task) *keyInHand[K] {
	hand, others := new(keyInHand[K]), t.Locate
	t.Locate = func() string {
		switch {
		case hand.held:
			return keyText(hand.key)
		case others != nil:
			return others()
		}
		return ""
	}
	return hand
}

func (h *keyInHand[K]) take(key K) { h.key, h.held = key, true }
func (h *keyInHand[K]) drop()      { h.held = false }

// keyedList has one C for each key, in the order in which the keys first came.
type keyedList[K comparable, C any] struct {
	index map[K]int
	pairs []Pair[K, C]
}

// at returns a key's C, which is valid until the next call, and whether it is new.
func (l *keyedList[K, C]) at(key K) (combined *C, isNew bool) {
	i, seen := l.index[key]
	if !seen {
		if l.index == nil {
			l.index = map[K]int{}
		}
		i = len(l.pairs)
		l.index[key], l.pairs = i, append(l.pairs, Pair[K, C]{Key: key})
	}
	return &l.pairs[i].Value, !seen
}

// combiner returns a function that folds a value into its key's place in list.
func combiner[K comparable, V, C any](t *task, list *keyedList[K, C], create func(V) C, merge func(C, V) C) func(K, V) {
	hand := watchKeys[K](t)
	return func(key K, value V) {
		hand.take(key)
		if combined, isNew := list.at(key); isNew {
			*combined = create(value)
		} else {
			*combined = merge(*combined, value)
		}
		hand.drop()
	}
}

// combinedByKey is a view of in with one record for each key of each partition.
func combinedByKey[K comparable, V, C any](in view[Pair[K, V]], create func(V) C, merge func(C, V) C) view[Pair[K, C]] {
	return through(in, func(t *task, feed func(func(Pair[K, V])), emit func(Pair[K, C])) {
		var list keyedList[K, C]
		add := combiner(t, &list, create, merge)
		feed(func(pair Pair[K, V]) { add(pair.Key, pair.Value) })
		t.Label = "" // what follows is about no single record
		for _, pair := range list.pairs {
			emit(pair)
		}
	})
}

// combinedWhole is a view of in with one record for each partition that has
// any, all under the same key.
func combinedWhole[T, C any](in view[T], create func(T) C, merge func(C, T) C) view[Pair[wholeKey, C]] {
	return through(in, func(t *task, feed func(func(T)), emit func(Pair[wholeKey, C])) {
		var combined C
		empty := true
		feed(func(record T) {
			if empty {
				combined, empty = create(record), false
			} else {
				combined = merge(combined, record)
			}
		})
		t.Label = ""
		if !empty {
			emit(Pair[wholeKey, C]{Value: combined})
		}
	})
}

// wholeKey is the one key of an operator that treats a batch as a whole.
type wholeKey bool

// eachShuffled gives fn the shuffled records of the task's partition, in order.
func eachShuffled[K comparable, V any](t *task, x exchange[staterdd.Record[K, V]], fn func(K, V)) {
	eachCell(x, t, func(records []staterdd.Record[K, V]) {
		for i := range records {
			t.Offset = records[i].Offset
			fn(records[i].Key, records[i].Value)
		}
	})
}

func onePartition(*scheduler.Plan) int { return 1 }

func unchanged[T any](value T) T { return value }
