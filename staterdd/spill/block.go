package spill

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
)

// blockBytes is the size of a block, unless a row or two are larger.
const blockBytes = 4 << 10

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A block is rows in key order. Its fixed-size numbers are 32 bits, little-endian.
//
//	block   row... | where each row starts | where the last ends | rows | CRC-32C
//	row     uvarint(2 × key length + 1 if deleted) | key | value
type block struct {
	data   []byte
	starts []byte
}

// row is a key with its value, or the news that it has none.
type row struct {
	key, value []byte
	deleted    bool
}

func isIntact(data []byte) bool {
	end := len(data) - 4
	return crc32.Checksum(data[:end], castagnoli) == binary.LittleEndian.Uint32(data[end:])
}

func parseBlock(data []byte) block {
	end := len(data) - 8
	rows := int(binary.LittleEndian.Uint32(data[end:]))
	return block{data, data[end-4*(rows+1) : end]}
}

func (b *block) len() int { return len(b.starts)/4 - 1 }

// encoded returns the bytes of row i.
func (b *block) encoded(i int) []byte {
	both := binary.LittleEndian.Uint64(b.starts[4*i:])
	return b.data[uint32(both) : both>>32]
}

// search returns the first row whose key is not less than key, or b.len().
func (b *block) search(key []byte) int {
	low, high := 0, b.len()
	for low < high {
		if mid := (low + high) / 2; bytes.Compare(keyOf(b.encoded(mid)), key) < 0 {
			low = mid + 1
		} else {
			high = mid
		}
	}
	return low
}

func appendRow(dst []byte, r row) []byte {
	head := 2 * uint64(len(r.key))
	if r.deleted {
		head++
	}
	return append(append(binary.AppendUvarint(dst, head), r.key...), r.value...)
}

func keyOf(encoded []byte) []byte {
	if head := int(encoded[0]); head < 0x80 {
		return encoded[1 : 1+head/2]
	}
	return parseRow(encoded).key
}

func isDeleted(encoded []byte) bool { return encoded[0]&1 != 0 }

func parseRow(encoded []byte) row {
	head, n := binary.Uvarint(encoded)
	return row{encoded[n:][:head/2], encoded[n:][head/2:], isDeleted(encoded)}
}

// builder makes blocks.
type builder struct {
	data, starts []byte
	last         int // where the last row starts
}

func (b *builder) len() int        { return len(b.starts) / 4 }
func (b *builder) size() int       { return len(b.data) + len(b.starts) + 12 }
func (b *builder) lastKey() []byte { return keyOf(b.data[b.last:]) }
func (b *builder) reset()          { b.data, b.starts = b.data[:0], b.starts[:0] }

func (b *builder) add(encoded []byte) {
	b.last = len(b.data)
	b.starts = binary.LittleEndian.AppendUint32(b.starts, uint32(b.last))
	b.data = append(b.data, encoded...)
}

// finish returns the block, which is valid until the next reset.
func (b *builder) finish() []byte {
	end := len(b.data)
	b.data = binary.LittleEndian.AppendUint32(append(b.data, b.starts...), uint32(end))
	b.data = binary.LittleEndian.AppendUint32(b.data, uint32(b.len()))
	b.data = binary.LittleEndian.AppendUint32(b.data, crc32.Checksum(b.data, castagnoli))
	return b.data
}
