package staterdd

// maxCredit is the most calls between two looks at a map's size.
const maxCredit = 1 << 13

// pacing spaces out the looks at a map's size, so that they cost next to
// nothing far from the limit and still come in time near it.
type pacing struct {
	credit, granted int   // calls left, of those allowed at the last look
	bytes           int64 // the size then
	calls           int   // since memory was last shared out
}

// reserve makes room for up to n calls, and returns for how many, at least one.
// Until they have been made, no entry leaves memory.
func (m *Map[S]) reserve(n int) int {
	if m.pace.credit == 0 {
		m.makeRoom()
	}
	n = min(n, m.pace.credit)
	m.pace.credit -= n
	m.pace.calls += n
	return n
}

// makeRoom charges the budget, spills if it is spent, and sets a new credit.
func (m *Map[S]) makeRoom() {
	a, p := m.disk.account, &m.pace
	m.measure()
	bytes, allowance := m.bytes(), a.allowance()
	perCall := max(m.entryBytes(), (bytes-p.bytes)/int64(max(p.granted, 1)))
	left := a.charge(bytes)
	switch {
	case left < 0 && a.budget.store == nil:
		panic(Fault{a.budget.exceeded()})
	case left < 0 && bytes > allowance:
		m.shrink(allowance, true)
		bytes = m.bytes()
		left = a.charge(bytes)
	}
	// Other maps may be growing into what is left at the same time.
	ahead := max(left/8, allowance/8)
	if m.disk.used {
		ahead = max(ahead, allowance/4) // more keys then share each block that is read
	}
	p.granted = int(min(max(ahead/perCall, 1), int64(2*p.granted+1), maxCredit))
	p.credit, p.bytes = p.granted, bytes
}

// account measures the map after a batch, and tells its budget if it has one.
func (m *Map[S]) account() {
	m.measure()
	d := &m.disk
	if d.account == nil {
		return
	}
	d.flush()
	bytes, spilled := m.bytes(), int64(d.keys+d.markers)
	d.demand, d.stored = bytes+spilled*m.entryBytes(), spilled*d.rowBytes
	d.load += (float64(m.pace.calls) - d.load) / 8
	m.pace.calls = 0
	d.charge(bytes)
}

// fit spills what the map holds beyond its share.
func (m *Map[S]) fit() {
	a := m.disk.account
	if a == nil || !a.budget.Spilled() {
		return
	}
	if m.bytes() > a.share {
		m.shrink(a.share, false)
	}
	a.charge(m.bytes())
}
