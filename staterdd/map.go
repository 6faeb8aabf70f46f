package staterdd

import (
	"errors"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/trackstate/trackstate/checkpoint"
	"github.com/trackstate/trackstate/internal/raw"
)

// NoTime is the time of an entry that never expires. All others are earlier.
const NoTime = 1<<55 - 1

// Entry is what a [Map] holds for one key.
type Entry[S any] struct {
	// State is the zero value unless Exists is set.
	State S
	// Exists is false in an entry that is only a deadline.
	Exists bool
	// Time is what [Map.Expire] goes by, or [NoTime]. It is kept in 56 bits,
	// and a value outside that range becomes the nearest one inside.
	Time int64
}

// Map is the state of one partition, keyed by encoded keys, which it copies.
// Any number of goroutines may call Peek, Sorted and Stats at once; every
// other method needs the map to itself. In a [Table] with a [Budget], entries
// may be on disk, and a method that cannot go on panics with a [Fault].
type Map[S any] struct {
	shards  [shardCount]shard[S]
	carried [][]byte // the keys of markers that a delta has made clean
	seed    seed
	index   *expiryIndex // nil if entries never expire
	stats   Stats

	gauge    gauge[S]
	pace     pacing
	disk     disk
	codec    *checkpoint.Codec[S]
	keyError func(key []byte, err error) error
}

// seed makes a key's position unknown to whoever chose the key.
type seed struct{ head, tail, spread uint64 }

func (s *seed) hash(k image) uint64 {
	hi, lo := bits.Mul64(k.head^s.head, k.tail^s.tail)
	hi, lo = bits.Mul64(hi^lo, s.spread)
	return hi ^ lo
}

// NewMap returns an empty map. Only one that expires keeps an expiry index.
func NewMap[S any](expires bool) *Map[S] {
	m := &Map[S]{seed: seed{rand.Uint64(), rand.Uint64(), 0x9e3779b97f4a7c15}}
	m.disk = disk{timed: expires, pass: 1, earliest: NoTime}
	if expires {
		m.index = newExpiryIndex()
	}
	return m
}

// place is where a key is or would be. It is stale after the next insertion.
type place[S any] struct {
	shard *shard[S]
	index int // -1 if the key has no slot
	hash  uint64
}

// locate looks for the key with image k and hash h. It reads key only if k is
// long.
func (m *Map[S]) locate(k image, h uint64, key []byte) place[S] {
	sh := &m.shards[h%shardCount]
	if k.isLong() {
		return place[S]{sh, sh.findLong(k, h, key), h}
	}
	return place[S]{sh, sh.find(k, h), h}
}

func (m *Map[S]) locateBytes(key []byte) (image, place[S]) {
	k := imageOf(key)
	return k, m.locate(k, m.seed.hash(k), key)
}

// live returns the key's slot, or nil if it has none or is marked.
func (p place[S]) live() *slot[S] {
	if p.index < 0 || p.shard.slots[p.index].marked() {
		return nil
	}
	return &p.shard.slots[p.index]
}

// lookAhead is how many keys' slots are on their way while one is used.
const lookAhead = 16

// expect returns a key's hash, and starts bringing the slots at which probing
// for it begins into the cache, so that the misses of many keys overlap.
func (m *Map[S]) expect(k image) uint64 {
	h := m.seed.hash(k)
	sh := &m.shards[h%shardCount]
	if i := sh.home(h); uint(i) < uint(len(sh.slots)) {
		raw.Prefetch(&sh.slots[i])
	}
	return h
}

// Peek returns a key's entry and changes nothing. A marked key has none.
func (m *Map[S]) Peek(key []byte) (Entry[S], bool) {
	_, p := m.locateBytes(key)
	if s := p.live(); s != nil {
		return s.entry(), true
	}
	if p.index < 0 && m.disk.mayHave(p.hash) {
		return m.peekDisk(key)
	}
	return Entry[S]{Time: NoTime}, false
}

// Get returns the entry of a key that an operator is working on. A caller that
// changes the state in place has to Put it afterwards.
func (m *Map[S]) Get(key []byte) (Entry[S], bool) {
	if s := m.enter(key).live(); s != nil {
		return s.entry(), true
	}
	return Entry[S]{Time: NoTime}, false
}

// enter locates the key of a call that may change the map, in memory. It leaves
// the key's image in m.gauge.recent.
func (m *Map[S]) enter(key []byte) (p place[S]) {
	m.gauge.calls++
	if m.disk.account != nil {
		return m.admit(key)
	}
	m.gauge.recent, p = m.locateBytes(key)
	return p
}

// Put sets a key's entry, over a marker too. An entry with neither a state nor
// a time removes the key.
func (m *Map[S]) Put(key []byte, e Entry[S]) {
	p := m.enter(key)
	if !e.Exists && e.Time >= NoTime {
		m.mark(p, flagDeleted)
		return
	}
	p = m.store(p, m.gauge.recent, key, e)
	p.shard.setDirty(p.index)
}

// Remove hides a key at once and leaves a deleted marker, if it had an entry.
func (m *Map[S]) Remove(key []byte) { m.mark(m.enter(key), flagDeleted) }

// TimeOut is Remove with a timed-out marker.
func (m *Map[S]) TimeOut(key []byte) { m.mark(m.enter(key), flagTimedOut) }

// store writes an entry and returns its place. The caller marks it dirty.
func (m *Map[S]) store(p place[S], k image, key []byte, e Entry[S]) place[S] {
	filed := int64(NoTime)
	switch s := p.live(); {
	case s != nil:
		filed = s.time()
	case p.index < 0:
		p = m.claim(p, k, key)
		m.stats.Keys++
	default:
		m.stats.count(p.shard.slots[p.index].meta, -1)
		m.stats.Keys++
	}
	s := &p.shard.slots[p.index]
	s.state, s.meta = e.State, max(-NoTime, min(e.Time, NoTime))<<8
	if e.Exists {
		s.meta |= flagExists
	}
	if m.index != nil && s.time() < filed {
		m.index.file(k, s.time())
		m.tidyIndex()
	}
	return p
}

// claim gives a slot to a key that has none.
func (m *Map[S]) claim(p place[S], k image, key []byte) place[S] {
	if p.shard.isFull() {
		p.shard.rebuild(p.shard.used+1+p.shard.used/8, p.hash%shardCount, &m.seed)
	}
	p.index = p.shard.claim(k, p.hash, key)
	return p
}

// mark turns a live entry into a marker, and lets go of its state.
func (m *Map[S]) mark(p place[S], flag int64) {
	s := p.live()
	if s == nil {
		return
	}
	*s = slot[S]{key: s.key, meta: NoTime<<8 | flag}
	p.shard.setDirty(p.index)
	m.stats.Keys--
	m.stats.count(flag, 1)
}

// Stats counts the map's keys and markers. [Table.Stats] has the other figures.
func (m *Map[S]) Stats() Stats { return m.stats }

// Copy returns a map with the same entries and markers that later changes to m
// do not touch. clone copies a state deeply; nil will do for a flat one. The copy
// has no memory limit, and a map that has spilled cannot be copied.
//
// Spark equivalent: StateMap.copy, which chains a delta instead.
func (m *Map[S]) Copy(clone func(*S) (S, error)) (*Map[S], error) {
	if m.disk.used {
		return nil, errors.New("a state map that has spilled cannot be copied")
	}
	c := *m
	c.disk.account, c.gauge.heavy = nil, slices.Clone(m.gauge.heavy)
	for i := range c.shards {
		sh := &c.shards[i]
		sh.slots, sh.dirty, sh.arena = slices.Clone(sh.slots), slices.Clone(sh.dirty), slices.Clone(sh.arena)
		for j := 0; clone != nil && j < len(sh.slots); j++ {
			if s := &sh.slots[j]; s.meta&flagExists != 0 {
				var err error
				if s.state, err = clone(&s.state); err != nil {
					return nil, err
				}
			}
		}
	}
	if c.index != nil {
		c.reindex()
	}
	return &c, nil
}
