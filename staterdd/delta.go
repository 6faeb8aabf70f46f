package staterdd

import (
	"slices"

	"github.com/trackstate/trackstate/checkpoint"
)

// Clear empties partition p.
func (t *Table[K, S]) Clear(p int) {
	fresh := *t
	fresh.maps = nil
	fresh.Reset(1)
	t.maps[p] = fresh.maps[0]
}

// Load restores those of the rows that belong to partition p, and returns how
// many did not.
func (t *Table[K, S]) Load(p int, rows []checkpoint.Row) (strays int, err error) {
	own, router := make([]*checkpoint.Row, 0, len(rows)), t.Router()
	for i := range rows {
		at, err := router.placeEncoded(rows[i].Key)
		if err != nil {
			return 0, err
		}
		if at == p {
			own = append(own, &rows[i])
		}
	}
	return len(rows) - len(own), t.Restore(p, own)
}

// Delta is [Table.Serialize] for a partition that is stored after every batch,
// as on a cluster. It gives each marker once and evicts none: that is still left
// to the checkpoint. The table must not spill.
func (t *Table[K, S]) Delta(p int, full bool, add func(checkpoint.Row)) error {
	m, write := t.maps[p], t.rowWriter(add)
	var pass serializer[S]
	for i := range m.shards {
		sh := &m.shards[i]
		if err := pass.visit(sh, full, write); err != nil {
			return err
		}
		clear(sh.dirty)
		for _, k := range pass.markers {
			m.carried = append(m.carried, slices.Clone(sh.keyBytes(k, &pass.key)))
		}
		pass.markers = pass.markers[:0]
	}
	return nil
}

// Evict is the checkpoint's pass over a partition whose changes have all been
// given out by [Table.Delta].
func (t *Table[K, S]) Evict(p int) error {
	m := t.maps[p]
	for _, key := range m.carried {
		if _, at := m.locateBytes(key); at.index >= 0 {
			at.shard.setDirty(at.index)
		}
	}
	m.carried = nil
	return m.Serialize(false, nil)
}
