package staterdd

import (
	"encoding/binary"
	"iter"
)

// A map has three ranges of its store. Numbers in keys are big-endian.
//
//	rows     'r' | map | key           -> row
//	changes  'c' | map | pass | key    -> row, if changed since pass began
//	times    't' | map | time | key    -> nothing, for each entry not in memory
//
//	row      flags | uvarint pass | varint time | msgpack state, if it exists
//
// A pass runs from one Serialize to the next; a row that has not changed since
// an earlier one has pass 0. A key's slot in memory overrides its row.
const (
	rowSpace    = 'r'
	changeSpace = 'c'
	timeSpace   = 't'

	spaceLen   = 1 + 4
	batchBytes = 64 << 10
)

// disk is the part of a map that has spilled, as bytes.
type disk struct {
	*account // nil in a map without a limit

	timed         bool // entries expire, and so have their times filed
	used          bool // there may be rows
	keys, markers int  // that are not in memory
	changed       int  // of those, the ones that the next Serialize writes
	listed        bool // the pass has rows in the range of changes
	pass          uint64
	earliest      int64 // no time on disk is earlier
	rowBytes      int64 // the mean size of a row, with its key
	filter        filter
	// version rises whenever a key leaves memory, so that its row may differ
	// from what an open cursor has.
	version       uint64
	reads, misses int64

	// Each range has its own batch, which keeps the keys in one rising.
	rows, changes, times Batch
	key                  []byte
}

// mayHave reports whether a key that is not in memory could be on disk.
func (d *disk) mayHave(hash uint64) bool { return d.keys+d.markers > 0 && d.filter.mayHave(hash) }

// mayHaveRow is mayHave for a key that is in memory, and may have left a row.
func (d *disk) mayHaveRow(hash uint64) bool { return d.used && d.filter.mayHave(hash) }

func (d *disk) appendSpace(dst []byte, space byte) []byte {
	return binary.BigEndian.AppendUint32(append(dst, space), d.id)
}

// bounds returns the first key of a range, and the first after it.
func (d *disk) bounds(space byte) (from, to []byte) {
	return d.appendSpace(nil, space), binary.BigEndian.AppendUint32([]byte{space}, d.id+1)
}

func (d *disk) appendRowKey(dst, key []byte) []byte {
	return append(d.appendSpace(dst, rowSpace), key...)
}

func (d *disk) appendChangeKey(dst []byte, pass uint64, key []byte) []byte {
	return append(binary.BigEndian.AppendUint64(d.appendSpace(dst, changeSpace), pass), key...)
}

func (d *disk) appendTimeKey(dst []byte, time int64, key []byte) []byte {
	return append(binary.BigEndian.AppendUint64(d.appendSpace(dst, timeSpace), uint64(time+NoTime)), key...)
}

func splitTimeKey(stored []byte) (time int64, key []byte) {
	return int64(binary.BigEndian.Uint64(stored[spaceLen:])) - NoTime, stored[spaceLen+8:]
}

// row is a slot as it is stored.
type row struct {
	meta  int64
	pass  uint64
	state []byte
}

func (r row) marked() bool { return r.meta&flagsMarker != 0 }

func appendRowHead(dst []byte, meta int64, pass uint64) []byte {
	dst = binary.AppendUvarint(append(dst, byte(meta&flagsKind)), pass)
	return binary.AppendVarint(dst, meta>>8)
}

func parseRow(value []byte) row {
	pass, n := binary.Uvarint(value[1:])
	time, width := binary.Varint(value[1+n:])
	return row{meta: time<<8 | int64(value[0]), pass: pass, state: value[1+n+width:]}
}

// in returns one of the batches, with room for another change.
func (d *disk) in(batch *Batch) Batch {
	if *batch != nil && (*batch).Len() >= batchBytes {
		d.commit(batch)
	}
	if *batch == nil {
		*batch = d.budget.store.NewBatch()
	}
	return *batch
}

func (d *disk) commit(batch *Batch) {
	if b := *batch; b != nil {
		*batch = nil
		d.check(b.Commit())
	}
}

// flush makes all changes visible to new cursors.
func (d *disk) flush() {
	d.commit(&d.rows)
	d.commit(&d.changes)
	d.commit(&d.times)
}

func (d *disk) setRow(key, value []byte) {
	d.key = d.appendRowKey(d.key[:0], key)
	d.in(&d.rows).Set(d.key, value)
}

func (d *disk) deleteRow(key []byte) {
	d.key = d.appendRowKey(d.key[:0], key)
	d.in(&d.rows).Delete(d.key)
	d.version++
}

func (d *disk) setChange(key, value []byte) {
	d.key = d.appendChangeKey(d.key[:0], d.pass, key)
	d.in(&d.changes).Set(d.key, value)
	d.listed = true
}

// left accounts for an entry or marker that has gone from memory.
func (d *disk) left(key []byte, meta int64, dirty bool) {
	d.count(meta, dirty, 1)
	if time := meta >> 8; d.timed && time < NoTime {
		d.key = d.appendTimeKey(d.key[:0], time, key)
		d.in(&d.times).Set(d.key, nil)
		d.earliest = min(d.earliest, time)
	}
}

// returned undoes left.
func (d *disk) returned(key []byte, meta int64, dirty bool) {
	d.count(meta, dirty, -1)
	if time := meta >> 8; d.timed && time < NoTime {
		d.key = d.appendTimeKey(d.key[:0], time, key)
		d.in(&d.times).Delete(d.key)
	}
}

func (d *disk) count(meta int64, dirty bool, n int) {
	if meta&flagsMarker != 0 {
		d.markers += n
	} else {
		d.keys += n
	}
	if dirty {
		d.changed += n
	}
}

func (d *disk) cursor(from, to []byte) Cursor {
	c, err := d.budget.store.Rows(from, to)
	d.check(err)
	return c
}

func (d *disk) next(c Cursor) (key, value []byte) {
	key, value, err := c.Next()
	d.check(err)
	return key, value
}

// scan yields the stored keys and values in a range.
func (d *disk) scan(from, to []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		c := d.cursor(from, to)
		defer c.Close()
		for {
			if key, value := d.next(c); key == nil || !yield(key, value) {
				return
			}
		}
	}
}

// discard deletes all that the map has stored.
func (d *disk) discard() {
	if !d.used {
		return
	}
	d.flush()
	for _, space := range []byte{rowSpace, changeSpace, timeSpace} {
		d.in(&d.rows).DeleteRange(d.bounds(space))
	}
	d.flush()
}
