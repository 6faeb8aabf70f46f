package dstream

import (
	"slices"

	"github.com/trackstate/trackstate/staterdd"
)

// newNestedTable adds to v's operator a table with many entries for each key.
func newNestedTable[K comparable, S any](v *vertex, part string, expires bool) *table[K, S] {
	t := newTable[K, S](v, part)
	t.Nested, t.Expires = true, expires
	return t
}

// callScope is what the tables that one call may change have in common.
type callScope struct {
	*task
	// owner points to the encoding of the key in hand.
	owner  *[]byte
	tables []interface{ endCall(keep bool) }
}

// endCall keeps or undoes the changes since the last endCall.
func (s *callScope) endCall(keep bool) {
	for _, t := range s.tables {
		t.endCall(keep)
	}
}

// subEntries is the entries that the key in hand has in a nested table. Changes
// to them can be undone until the call ends.
type subEntries[S any] struct {
	scope   *callScope
	entries *staterdd.Map[S]
	key     []byte
	// undo has what each change replaced, and undoKeys their keys, end to end.
	undo     []subUndo[S]
	undoKeys []byte
}

type subUndo[S any] struct {
	from, to int
	entry    staterdd.Entry[S]
}

func newSubEntries[K comparable, S any](scope *callScope, t *table[K, S]) *subEntries[S] {
	s := &subEntries[S]{scope: scope, entries: t.Partition(scope.Index)}
	scope.tables = append(scope.tables, s)
	return s
}

// keyOf returns the table's key for sub, valid until the next call.
func (s *subEntries[S]) keyOf(sub []byte) []byte {
	s.key = staterdd.AppendSubKey(s.key[:0], *s.scope.owner, sub)
	return s.key
}

func (s *subEntries[S]) get(sub []byte) staterdd.Entry[S] {
	entry, _ := s.entries.Get(s.keyOf(sub))
	return entry
}

// swap sets an entry and returns the one that it replaced.
func (s *subEntries[S]) swap(sub []byte, entry staterdd.Entry[S]) staterdd.Entry[S] {
	old, from := s.get(sub), len(s.undoKeys)
	s.undoKeys = append(s.undoKeys, s.key...)
	s.undo = append(s.undo, subUndo[S]{from, len(s.undoKeys), old})
	s.entries.Put(s.key, entry)
	return old
}

// set stores a state that never expires.
func (s *subEntries[S]) set(sub []byte, state S) {
	s.swap(sub, staterdd.Entry[S]{State: state, Exists: true, Time: staterdd.NoTime})
}

func (s *subEntries[S]) remove(sub []byte) staterdd.Entry[S] {
	return s.swap(sub, staterdd.Entry[S]{Time: staterdd.NoTime})
}

func (s *subEntries[S]) endCall(keep bool) {
	if !keep {
		for _, u := range slices.Backward(s.undo) {
			s.entries.Put(s.undoKeys[u.from:u.to], u.entry)
		}
	}
	clear(s.undo)
	s.undo, s.undoKeys = s.undo[:0], s.undoKeys[:0]
}

// expire takes in hand the key of each entry whose time is earlier than before,
// and calls fn with its sub-key, for fn to remove it.
func (s *subEntries[S]) expire(before int64, fn func(sub []byte)) {
	s.scope.Check(s.entries.Expire(before, func(nested []byte, _ staterdd.Entry[S]) error {
		key, sub := staterdd.SplitSubKey(nested)
		*s.scope.owner = append((*s.scope.owner)[:0], key...)
		fn(sub)
		s.scope.endCall(true)
		return nil
	}))
}

// indexKey spells a position so that positions sort as their bytes do: its
// length, and then its bytes, the highest first.
func indexKey(buf *[9]byte, i int64) []byte {
	n := 0
	for ; i > 0; i >>= 8 {
		buf[8-n] = byte(i)
		n++
	}
	buf[8-n] = byte(n)
	return buf[8-n:]
}
