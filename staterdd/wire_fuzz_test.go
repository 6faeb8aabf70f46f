package staterdd

import (
	"errors"
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/internal/wire"
)

// FuzzWire requires that whatever decodes comes back the same from its own encoding.
func FuzzWire(f *testing.F) {
	values, err1 := wire.For(reflect.TypeFor[string]())
	byText, err2 := RecordWire[string, string]()
	byNumber, err3 := RecordWire[int64, string]()
	require.NoError(f, errors.Join(err1, err2, err3))
	wires := map[reflect.Type]wire.Wire{
		reflect.TypeFor[[]string]():                 values,
		reflect.TypeFor[[]Record[string, string]](): byText,
		reflect.TypeFor[[]Record[int64, string]]():  byNumber,
	}
	f.Add([]byte("\x02\xa1a\x01\xa0"))
	f.Add([]byte("\x03the\x02\x02\xa1a\x11seventeen letters\x01\x01\xa0"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for slice, w := range wires {
			records, again := reflect.New(slice).Elem(), reflect.New(slice).Elem()
			if w.Decode(records, data) != nil {
				continue
			}
			encoded, err := w.Append(nil, records)
			require.NoError(t, err)
			require.NoError(t, w.Decode(again, encoded))
			require.Equal(t, records.Interface(), again.Interface())
		}
	})
}
