package staterdd

import (
	"math/bits"
	"slices"
)

const (
	leastRadixSort = 24 // keys; fewer are compared
	digitBits      = 11
	digits         = 3
	indexBits      = 64 - digits*digitBits
	indexMask      = 1<<indexBits - 1
)

// words returns the three numbers that a key sorts by, short of its rest.
func (k *listedKey) words() [3]uint64 {
	return [3]uint64{uint64(k.rank) ^ 1<<63, k.prefix.head, k.prefix.tail}
}

// sortPart sorts keys by the first 33 bits in which they differ, and then each
// run of ties in the same way. Those bits and a key's index make one word, which
// is far cheaper to move than the key. order is scratch, and may be nil.
func (l *keyList) sortPart(keys []listedKey, order []uint64) {
	var runs []bitRun
	if len(keys) >= leastRadixSort && len(keys) <= indexMask {
		runs = differingBits(keys, make([]bitRun, 0, 16))
	}
	if len(runs) == 0 {
		slices.SortFunc(keys, l.compare)
		return
	}
	if order == nil {
		order = make([]uint64, len(keys))
	}
	for i := range keys {
		words, packed := keys[i].words(), uint64(0)
		for _, r := range runs {
			packed = packed<<(r.width&63) | words[r.word]>>(r.shift&63)&(1<<(r.width&63)-1)
		}
		order[i] = packed<<indexBits | uint64(i)
	}
	sortByHighBits(order)
	permute(keys, order)
	for start, end := 0, 1; start < len(keys); end++ {
		if end < len(keys) && order[end]>>indexBits == order[start]>>indexBits {
			continue
		}
		if end-start > 1 {
			l.sortPart(keys[start:end], order[start:end])
		}
		start = end
	}
}

// bitRun is some neighbouring bits in one of a key's words.
type bitRun struct{ word, shift, width uint8 }

// differingBits appends the most significant bits that are not the same in all
// keys, as many as fit beside an index.
func differingBits(keys []listedKey, runs []bitRun) []bitRun {
	var rank, head, tail uint64
	for i, first := 1, &keys[0]; i < len(keys); i++ {
		k := &keys[i]
		rank, head, tail = rank|uint64(k.rank^first.rank), head|(k.prefix.head^first.prefix.head), tail|(k.prefix.tail^first.prefix.tail)
	}
	room := 64 - indexBits
	for word, mask := range [3]uint64{rank, head, tail} {
		for mask != 0 && room > 0 {
			top := bits.Len64(mask)
			width := min(bits.LeadingZeros64(^(mask << (64 - top))), room)
			runs = append(runs, bitRun{uint8(word), uint8(top - width), uint8(width)})
			mask, room = mask&(1<<(top-width)-1), room-width
		}
	}
	return runs
}

// sortByHighBits sorts words by what is above their index.
func sortByHighBits(words []uint64) {
	if len(words) < 1<<digitBits/4 {
		slices.Sort(words)
		return
	}
	from, to := words, make([]uint64, len(words))
	for shift := indexBits; shift < 64; shift += digitBits {
		var next [1 << digitBits]uint32
		for _, w := range from {
			next[w>>shift%(1<<digitBits)]++
		}
		total := uint32(0)
		for digit, count := range next {
			next[digit], total = total, total+count
		}
		for _, w := range from {
			at := &next[w>>shift%(1<<digitBits)]
			to[*at] = w
			*at++
		}
		from, to = to, from
	}
	copy(words, from)
}

// permute moves to each place i the key whose index order[i] has, cycle by cycle.
func permute(keys []listedKey, order []uint64) {
	for start := range keys {
		held, i := keys[start], start
		for {
			from := int(order[i] & indexMask)
			order[i] = order[i]&^indexMask | uint64(i)
			if from == start {
				break
			}
			keys[i], i = keys[from], from
		}
		keys[i] = held
	}
}
