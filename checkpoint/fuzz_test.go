package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// oneObject is a store that gives the same bytes for every name.
type oneObject struct {
	Store
	data []byte
}

func (o oneObject) Open(context.Context, string) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(o.data)), nil
}

// resealed corrects an object's frame checksums, so that the fuzzer gets past them.
func resealed(seed string, data []byte) []byte {
	data, crc := bytes.Clone(data), crc32.Checksum([]byte(seed), castagnoli)
	for at := headerSize; at+4 <= len(data); {
		end := at + 4 + int(le.Uint32(data[at:])&(1<<24-1))
		if end+4 > len(data) {
			break
		}
		crc = crc32.Update(crc, castagnoli, data[at:end])
		le.PutUint32(data[end:], crc)
		at = end + 4
	}
	return data
}

var fuzzRows = []Row{put("a", strings.Repeat("value", 20)), del("b"), {Key: []byte("c"), Sub: []byte("s"), Time: 12345}}

func FuzzSegment(f *testing.F) {
	ctx, mem := onMem(f)
	s, err := WriteSegment(ctx, Dir(testDir), Origin{Epoch: 1}, slices.Values(fuzzRows))
	require.NoError(f, err)
	f.Add(readFile(f, mem, s.Name))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, data := range [][]byte{data, resealed("name", data)} {
			err := scanSegment(t.Context(), oneObject{data: data}, "name", func(*Row, bool) error { return nil })
			if err != nil && !errors.Is(err, ErrUnknownFormat) {
				require.ErrorIs(t, err, ErrDamaged)
			}
		}
	})
}

func FuzzRows(f *testing.F) {
	var seed rowBlock
	for _, row := range fuzzRows {
		seed.add(&row)
	}
	f.Add(seed.data)
	parseAll := func(data []byte) (s state, rewritten rowBlock) {
		s = state{}
		var row Row
		for p := (rowParser{data: data}); len(p.data) > 0 && p.parse(&row); {
			_ = s.apply([]Row{row})
			rewritten.add(&row)
		}
		return s, rewritten
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		want, block := parseAll(data)
		got, again := parseAll(block.data)
		require.Equal(t, want, got)
		require.Equal(t, block, again)
	})
}

func FuzzManifest(f *testing.F) {
	segment := `{"name":"segment-00000001-00000000-00000001","size":40,"raw_size":9,"rows":2,"deletions":1}`
	f.Add([]byte(`{"batch":1,"tables":[{"name":"t","key":{"kind":"string"},"segments":[` + segment + `,` + segment + `]}],"meta":{"a":"AA=="}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := parseManifest(objectName{kind: manifestObject, number: 1}, data)
		if err != nil {
			require.ErrorIs(t, err, ErrDamaged)
			return
		}
		for _, plan := range planMerges(m.Manifest) {
			s := newSorter(1<<16, plan.inputs)
			require.LessOrEqual(t, cap(s.arena.data)+cap(s.index)*sortEntrySize, 1<<16+sortEntrySize)
		}
	})
}

func FuzzName(f *testing.F) {
	for _, name := range []string{"job", "journal-00000012-00000003", "inbox-1-2-3", "epoch-+0000001", "saved-99999999999999999999"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if name, ok := parseName(text); ok {
			require.Equal(t, text, name.String())
			require.Regexp(t, `^[a-z]+(-[0-9]{8,20}){0,3}$`, text)
		}
	})
}
