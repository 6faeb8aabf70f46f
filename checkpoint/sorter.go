package checkpoint

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
)

// sorter sorts as many rows as fit in memory. The rows lie in one arena, and what
// is sorted is an index that holds the first bytes of each key, so that most
// comparisons never touch the arena.
type sorter struct {
	arena   rowBlock
	index   []sortEntry
	touched byte // keeps the look-ahead from being optimized away
}

type sortEntry struct {
	high, low uint64 // the key's first prefixSize bytes, padded with zeros
	offset    uint32
	length    uint32 // of the key, or above prefixSize if the prefix is not all
}

const (
	prefixSize    = 16
	sortEntrySize = 24
	lookAhead     = 32
	minRadixSort  = 24
	maxSortMemory = 1 << 30 // keeps offsets within 32 bits
)

// newSorter divides memory between arena and index to suit the rows of inputs.
func newSorter(memory int64, inputs []Segment) *sorter {
	inputs = slices.DeleteFunc(slices.Clone(inputs), Segment.isRun)
	memory = min(memory, maxSortMemory)
	sum := sumSegments(inputs)
	size := sum.RawSize + sum.Rows*6 // in the arena a time is whole, not a difference
	rows := min(sum.Rows, memory/(size/max(sum.Rows, 1)+sortEntrySize)) + 1
	size = min(size+blockSize, memory-rows*sortEntrySize)
	return &sorter{arena: rowBlock{data: make([]byte, 0, max(size, 0))}, index: make([]sortEntry, 0, rows)}
}

func (s *sorter) empty() bool { return len(s.index) == 0 }

func (s *sorter) fits(row *Row) bool {
	return len(s.index) < cap(s.index) && len(s.arena.data)+row.maxSize() <= cap(s.arena.data)
}

func (s *sorter) reset() {
	s.arena.reset()
	s.index = s.index[:0]
}

func (s *sorter) add(row *Row) {
	var prefix [prefixSize]byte
	copy(prefix[:], row.Key)
	entry := sortEntry{
		high: binary.BigEndian.Uint64(prefix[:8]), low: binary.BigEndian.Uint64(prefix[8:]),
		offset: uint32(len(s.arena.data)), length: prefixSize + 1,
	}
	if len(row.Key) <= prefixSize && len(row.Sub) == 0 {
		entry.length = uint32(len(row.Key))
	}
	s.index = append(s.index, entry)
	s.arena.time = 0
	s.arena.add(row)
}

func (s *sorter) load(e sortEntry, row *Row) {
	p := rowParser{data: s.arena.data[e.offset:]}
	p.parse(row)
}

// compare orders by key and sub-key, and then newest first.
func (s *sorter) compare(a, b sortEntry) int {
	switch {
	case a.high != b.high:
		return cmp.Compare(a.high, b.high)
	case a.low != b.low:
		return cmp.Compare(a.low, b.low)
	}
	return cmp.Or(s.compareRest(a, b), cmp.Compare(b.offset, a.offset))
}

func (s *sorter) compareRest(a, b sortEntry) int {
	if a.length <= prefixSize && b.length <= prefixSize {
		return cmp.Compare(a.length, b.length)
	}
	var x, y Row
	s.load(a, &x)
	s.load(b, &y)
	return compareRows(&x, &y)
}

// sort is an in-place radix sort on the first eight bits of the prefix in which
// entries differ. Small groups, and those with one prefix, go by comparison.
func (s *sorter) sort(entries []sortEntry) {
	var high, low uint64
	for _, e := range entries {
		high, low = high|(e.high^entries[0].high), low|(e.low^entries[0].low)
	}
	if len(entries) < minRadixSort || high|low == 0 {
		slices.SortFunc(entries, s.compare)
		return
	}
	shift := max(bits.Len64(cmp.Or(high, low))-8, 0)
	digit := func(e *sortEntry) byte {
		if high != 0 {
			return byte(e.high >> shift)
		}
		return byte(e.low >> shift)
	}
	var next, end [256]int
	for i := range entries {
		end[digit(&entries[i])]++
	}
	for d := 1; d < len(end); d++ {
		next[d], end[d] = end[d-1], end[d-1]+end[d]
	}
	start := 0
	for d := range end {
		for next[d] < end[d] {
			e := &entries[next[d]]
			to := &next[digit(e)]
			*e, entries[*to] = entries[*to], *e
			*to++
		}
		if end[d]-start > 1 {
			s.sort(entries[start:end[d]])
		}
		start = end[d]
	}
}

// sorted returns the newest row of each key and sub-key, in order.
func (s *sorter) sorted() rowSource {
	s.sort(s.index)
	index := slices.CompactFunc(s.index, func(a, b sortEntry) bool {
		return a.high == b.high && a.low == b.low && s.compareRest(a, b) == 0
	})
	var row Row
	return func() (*Row, error) {
		if len(index) == 0 {
			return nil, nil
		}
		if len(index)%lookAhead == 0 {
			for _, e := range index[:lookAhead] {
				s.touched += s.arena.data[e.offset] // so that the cache misses overlap
			}
		}
		s.load(index[0], &row)
		index = index[1:]
		return &row, nil
	}
}
