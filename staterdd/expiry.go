package staterdd

import (
	"slices"

	"github.com/google/btree"
)

// expiryIndex files loose key images by time. Every live entry that has a time
// is filed at that time or an earlier one; other hints are stale and harmless.
type expiryIndex struct {
	buckets *btree.BTreeG[*bucket]
	last    *bucket // the bucket filed in last: a batch's new keys share one
	probe   bucket
	hints   int
}

type bucket struct {
	time int64
	keys []image
}

func newExpiryIndex() *expiryIndex {
	return &expiryIndex{buckets: btree.NewG(16, func(a, b *bucket) bool { return a.time < b.time })}
}

func (x *expiryIndex) file(k image, time int64) {
	if x.last == nil || x.last.time != time {
		x.probe.time = time
		var ok bool
		if x.last, ok = x.buckets.Get(&x.probe); !ok {
			x.last = &bucket{time: time}
			x.buckets.ReplaceOrInsert(x.last)
		}
	}
	x.last.keys = append(x.last.keys, k)
	x.hints++
}

// countDue counts the hints that are earlier than before.
func (x *expiryIndex) countDue(before int64) (n int) {
	x.probe.time = before
	x.buckets.AscendLessThan(&x.probe, func(b *bucket) bool {
		n += len(b.keys)
		return true
	})
	return n
}

// takeDue removes the earliest bucket and returns its keys, if it is earlier
// than before.
func (x *expiryIndex) takeDue(before int64) ([]image, bool) {
	b, ok := x.buckets.Min()
	if !ok || b.time >= before {
		return nil, false
	}
	x.buckets.DeleteMin()
	x.last = nil
	x.hints -= len(b.keys)
	return b.keys, true
}

// tidyIndex rebuilds the index once it is mostly stale. At least as many hints
// as there are keys come and go between two rebuilds, which pays for the scan.
func (m *Map[S]) tidyIndex() {
	if n := m.resident(); m.index.hints > 2*n+256 || n == 0 && m.index.hints > 0 {
		m.reindex()
	}
}

func (m *Map[S]) reindex() {
	m.index = newExpiryIndex()
	for i := range m.shards {
		for j := range m.shards[i].slots {
			if s := &m.shards[i].slots[j]; !s.key.isFree() && s.time() < NoTime {
				m.index.file(s.key.loose(), s.time())
			}
		}
	}
}

// NextTime returns a time before which no entry expires, or [NoTime].
func (m *Map[S]) NextTime() int64 {
	if m.index != nil {
		if b, ok := m.index.buckets.Min(); ok {
			return min(b.time, m.disk.earliest)
		}
	}
	return m.disk.earliest
}

// Expire calls fn once for each entry whose time is strictly earlier than
// before, in order of time and then key. The key is valid during the call.
//
// fn decides what becomes of the entry, and may change any other. An entry that
// it leaves or makes due waits for the next Expire. After an error from fn the
// map must be discarded. A map that does not expire has nothing due.
func (m *Map[S]) Expire(before int64, fn func(key []byte, e Entry[S]) error) error {
	if m.index == nil {
		return nil
	}
	before = min(before, NoTime)
	due := m.collectDue(before)
	if m.disk.account != nil {
		return m.expireLimited(due, before, fn)
	}
	var buf [16]byte
	for i, d := range due.keys {
		if i+lookAhead < len(due.keys) {
			m.expect(due.keys[i+lookAhead].prefix)
		}
		if err := m.expireKey(due.bytes(d, &buf), before, fn); err != nil {
			return err
		}
	}
	return nil
}

// expireKey offers a key, whose hint has been taken, to fn if it is still due,
// and files it again if it then still has a time.
func (m *Map[S]) expireKey(key []byte, before int64, fn func([]byte, Entry[S]) error) error {
	k, p := m.locateBytes(key)
	if s := p.live(); s != nil && s.time() < before {
		if err := fn(key, s.entry()); err != nil {
			return err
		}
		p = m.locate(k, p.hash, key)
	}
	if s := p.live(); s != nil && s.time() < NoTime {
		m.index.file(k, s.time())
	}
	return nil
}

// collectDue empties the due buckets. It returns the keys that really are due,
// sorted and each once, and files the others under their present time.
func (m *Map[S]) collectDue(before int64) *keyList {
	due := new(keyList)
	due.keys = slices.Grow(due.keys, min(m.index.countDue(before), m.resident()))
	for hints, ok := m.index.takeDue(before); ok; hints, ok = m.index.takeDue(before) {
		for i, k := range hints {
			if i+lookAhead < len(hints) {
				m.expect(hints[i+lookAhead])
			}
			m.checkHint(k, m.seed.hash(k), before, due)
		}
	}
	due.sort()
	return due
}

// checkHint looks at every slot that a hint may stand for: long keys are filed
// by hash alone, which two of them may share.
func (m *Map[S]) checkHint(k image, h uint64, before int64, due *keyList) {
	sh := &m.shards[h%shardCount]
	for i := sh.home(h); len(sh.slots) > 0 && !sh.slots[i].key.isFree(); i = sh.next(i) {
		switch s := &sh.slots[i]; {
		case s.key.loose() != k:
			continue
		case s.time() < before:
			due.add(s.time(), s.key, sh.arena)
		case s.time() < NoTime:
			m.index.file(k, s.time())
		}
		if !k.isLong() {
			return
		}
	}
}
