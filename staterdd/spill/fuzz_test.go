package spill

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// A block is parsed only after its checksum has passed, so this fuzzes what goes
// into one, and the damage.
func FuzzBlock(f *testing.F) {
	f.Add([]byte("a,,key,"+string(make([]byte, 200))), uint16(3), byte(0x80))
	f.Fuzz(func(t *testing.T, text []byte, at uint16, flip byte) {
		keys := bytes.Split(text, []byte(","))
		slices.SortFunc(keys, bytes.Compare)
		keys = slices.CompactFunc(keys, bytes.Equal)
		rowOf := func(i int) row { return row{keys[i], keys[i/2], i%3 == 0} }
		var b builder
		for i := range keys {
			b.add(appendRow(nil, rowOf(i)))
		}
		data := b.finish()
		require.True(t, isIntact(data))
		parsed := parseBlock(data)
		require.Equal(t, len(keys), parsed.len())
		for i, key := range keys {
			require.Equal(t, i, parsed.search(key))
			require.Equal(t, parsed.encoded(i), appendRow(nil, rowOf(i)))
			require.Equal(t, parsed.encoded(i), appendRow(nil, parseRow(parsed.encoded(i))))
		}
		data[int(at)%len(data)] ^= flip
		require.Equal(t, flip == 0, isIntact(data))
	})
}
