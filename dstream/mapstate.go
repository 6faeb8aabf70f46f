package dstream

import (
	"fmt"
	"iter"
	"time"

	"github.com/trackstate/trackstate/checkpoint"
	"github.com/trackstate/trackstate/internal/keys"
	"github.com/trackstate/trackstate/internal/schema"
	"github.com/trackstate/trackstate/staterdd"
)

// MapState declares a map from M to T that each key K has in
// [TransformWithState]. It holds no data, so it can be a package-level variable.
// With struct{} for T it is a set.
//
// Spark equivalent: StatefulProcessorHandle.getMapState.
type MapState[K, M comparable, T any] struct{ variable[K] }

// NewMapState declares a map, named as a list is; see [NewListState]. Pass it to
// [Processor.With]. T is as for a state, and M as for both a key and a state.
func NewMapState[K, M comparable, T any](name string) MapState[K, M, T] {
	return MapState[K, M, T]{variable[K]{name: name}}
}

// TTL returns a copy whose entries are removed once strictly more than d of
// batch time has passed since their last Put. By default they stay.
//
// Spark equivalent: TTLConfig.
func (m MapState[K, M, T]) TTL(d time.Duration) MapState[K, M, T] {
	m.ttl = &d
	return m
}

// Of returns the map of the key in hand, valid until the function returns.
func (m MapState[K, M, T]) Of(h Scope[K]) *StateMap[M, T] {
	return collectionOf[*StateMap[M, T]](h, m.variable)
}

func (m MapState[K, M, T]) declare(v *vertex) func(*callScope) collection {
	codec, err := keys.For[M]()
	v.refuse(err)
	sizes := newNestedTable[K, int64](v, m.name+".size", false)
	entries := newNestedTable[K, mapElement[T]](v, m.name+".map", m.ttl != nil)
	index := newNestedTable[K, M](v, m.name+".keys", false)
	v.operator.Tables[len(v.operator.Tables)-1] = mapIndex[K, M]{index}
	values, err := checkpoint.NewCodec[T]()
	v.refuse(err)
	clone := (&table[K, T]{Table: staterdd.Table[K, T]{States: values}}).clone
	return func(scope *callScope) collection {
		return &StateMap[M, T]{
			scope: scope, codec: codec, clone: clone,
			sizes: newSubEntries(scope, sizes), entries: newSubEntries(scope, entries), index: newSubEntries(scope, index),
		}
	}
}

// mapElement is a map's value, with the position of its key in the index.
type mapElement[T any] struct {
	At    int64
	Value T
}

// mapIndex is the table that lists a map's keys. Those are also the sub-keys of
// its entries, so their type cannot change as that of a state can.
type mapIndex[K, M comparable] struct{ *table[K, M] }

func (x mapIndex[K, M]) Accepts(stored checkpoint.Table) error {
	if now := x.States.Type(); !schema.Equal(stored.Value, now) {
		return fmt.Errorf("the map's key type is %v, but %v was stored; change that back", now, stored.Value)
	}
	return x.table.Accepts(stored)
}

// StateMap is one key's map. Each element is an entry of its own, so a method
// costs what it touches, and so does the next checkpoint. Values are copied on
// their way in and out. An empty map takes no space.
//
// Spark equivalent: MapState.
type StateMap[M comparable, T any] struct {
	scope   *callScope
	codec   *keys.Codec[M]
	clone   func(T) (T, error)
	sizes   *subEntries[int64]
	entries *subEntries[mapElement[T]] // whose times are when they were put
	index   *subEntries[M]             // has the keys at positions 0 to Len()-1
	encoded []byte
	buf     [9]byte
}

// encode returns a key's encoding, valid until the next call.
func (m *StateMap[M, T]) encode(key M) []byte {
	var err error
	m.encoded, err = m.codec.Append(m.encoded[:0], key)
	m.scope.Check(err)
	return m.encoded
}

// Len returns the number of entries.
func (m *StateMap[M, T]) Len() int { return int(m.sizes.get(nil).State) }

// Contains reports whether the map has a key.
//
// Spark equivalent: MapState.containsKey.
func (m *StateMap[M, T]) Contains(key M) bool { return m.entries.get(m.encode(key)).Exists }

// Get returns a key's value, or the zero value and false if it has none.
//
// Spark equivalent: MapState.getValue.
func (m *StateMap[M, T]) Get(key M) (value T, ok bool) {
	entry := m.entries.get(m.encode(key))
	if !entry.Exists {
		return value, false
	}
	return copyOf(m.scope, m.clone, entry.State.Value), true
}

// Put sets a key's value.
//
// Spark equivalent: MapState.updateValue.
func (m *StateMap[M, T]) Put(key M, value T) {
	sub := m.encode(key)
	entry := m.entries.get(sub)
	if !entry.Exists {
		own, err := m.codec.Decode(sub) // a copy, which pins no input buffer
		m.scope.Check(err)
		entry.State.At = int64(m.Len())
		m.index.set(indexKey(&m.buf, entry.State.At), own)
		m.sizes.set(nil, entry.State.At+1)
	}
	entry.State.Value, entry.Exists, entry.Time = copyOf(m.scope, m.clone, value), true, m.scope.Plan.Time
	m.entries.swap(sub, entry)
}

// Delete removes a key, if it is there.
//
// Spark equivalent: MapState.removeKey.
func (m *StateMap[M, T]) Delete(key M) { m.delete(m.encode(key)) }

// delete fills the key's place in the index with the last key there.
func (m *StateMap[M, T]) delete(sub []byte) {
	gone := m.entries.remove(sub)
	if !gone.Exists {
		return
	}
	size := int64(m.Len()) - 1
	last := m.index.remove(indexKey(&m.buf, size)).State
	m.sizes.swap(nil, staterdd.Entry[int64]{State: size, Exists: size > 0, Time: staterdd.NoTime})
	if gone.State.At == size {
		return
	}
	m.index.set(indexKey(&m.buf, gone.State.At), last)
	moved := m.entries.get(m.encode(last))
	moved.State.At = gone.State.At
	m.entries.swap(m.encoded, moved)
}

func (m *StateMap[M, T]) keyAt(i int) M { return m.index.get(indexKey(&m.buf, int64(i))).State }

// All yields the entries, in the order in which they were added until one is
// removed, and always in the same order when recovery runs a batch again. It
// lists the keys first, so the loop may change the map.
//
// Spark equivalent: MapState.iterator.
func (m *StateMap[M, T]) All() iter.Seq2[M, T] {
	return func(yield func(M, T) bool) {
		listed := make([]M, m.Len())
		for i := range listed {
			listed[i] = m.keyAt(i)
		}
		for _, key := range listed {
			if value, ok := m.Get(key); ok && !yield(key, value) {
				return
			}
		}
	}
}

// Clear removes all entries.
//
// Spark equivalent: MapState.clear.
func (m *StateMap[M, T]) Clear() {
	for i := m.Len() - 1; i >= 0; i-- {
		m.Delete(m.keyAt(i))
	}
}

func (m *StateMap[M, T]) expire(before int64) { m.entries.expire(before, m.delete) }
