package staterdd

// admit readies a map that has a limit for a call about one key: it makes
// room, and brings the key back if it has spilled.
func (m *Map[S]) admit(key []byte) place[S] {
	m.reserve(1)
	k, p := m.locateBytes(key)
	if m.gauge.recent = k; p.index >= 0 {
		p.shard.slots[p.index].meta &^= maskAge
	} else if m.disk.mayHave(p.hash) {
		c := m.disk.rows.Rows(nil)
		defer c.Close()
		m.load(c, key)
		p = m.locate(k, p.hash, key)
	}
	return p
}

// lacks reports whether a key is not in memory and could be on disk.
func (m *Map[S]) lacks(k image, h uint64, key []byte) bool {
	return m.locate(k, h, key).index < 0 && m.disk.mayHave(h)
}

// expectAnywhere starts bringing what lacks will read for a key into the cache.
func (m *Map[S]) expectAnywhere(k image) { m.disk.filter.expect(m.expect(k)) }

// fetch brings back those of the listed keys that are on disk, in key order.
func (m *Map[S]) fetch(missing *keyList) {
	if len(missing.keys) == 0 {
		return
	}
	missing.sort()
	c := m.disk.rows.Rows(nil)
	defer c.Close()
	var buf [16]byte
	for _, k := range missing.keys {
		m.load(c, missing.bytes(k, &buf))
	}
}

// load gives a key that has no slot one, if it has a row.
func (m *Map[S]) load(c Cursor, key []byte) {
	d := &m.disk
	d.reads++
	value, err := c.Find(key)
	if d.check(err); value == nil {
		return
	}
	d.misses++
	r := parseRow(value)
	k, p := m.locateBytes(key)
	p = m.claim(p, k, key)
	s := &p.shard.slots[p.index]
	s.meta = r.meta | flagStored
	m.decode(key, r, &s.state)
	if r.pass == d.pass {
		p.shard.setDirty(p.index)
	}
	d.returned(key, r.meta, r.pass == d.pass)
	if m.index != nil && s.time() < NoTime {
		m.index.file(k, s.time())
	}
}

// decode sets a zero state to a row's, if that has one.
func (m *Map[S]) decode(key []byte, r row, state *S) {
	if r.meta&flagExists == 0 {
		return
	}
	if err := m.codec.Decode(r.state, state); err != nil {
		m.disk.check(m.keyError(key, err))
	}
}

// readEntry sets e to a row's entry, and reports whether the row has one.
func (m *Map[S]) readEntry(key []byte, r row, e *Entry[S]) bool {
	*e = Entry[S]{Exists: r.meta&flagExists != 0, Time: r.meta >> 8}
	m.decode(key, r, &e.State)
	return !r.marked()
}

// peekDisk is Peek for a key that has no slot.
func (m *Map[S]) peekDisk(key []byte) (Entry[S], bool) {
	d := &m.disk
	c := d.rows.Rows(nil)
	defer c.Close()
	value, err := c.Find(key)
	d.check(err)
	e := Entry[S]{Time: NoTime}
	ok := value != nil && m.readEntry(key, parseRow(value), &e)
	return e, ok
}
