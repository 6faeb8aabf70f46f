package staterdd

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
)

// keyList puts keys in an order that owes nothing to a map's seed or history.
type keyList struct {
	keys []listedKey
	long [][]byte // views of arenas, whose bytes are never overwritten
}

type listedKey struct {
	rank   int64 // sorts before the key
	prefix image
	long   int // index in keyList.long, if prefix is long
}

// add lists the key that a slot's image stands for.
func (l *keyList) add(rank int64, k image, arena []byte) {
	if !k.isLong() {
		l.keys = append(l.keys, listedKey{rank: rank, prefix: k})
		return
	}
	key := longKey(arena, k)
	l.keys = append(l.keys, listedKey{rank, prefixOf(key), len(l.long)})
	l.long = append(l.long, key)
}

func (l *keyList) bytes(k listedKey, buf *[16]byte) []byte {
	if k.prefix.isLong() {
		return l.long[k.long]
	}
	return k.prefix.shortBytes(buf)
}

// sort orders the keys and drops duplicates.
func (l *keyList) sort() {
	compare := func(a, b listedKey) int {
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
	slices.SortFunc(l.keys, compare)
	l.keys = slices.CompactFunc(l.keys, func(a, b listedKey) bool { return compare(a, b) == 0 })
}

// Sorted yields the entries in key order. A key is valid until the next one.
// The map may be changed meanwhile: keys added are not seen, nor keys removed.
func (m *Map[S]) Sorted() iter.Seq2[[]byte, Entry[S]] {
	return func(yield func([]byte, Entry[S]) bool) {
		list := keyList{keys: make([]listedKey, 0, m.stats.Keys)}
		for i := range m.shards {
			sh := &m.shards[i]
			for j := range sh.slots {
				if s := &sh.slots[j]; !s.key.isFree() && !s.marked() {
					list.add(0, s.key, sh.arena)
				}
			}
		}
		list.sort()
		var buf [16]byte
		for _, k := range list.keys {
			key := list.bytes(k, &buf)
			if e, ok := m.Peek(key); ok && !yield(key, e) {
				return
			}
		}
	}
}
