package staterdd

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/trackstate/trackstate/checkpoint"
	"github.com/trackstate/trackstate/internal/keys"
)

// Wire carries records between two processes that run the same program. It is
// safe for concurrent use.
type Wire[T any] interface {
	// Append appends the encoding of records to dst.
	Append(dst []byte, records []T) ([]byte, error)
	// Decode appends to dst the records that one call of Append encoded.
	Decode(dst []T, data []byte) ([]T, error)
}

// NewWire returns the wire for a [Record], or for a type that a state could have.
func NewWire[T any]() (Wire[T], error) {
	if record, ok := any(new(T)).(interface{ wire() (any, error) }); ok {
		made, err := record.wire()
		if wire, ok := made.(Wire[T]); ok {
			return wire, err
		}
	}
	codec, err := checkpoint.NewCodec[T]()
	return valueWire[T]{codec}, err
}

var errCutShort = errors.New("a block of records is cut short")

type valueWire[T any] struct{ codec *checkpoint.Codec[T] }

func (w valueWire[T]) Append(dst []byte, records []T) (_ []byte, err error) {
	for i := 0; i < len(records) && err == nil; i++ {
		dst, err = w.appendOne(dst, &records[i])
	}
	return dst, err
}

func (w valueWire[T]) appendOne(dst []byte, value *T) (_ []byte, err error) {
	start := len(dst)
	if dst, err = w.codec.Append(append(dst, 0), value); err != nil {
		return nil, err
	}
	return closeField(dst, start), nil
}

func (w valueWire[T]) Decode(dst []T, data []byte) (_ []T, err error) {
	var zero T
	for len(data) > 0 && err == nil {
		dst = append(dst, zero)
		data, err = w.decodeOne(data, &dst[len(dst)-1])
	}
	return dst, err
}

func (w valueWire[T]) decodeOne(data []byte, value *T) (rest []byte, err error) {
	start, end, err := field(data)
	if err != nil {
		return nil, err
	}
	return data[end:], w.codec.Decode(data[start:end], value)
}

// closeField writes, in the byte kept free at start, the length of what follows.
func closeField(dst []byte, start int) []byte {
	n := len(dst) - start - 1
	if n < 0x80 {
		dst[start] = byte(n)
		return dst
	}
	return slices.Replace(dst, start, start+1, binary.AppendUvarint(nil, uint64(n))...)
}

// field returns the bounds of the length-prefixed bytes that data starts with.
func field(data []byte) (start, end int, err error) {
	n, width := binary.Uvarint(data)
	if width <= 0 || n > uint64(len(data)-width) {
		return 0, 0, errCutShort
	}
	return width, width + int(n), nil
}

// recordWire sends a record's key, offset and value. The image of a long key
// holds a hash that is seeded by each process, so it is made again on arrival.
type recordWire[K comparable, V any] struct {
	keys   *keys.Codec[K]
	values valueWire[V]
}

func (*Record[K, V]) wire() (any, error) {
	keyCodec, keyErr := keys.For[K]()
	valueCodec, valueErr := checkpoint.NewCodec[V]()
	return recordWire[K, V]{keyCodec, valueWire[V]{valueCodec}}, errors.Join(keyErr, valueErr)
}

func (w recordWire[K, V]) Append(dst []byte, records []Record[K, V]) (_ []byte, err error) {
	var offset int64
	var short [16]byte
	for i := range records {
		r, start := &records[i], len(dst)
		if dst = append(dst, 0); !r.image.isLong() && !r.image.isFree() {
			dst = append(dst, r.image.shortBytes(&short)...)
		} else if dst, err = w.keys.Append(dst, r.Key); err != nil {
			return nil, err
		}
		dst, offset = binary.AppendVarint(closeField(dst, start), r.Offset-offset), r.Offset
		if dst, err = w.values.appendOne(dst, &r.Value); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

func (w recordWire[K, V]) Decode(dst []Record[K, V], data []byte) ([]Record[K, V], error) {
	// String keys share one allocation, as the words of a line that was read do.
	var text string
	fromString, isString := any(func(s string) string { return s }).(func(string) K)
	if isString {
		text = string(data)
	}
	for offset := int64(0); len(data) > 0; {
		start, end, err := field(data)
		if err != nil {
			return dst, err
		}
		dst = append(dst, Record[K, V]{image: imageOf(data[start:end])})
		r := &dst[len(dst)-1]
		if isString {
			r.Key = fromString(text[len(text)-len(data):][start:end])
		} else if r.Key, err = w.keys.Decode(data[start:end]); err != nil {
			return dst, err
		}
		step, width := binary.Varint(data[end:])
		if width <= 0 {
			return dst, errCutShort
		}
		offset += step
		r.Offset = offset
		if data, err = w.values.decodeOne(data[end+width:], &r.Value); err != nil {
			return dst, err
		}
	}
	return dst, nil
}
