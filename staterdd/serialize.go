package staterdd

import "math/bits"

// Changed counts the entries and markers that the next Serialize would visit.
func (m *Map[S]) Changed() int {
	n := m.disk.changed
	for i := range m.shards {
		for _, word := range m.shards[i].dirty {
			n += bits.OnesCount64(word)
		}
	}
	return n
}

// Serialize is a checkpoint's pass over the map. It gives write the entries
// changed since the last pass, and a nil entry for each marker; if full, every
// entry and no marker. Both arguments are valid during the call. With a nil
// write the pass only does the rest: it evicts the markers, which nothing else
// does, and gives back memory that is mostly unused.
//
// Spark equivalent: OpenHashMapBasedStateMap.writeObject.
func (m *Map[S]) Serialize(full bool, write func(key []byte, e *Entry[S]) error) error {
	if m.disk.used {
		if err := m.serializeDisk(full, write); err != nil {
			return err
		}
	}
	var pass serializer[S]
	for i := range m.shards {
		sh := &m.shards[i]
		if write != nil || m.stats.Deleted+m.stats.TimedOut > 0 {
			if err := pass.visit(sh, full, write); err != nil {
				return err
			}
		}
		clear(sh.dirty)
		for _, k := range pass.markers {
			h := m.seed.hash(k.loose())
			m.release(place[S]{sh, sh.find(k, h), h})
		}
		pass.markers = pass.markers[:0]
		if sh.isWasteful() {
			sh.rebuild(sh.used+sh.used/2, uint64(i), &m.seed)
		}
	}
	m.stats.Deleted, m.stats.TimedOut = 0, 0
	if m.index != nil {
		m.tidyIndex()
	}
	if m.disk.used {
		m.disk.flush()
		m.fitFilter(0, m.disk.allowance())
	}
	return nil
}

// serializer holds the buffers of one pass.
type serializer[S any] struct {
	slots   []int
	markers []image
	entry   Entry[S]
	key     [16]byte
}

// visit writes one shard and lists its markers.
func (p *serializer[S]) visit(sh *shard[S], full bool, write func([]byte, *Entry[S]) error) error {
	p.slots = p.slots[:0]
	if full {
		for i := range sh.slots {
			if !sh.slots[i].key.isFree() {
				p.slots = append(p.slots, i)
			}
		}
	} else {
		for w, word := range sh.dirty {
			for ; word != 0; word &= word - 1 {
				p.slots = append(p.slots, w<<6+bits.TrailingZeros64(word))
			}
		}
	}
	// This loop also brings scattered slots into the cache, many at a time.
	for _, i := range p.slots {
		if sh.slots[i].marked() {
			p.markers = append(p.markers, sh.slots[i].key)
		}
	}
	if write == nil {
		return nil
	}
	for _, i := range p.slots {
		s := &sh.slots[i]
		var e *Entry[S]
		if !s.marked() {
			p.entry, e = s.entry(), &p.entry
		} else if full {
			continue
		}
		if err := write(sh.keyBytes(s.key, &p.key), e); err != nil {
			return err
		}
	}
	return nil
}

// Restore replays what Serialize wrote. It leaves no marker and no change.
func (m *Map[S]) Restore(key []byte, e *Entry[S]) {
	p := m.enter(key)
	m.restore(p, m.gauge.recent, key, e)
	m.disk.flush()
}

func (m *Map[S]) restore(p place[S], k image, key []byte, e *Entry[S]) {
	switch {
	case e != nil:
		m.store(p, k, key, *e)
	case p.index >= 0:
		m.stats.count(p.shard.slots[p.index].meta, -1)
		m.release(p)
	}
}
