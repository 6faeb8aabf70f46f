package staterdd

import (
	"bytes"
	"container/heap"
	"fmt"
	"iter"
	"slices"

	"github.com/trackstate/trackstate/checkpoint"
	"github.com/trackstate/trackstate/internal/keys"
	"github.com/trackstate/trackstate/statespec"
)

// Table is the one kind of state that operators keep: a [Map] for each
// partition, with the codecs that turn its entries into checkpoint rows and
// back. Different partitions may be worked on at the same time.
type Table[K comparable, S any] struct {
	Keys   *keys.Codec[K]
	States *checkpoint.Codec[S]
	// Partitioner is nil for placement by hash.
	Partitioner statespec.Partitioner[K]
	// Expires gives each map an expiry index.
	Expires bool
	// Nested tables hold the elements of lists and maps. Their maps' keys are
	// made by [AppendSubKey], and placed by the first part alone.
	Nested bool
	// Budget, if not nil, limits the maps that the next Reset makes. Owner is the
	// operator that its errors name.
	Budget *Budget
	Owner  string

	maps []*Map[S]
}

// Reset empties the table and gives it a number of partitions.
func (t *Table[K, S]) Reset(partitions int) {
	for _, m := range t.maps {
		if m.disk.account != nil {
			m.disk.discard()
			m.disk.close()
		}
	}
	t.maps = make([]*Map[S], partitions)
	for p := range t.maps {
		m := NewMap[S](t.Expires)
		m.codec, m.keyError = t.States, t.mapKeyError
		if t.States != nil && !t.States.Flat() {
			m.gauge.size = t.States.Size
		}
		if t.Budget != nil {
			m.disk.account = t.Budget.open(t.Owner)
		}
		t.maps[p] = m
	}
}

// Stats returns all figures of partition p. What states point to is counted as
// of the last Measure.
func (t *Table[K, S]) Stats(p int) Stats {
	m := t.maps[p]
	stats := m.stats
	stats.Bytes = m.bytes()
	if d := &m.disk; d.used {
		stats.SpilledKeys, stats.SpilledBytes, stats.DiskReads, stats.Misses = d.keys, d.disk, d.reads, d.misses
	}
	return stats
}

// Measure updates the size of partition p after a batch, from a small sample.
func (t *Table[K, S]) Measure(p int) { t.maps[p].account() }

// Fit spills what partition p holds beyond its part of the last [Budget.Share].
func (t *Table[K, S]) Fit(p int) { t.maps[p].fit() }

// NumPartitions returns the number given to Reset.
func (t *Table[K, S]) NumPartitions() int { return len(t.maps) }

// Partition returns the map of partition p.
func (t *Table[K, S]) Partition(p int) *Map[S] { return t.maps[p] }

// Router returns a new router to the table's partitions.
func (t *Table[K, S]) Router() *Router[K] { return NewRouter(t.Keys, t.Partitioner, len(t.maps)) }

// Serialize runs [Map.Serialize] on partition p and gives add the rows, each
// valid during the call. With a nil add, nothing is encoded.
func (t *Table[K, S]) Serialize(p int, full bool, add func(checkpoint.Row)) error {
	if add == nil {
		return t.maps[p].Serialize(false, nil)
	}
	return t.maps[p].Serialize(full, t.rowWriter(add))
}

// rowWriter returns a function that gives add the row of an entry or a marker.
//
//go:noinline
func (t *Table[K, S]) rowWriter(add func(checkpoint.Row)) func([]byte, *Entry[S]) error {
	var value []byte
	return func(key []byte, e *Entry[S]) (err error) {
		row := checkpoint.Row{Key: key, Time: checkpoint.NoTime, Deleted: e == nil}
		if t.Nested {
			row.Key, row.Sub = SplitSubKey(key)
		}
		if e != nil {
			row.Time = e.Time
		}
		if e != nil && e.Exists {
			if value, err = t.States.Append(value[:0], &e.State); err != nil {
				return t.keyError(row.Key, err)
			}
			row.Value = value
		}
		add(row)
		return nil
	}
}

// Split sorts stored rows by partition into parts, whose slices it reuses.
func (t *Table[K, S]) Split(rows []checkpoint.Row, parts [][]*checkpoint.Row) error {
	for p := range parts {
		parts[p] = parts[p][:0]
	}
	router := t.Router()
	for i := range rows {
		p, err := router.placeEncoded(rows[i].Key)
		if err != nil {
			return err
		}
		parts[p] = append(parts[p], &rows[i])
	}
	return nil
}

// Restore applies stored rows, in order, to partition p.
func (t *Table[K, S]) Restore(p int, rows []*checkpoint.Row) error {
	m := t.maps[p]
	var missing keyList
	var buf []byte
	for len(rows) > 0 {
		slice := rows
		if m.disk.account != nil {
			slice = rows[:m.reserve(len(rows))]
		}
		if m.disk.used {
			missing.reset()
			for _, row := range slice {
				m.listIfLacking(&missing, mapKey(row, t.Nested, &buf))
			}
			m.fetch(&missing)
		}
		if err := t.restoreInMemory(m, slice); err != nil {
			return err
		}
		m.disk.flush()
		m.gauge.calls += len(slice)
		rows = rows[len(slice):]
	}
	return nil
}

// mapKey returns the key under which a map holds a row, in buf if need be.
func mapKey(row *checkpoint.Row, nested bool, buf *[]byte) []byte {
	if !nested {
		return row.Key
	}
	*buf = AppendSubKey((*buf)[:0], row.Key, row.Sub)
	return *buf
}

func (t *Table[K, S]) restoreInMemory(m *Map[S], rows []*checkpoint.Row) error {
	var (
		images [lookAhead]image
		hashes [lookAhead]uint64
		buf    []byte
		entry  Entry[S]
	)
	for chunk := range slices.Chunk(rows, lookAhead) {
		for i, row := range chunk {
			images[i] = imageOf(mapKey(row, t.Nested, &buf))
			hashes[i] = m.expect(images[i])
		}
		for i, row := range chunk {
			entry = Entry[S]{Exists: len(row.Value) > 0, Time: row.Time}
			e := &entry
			if row.Deleted {
				e = nil
			} else if e.Exists {
				if err := t.States.Decode(row.Value, &e.State); err != nil {
					return t.keyError(row.Key, err)
				}
			}
			key := mapKey(row, t.Nested, &buf)
			m.restore(m.locate(images[i], hashes[i], key), images[i], key, e)
		}
	}
	return nil
}

func (t *Table[K, S]) mapKeyError(key []byte, err error) error {
	if t.Nested {
		key, _ = SplitSubKey(key)
	}
	return t.keyError(key, err)
}

// keyError says which key's state an error is about.
func (t *Table[K, S]) keyError(encoded []byte, err error) error {
	if key, bad := t.Keys.Decode(encoded); bad == nil {
		return fmt.Errorf("state of key %#v: %w", key, err)
	}
	return fmt.Errorf("state of key %q: %w", encoded, err)
}

// Sorted yields the entries of all partitions in key order. A key is valid
// until the next one.
//
//go:noinline
func (t *Table[K, S]) Sorted() iter.Seq2[[]byte, Entry[S]] {
	return func(yield func([]byte, Entry[S]) bool) {
		var heads cursors[S]
		for _, m := range t.maps {
			next, stop := iter.Pull2(m.Sorted())
			defer stop()
			if c := (&cursor[S]{next: next}); c.advance() {
				heap.Push(&heads, c)
			}
		}
		for len(heads) > 0 && yield(heads[0].key, heads[0].entry) {
			if heads[0].advance() {
				heap.Fix(&heads, 0)
			} else {
				heap.Pop(&heads)
			}
		}
	}
}

type cursor[S any] struct {
	next  func() ([]byte, Entry[S], bool)
	key   []byte
	entry Entry[S]
}

func (c *cursor[S]) advance() (ok bool) {
	c.key, c.entry, ok = c.next()
	return ok
}

// cursors is a heap with the least key first.
type cursors[S any] []*cursor[S]

func (h cursors[S]) Len() int           { return len(h) }
func (h cursors[S]) Less(i, j int) bool { return bytes.Compare(h[i].key, h[j].key) < 0 }
func (h cursors[S]) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursors[S]) Push(c any)        { *h = append(*h, c.(*cursor[S])) }

func (h *cursors[S]) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
