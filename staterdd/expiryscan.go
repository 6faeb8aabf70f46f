package staterdd

import (
	"bytes"
	"cmp"
	"slices"
)

// expireByScan is Expire for a map without an index. It serves a replay of
// journaled timeouts after the operator's timeout has been taken away.
func (m *Map[S]) expireByScan(before int64, fn func(key []byte, e Entry[S]) error) error {
	type dueKey struct {
		time int64
		key  []byte
	}
	var due []dueKey
	for key, e := range m.Sorted() {
		if e.Time < min(before, NoTime) {
			due = append(due, dueKey{e.Time, bytes.Clone(key)})
		}
	}
	slices.SortStableFunc(due, func(a, b dueKey) int { return cmp.Compare(a.time, b.time) })
	for _, d := range due {
		e, _ := m.Get(d.key)
		if err := fn(d.key, e); err != nil {
			return err
		}
	}
	return nil
}
