package staterdd

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
)

// keyList puts keys in an order that owes nothing to a map's seed or history.
type keyList struct {
	keys   []listedKey
	long   [][]byte // views of arenas, whose bytes are never overwritten
	copies []byte   // the arena of addKey
}

type listedKey struct {
	rank   int64 // sorts before the key
	prefix image
	long   int32 // index in keyList.long, if prefix is long
	hidden bool  // the key had a marker when it was listed
}

// add lists the key that a slot's image stands for.
func (l *keyList) add(rank int64, k image, arena []byte) {
	if !k.isLong() {
		l.keys = append(l.keys, listedKey{rank: rank, prefix: k})
		return
	}
	key := longKey(arena, k)
	l.keys = append(l.keys, listedKey{rank: rank, prefix: prefixOf(key), long: int32(len(l.long))})
	l.long = append(l.long, key)
}

// addKey lists a copy of a key.
func (l *keyList) addKey(key []byte) {
	l.keys = append(l.keys, listedKey{prefix: prefixOf(key), long: int32(len(l.long))})
	if len(key) > maxShort {
		l.copies = append(l.copies, key...)
		l.long = append(l.long, l.copies[len(l.copies)-len(key):])
	}
}

func (l *keyList) reset() { *l = keyList{l.keys[:0], l.long[:0], l.copies[:0]} }

// precedes reports whether a listed key sorts before another key of some rank.
func (l *keyList) precedes(k listedKey, rank int64, key []byte) bool {
	var buf [16]byte
	return k.rank < rank || k.rank == rank && bytes.Compare(l.bytes(k, &buf), key) < 0
}

func (l *keyList) bytes(k listedKey, buf *[16]byte) []byte {
	if k.prefix.isLong() {
		return l.long[k.long]
	}
	return k.prefix.shortBytes(buf)
}

// sort orders the keys and drops duplicates.
func (l *keyList) sort() {
	l.sortPart(l.keys, nil)
	l.keys = slices.CompactFunc(l.keys, func(a, b listedKey) bool { return a.prefix == b.prefix && l.compare(a, b) == 0 })
}

func (l *keyList) compare(a, b listedKey) int {
	switch {
	case a.rank != b.rank:
		return cmp.Compare(a.rank, b.rank)
	case a.prefix.head != b.prefix.head:
		return cmp.Compare(a.prefix.head, b.prefix.head)
	case a.prefix.tail != b.prefix.tail || !a.prefix.isLong():
		return cmp.Compare(a.prefix.tail, b.prefix.tail)
	}
	return bytes.Compare(l.long[a.long], l.long[b.long])
}

// Sorted yields the entries in key order. A key is valid until the next one.
// The map may be changed meanwhile: keys added are not seen, nor keys removed.
func (m *Map[S]) Sorted() iter.Seq2[[]byte, Entry[S]] {
	return func(yield func([]byte, Entry[S]) bool) {
		list := keyList{keys: make([]listedKey, 0, m.resident())}
		for i := range m.shards {
			sh := &m.shards[i]
			for j := range sh.slots {
				if s := &sh.slots[j]; !s.key.isFree() && (m.disk.used || !s.marked()) {
					list.add(0, s.key, sh.arena)
					list.keys[len(list.keys)-1].hidden = s.marked()
				}
			}
		}
		list.sort()
		if m.disk.used {
			m.sortedWithDisk(&list, yield)
			return
		}
		var buf [16]byte
		for _, k := range list.keys {
			key := list.bytes(k, &buf)
			if e, ok := m.Peek(key); ok && !yield(key, e) {
				return
			}
		}
	}
}
