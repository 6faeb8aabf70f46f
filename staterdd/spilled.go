package staterdd

import "bytes"

// This file has the passes over a map that take in its spilled entries.

// sortedWithDisk is Sorted for a map that has rows. list has all keys in memory.
func (m *Map[S]) sortedWithDisk(list *keyList, yield func([]byte, Entry[S]) bool) {
	d := &m.disk
	var (
		buf     [16]byte
		entry   Entry[S]
		rest    = list.keys
		version = d.version
	)
	visit := func(key []byte) bool {
		e, ok := m.Peek(key)
		return !ok || yield(key, e)
	}
	visitListed := func() bool {
		k := rest[0]
		rest = rest[1:]
		return k.hidden || visit(list.bytes(k, &buf))
	}
	for key, value := range d.scan(d.rows.Rows(nil)) {
		order := -1
		for order < 0 && len(rest) > 0 {
			if order = bytes.Compare(list.bytes(rest[0], &buf), key); order <= 0 && !visitListed() {
				return
			}
		}
		r := parseRow(value)
		if order == 0 || r.marked() {
			continue
		}
		if _, p := m.locateBytes(key); p.index >= 0 || d.version != version {
			if !visit(key) {
				return
			}
		} else if m.readEntry(key, r, &entry) && !yield(key, entry) {
			return
		}
	}
	for more := true; more && len(rest) > 0; {
		more = visitListed()
	}
}

// expireLimited is Expire for a map that has a limit. It merges the keys that
// are due in memory with those on disk, and works through them in slices.
func (m *Map[S]) expireLimited(due *keyList, before int64, fn func([]byte, Entry[S]) error) error {
	d := &m.disk
	var (
		buf   [16]byte
		slice keyList
		rest  = due.keys
	)
	add := func(key []byte) error {
		if slice.addKey(key); len(slice.keys) < max(m.pace.credit, lookAhead) {
			return nil
		}
		defer slice.reset()
		return m.expireSlice(&slice, before, fn)
	}
	if earliest := d.earliest; earliest < before {
		d.flush()
		d.earliest = NoTime
		for stored := range d.scan(d.times.Rows(d.timeKey(earliest, nil))) {
			time, key := splitTimeKey(stored)
			if time >= before {
				d.earliest = min(d.earliest, time)
				break
			}
			for ; len(rest) > 0 && due.precedes(rest[0], time, key); rest = rest[1:] {
				if err := add(due.bytes(rest[0], &buf)); err != nil {
					return err
				}
			}
			if err := add(key); err != nil {
				return err
			}
		}
	}
	for _, k := range rest {
		if err := add(due.bytes(k, &buf)); err != nil {
			return err
		}
	}
	return m.expireSlice(&slice, before, fn)
}

func (m *Map[S]) expireSlice(slice *keyList, before int64, fn func([]byte, Entry[S]) error) error {
	var buf [16]byte
	var missing keyList
	for rest := slice.keys; len(rest) > 0; {
		// The calls that follow draw on the credit; fetching only needs the room.
		n := m.reserve(len(rest))
		m.pace.credit, m.pace.calls = m.pace.credit+n, m.pace.calls-n
		missing.reset()
		for _, listed := range rest[:n] {
			if m.disk.used {
				m.listIfLacking(&missing, slice.bytes(listed, &buf))
			}
		}
		m.fetch(&missing)
		for _, listed := range rest[:n] {
			key := slice.bytes(listed, &buf)
			m.admit(key)
			if err := m.expireKey(key, before, fn); err != nil {
				return err
			}
		}
		rest = rest[n:]
	}
	return nil
}

func (m *Map[S]) listIfLacking(missing *keyList, key []byte) {
	if k := imageOf(key); m.lacks(k, m.seed.hash(k), key) {
		missing.addKey(key)
	}
}

// serializeDisk is Serialize for the entries and markers that are not in memory.
// It comes first, while the markers in memory still override their rows.
func (m *Map[S]) serializeDisk(full bool, write func([]byte, *Entry[S]) error) error {
	d := &m.disk
	if d.markers > 0 || write != nil && (full || d.changed > 0) {
		if err := m.serializeRows(full && write != nil, write); err != nil {
			return err
		}
	}
	d.rows.Mark()
	d.pass++
	d.markers, d.changed = 0, 0
	return nil
}

func (m *Map[S]) serializeRows(full bool, write func([]byte, *Entry[S]) error) error {
	var rows Cursor
	if full {
		rows = m.disk.rows.Rows(nil)
	} else {
		rows = m.disk.rows.SinceMark()
	}
	var entry Entry[S]
	for key, value := range m.disk.scan(rows) {
		r := parseRow(value)
		if !full && r.pass != m.disk.pass {
			continue
		}
		if _, p := m.locateBytes(key); p.index >= 0 {
			continue
		}
		if r.marked() {
			m.disk.deleteRow(key)
		}
		if write == nil || full && r.marked() {
			continue
		}
		e := &entry
		if !m.readEntry(key, r, e) {
			e = nil
		}
		if err := write(key, e); err != nil {
			return err
		}
	}
	return nil
}

// release frees the slot of a key that is gone for good, and deletes its row.
func (m *Map[S]) release(p place[S]) {
	if m.disk.mayHaveRow(p.hash) {
		var buf [16]byte
		m.disk.deleteRow(p.shard.keyBytes(p.shard.slots[p.index].key, &buf))
	}
	p.shard.release(p.index, &m.seed)
}
