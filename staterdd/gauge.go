package staterdd

import (
	"reflect"
	"slices"
)

const (
	hintBytes   = 20 // an image, in a slice that has room to grow
	bucketBytes = 48

	// One state is measured for this many calls, within these bounds.
	callsPerSample           = 64
	leastSamples, maxSamples = 32, 256

	// A state is heavy if it is this large, and this many times the mean.
	heavyBytes, heavyRatio = 4 << 10, 16
	maxHeavy               = 16
)

// gauge estimates what a map's states point to, from a running sample. A few
// very large states would make any sample wrong, so those that have been seen
// are measured apart, each time.
type gauge[S any] struct {
	size  func(*S) int // nil if states are flat
	calls int          // since the last measurement
	// recent is the key of the latest call, and so often a hot one.
	recent image

	mean       float64 // of the states that are not heavy
	heavy      []image
	heavyTotal int64
	shard      int // where the sample goes on
	slot       int
}

// resident counts the entries and markers in memory.
func (m *Map[S]) resident() int {
	return m.stats.Keys + m.stats.Deleted + m.stats.TimedOut - m.disk.keys - m.disk.markers
}

// sampled counts the entries that the gauge's mean stands for.
func (m *Map[S]) sampled() int { return max(0, m.stats.Keys-m.disk.keys-len(m.gauge.heavy)) }

func slotBytes[S any]() int64 { return int64(reflect.TypeFor[slot[S]]().Size()) }

func (sh *shard[S]) bytes() int64 {
	return int64(len(sh.slots))*slotBytes[S]() + int64(8*len(sh.dirty)+cap(sh.arena))
}

// bytes estimates the memory that the map takes.
func (m *Map[S]) bytes() int64 {
	n := int64(m.gauge.mean*float64(m.sampled())) + m.gauge.heavyTotal + m.disk.filter.bytes()
	for i := range m.shards {
		n += m.shards[i].bytes()
	}
	if m.index != nil {
		n += int64(m.index.hints)*hintBytes + int64(m.index.buckets.Len())*bucketBytes
	}
	return n
}

// entryBytes estimates what one more entry in memory would take.
func (m *Map[S]) entryBytes() int64 {
	return 2*slotBytes[S]() + max(int64(m.gauge.mean), m.disk.rowBytes)
}

// measure brings the gauge up to date, at a cost in step with the calls made.
func (m *Map[S]) measure() {
	g := &m.gauge
	calls := g.calls
	if g.calls = 0; g.size == nil || calls == 0 {
		return
	}
	if s := m.findLoose(g.recent); s != nil {
		g.admitHeavy(g.recent, g.size(&s.state))
	}
	taken, total := m.sample(min(max(calls/callsPerSample, leastSamples), maxSamples))
	if n := m.sampled(); taken >= n || g.mean == 0 {
		g.mean = total / float64(max(taken, 1))
	} else if taken > 0 {
		// The more states may have changed, the less the earlier samples count.
		g.mean += (total/float64(taken) - g.mean) * min(1, max(float64(taken)/maxSamples, float64(calls)/float64(n)))
	}
	g.heavyTotal = 0
	g.heavy = slices.DeleteFunc(g.heavy, func(k image) bool {
		s := m.findLoose(k)
		if s == nil {
			return true
		}
		size := g.size(&s.state)
		if g.isHeavy(size) {
			g.heavyTotal += int64(size)
		} else {
			g.mean += (float64(size) - g.mean) / float64(m.sampled()+1)
		}
		return !g.isHeavy(size)
	})
}

func (g *gauge[S]) isHeavy(size int) bool {
	return size >= heavyBytes && float64(size) >= heavyRatio*g.mean
}

// admitHeavy reports whether a state is measured apart from now on.
func (g *gauge[S]) admitHeavy(k image, size int) bool {
	if slices.Contains(g.heavy, k) {
		return true
	}
	if len(g.heavy) == maxHeavy || !g.isHeavy(size) {
		return false
	}
	g.heavy = append(g.heavy, k)
	return true
}

// sample measures the next n states in the table, none twice. Where a key lies
// is random, so they are a fair sample.
func (m *Map[S]) sample(n int) (taken int, total float64) {
	g := &m.gauge
	for seen, live := 0, m.stats.Keys-m.disk.keys; seen < min(n, live); g.slot++ {
		for g.slot >= len(m.shards[g.shard].slots) {
			g.shard, g.slot = (g.shard+1)%shardCount, 0
		}
		s := &m.shards[g.shard].slots[g.slot]
		if s.key.isFree() || s.marked() {
			continue
		}
		seen++
		if size := g.size(&s.state); !g.admitHeavy(s.key.loose(), size) {
			taken, total = taken+1, total+float64(size)
		}
	}
	return taken, total
}

// findLoose returns a live slot that a loose image may stand for, or nil.
func (m *Map[S]) findLoose(k image) *slot[S] {
	h := m.seed.hash(k)
	sh := &m.shards[h%shardCount]
	for i := sh.home(h); len(sh.slots) > 0 && !sh.slots[i].key.isFree(); i = sh.next(i) {
		if s := &sh.slots[i]; s.key.loose() == k && !s.marked() {
			return s
		}
	}
	return nil
}
