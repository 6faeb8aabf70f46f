package staterdd

// expireByScan is Expire for a map without an index. It serves a replay of
// journaled timeouts after the operator's timeout has been taken away.
func (m *Map[S]) expireByScan(before int64, fn func(key []byte, e Entry[S]) error) error {
	var due keyList
	m.Sorted()(func(key []byte, e Entry[S]) bool {
		if e.Time < min(before, NoTime) {
			due.addKey(key)
			due.keys[len(due.keys)-1].rank = e.Time
		}
		return true
	})
	due.sort()
	var buf [16]byte
	for _, d := range due.keys {
		key := due.bytes(d, &buf)
		e, _ := m.Get(key)
		if err := fn(key, e); err != nil {
			return err
		}
	}
	return nil
}
