package staterdd

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
)

// slot is one place in a shard. The state comes first so that an empty struct
// takes no room.
type slot[S any] struct {
	state S
	key   image
	meta  int64 // time<<8 | flags
}

const (
	flagExists   = 1 << iota // the entry has a state, not only a time
	flagDeleted              // marker left by a removal
	flagTimedOut             // marker left by a timeout
	flagStored               // the key's row on disk is the same as the slot
	oneAge                   // counts the rounds of spilling since the last use

	// Whatever changes a slot sets its flags anew, and so clears the last two.
	maxAge      = 7
	maskAge     = maxAge * oneAge
	flagsMarker = flagDeleted | flagTimedOut
	flagsKind   = flagExists | flagsMarker
)

func (s *slot[S]) time() int64  { return s.meta >> 8 }
func (s *slot[S]) marked() bool { return s.meta&flagsMarker != 0 }

func (s *slot[S]) entry() Entry[S] {
	return Entry[S]{State: s.state, Exists: s.meta&flagExists != 0, Time: s.time()}
}

// shard is a run of slots that is probed, grown and shrunk on its own.
type shard[S any] struct {
	slots   []slot[S]
	dirty   []uint64 // a bit for each slot changed since the last Serialize
	arena   []byte   // long keys, each after its length as a uvarint
	used    int      // slots that are not free, markers included
	garbage int      // bytes of the arena that no slot points to
}

const (
	shardCount = 64
	maxLoad    = 0.75
	growth     = 4.0 / 3
)

// home is where probing for hash h starts. The low bits of h chose the shard.
func (sh *shard[S]) home(h uint64) int { return int((h >> 32) * uint64(len(sh.slots)) >> 32) }

func (sh *shard[S]) next(i int) int {
	if i++; i == len(sh.slots) {
		return 0
	}
	return i
}

// find returns the slot whose image is exactly k, or -1.
func (sh *shard[S]) find(k image, h uint64) int {
	for i := sh.home(h); uint(i) < uint(len(sh.slots)); i = sh.next(i) {
		switch at := sh.slots[i].key; {
		case at == k:
			return i
		case at.isFree():
			return -1
		}
	}
	return -1
}

// findLong returns the slot of a long key, or -1.
func (sh *shard[S]) findLong(k image, h uint64, key []byte) int {
	for i := sh.home(h); len(sh.slots) > 0 && !sh.slots[i].key.isFree(); i = sh.next(i) {
		if at := sh.slots[i].key; at.loose() == k && bytes.Equal(longKey(sh.arena, at), key) {
			return i
		}
	}
	return -1
}

// claim takes the first free slot for a key that the shard has room for and
// does not hold. key is read only if k is long.
func (sh *shard[S]) claim(k image, h uint64, key []byte) int {
	i := sh.home(h)
	for !sh.slots[i].key.isFree() {
		i = sh.next(i)
	}
	if k.isLong() {
		k.tail = uint64(len(sh.arena))<<8 | longTag
		sh.arena = append(binary.AppendUvarint(sh.arena, uint64(len(key))), key...)
	}
	sh.slots[i].key = k
	sh.used++
	return i
}

func longKey(arena []byte, k image) []byte {
	rest := arena[k.tail>>8:]
	n, width := binary.Uvarint(rest)
	return rest[width:][:n:n]
}

// keyBytes returns the key that a slot's image stands for, in buf or the arena.
func (sh *shard[S]) keyBytes(k image, buf *[16]byte) []byte {
	if k.isLong() {
		return longKey(sh.arena, k)
	}
	return k.shortBytes(buf)
}

func (sh *shard[S]) isFull() bool       { return 4*(sh.used+1) > 3*len(sh.slots) }
func (sh *shard[S]) isDirty(i int) bool { return sh.dirty[i>>6]>>(i&63)&1 != 0 }
func (sh *shard[S]) setDirty(i int)     { sh.dirty[i>>6] |= 1 << (i & 63) }
func (sh *shard[S]) setClean(i int)     { sh.dirty[i>>6] &^= 1 << (i & 63) }

// isWasteful reports whether a rebuild would give back most of some memory.
func (sh *shard[S]) isWasteful() bool {
	return sh.used < len(sh.slots)/4 && (sh.used == 0 || len(sh.slots) > 32) || sh.garbage > 1024+len(sh.arena)/2
}

// capacity returns the smallest size that holds n entries, in the series of
// sizes that belongs to the shard with this index.
func capacity(n int, index uint64) int {
	phase := float64(index) / shardCount
	need := max(8, float64(n)/maxLoad)
	step := math.Ceil(math.Log(need)/math.Log(growth) - phase)
	return int(math.Pow(growth, step+phase)) + 1
}

// rebuild moves the entries and markers to a table sized for n of them.
func (sh *shard[S]) rebuild(n int, index uint64, seed *seed) {
	old := *sh
	*sh = shard[S]{}
	if n == 0 {
		return
	}
	// The allocator rounds the size up; Grow tells by how much.
	sh.slots = slices.Grow(sh.slots, capacity(n, index))
	sh.slots = sh.slots[:cap(sh.slots)]
	sh.dirty = make([]uint64, (len(sh.slots)+63)/64)
	sh.arena = slices.Grow(sh.arena, len(old.arena)-old.garbage)
	for from := range old.slots {
		s := &old.slots[from]
		if s.key.isFree() {
			continue
		}
		var key []byte
		if s.key.isLong() {
			key = longKey(old.arena, s.key)
		}
		to := sh.claim(s.key, seed.hash(s.key.loose()), key)
		sh.slots[to].state, sh.slots[to].meta = s.state, s.meta
		if old.isDirty(from) {
			sh.setDirty(to)
		}
	}
}

// release frees a slot, and moves back the later ones that probing would
// otherwise no longer reach.
func (sh *shard[S]) release(gap int, seed *seed) {
	if k := sh.slots[gap].key; k.isLong() {
		sh.garbage += len(longKey(sh.arena, k)) + 1
	}
	sh.setClean(gap)
	for i := sh.next(gap); !sh.slots[i].key.isFree(); i = sh.next(i) {
		home := sh.home(seed.hash(sh.slots[i].key.loose()))
		if sh.distance(home, i) < sh.distance(gap, i) {
			continue
		}
		sh.slots[gap] = sh.slots[i]
		if sh.isDirty(i) {
			sh.setClean(i)
			sh.setDirty(gap)
		}
		gap = i
	}
	sh.slots[gap] = slot[S]{}
	sh.used--
}

// distance counts the probing steps from one slot to another.
func (sh *shard[S]) distance(from, to int) int {
	if to < from {
		to += len(sh.slots)
	}
	return to - from
}
