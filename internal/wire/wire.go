// Package wire encodes records for another process that runs the same program.
// Nothing that it writes is stored, so its format may change in any release.
package wire

import (
	"encoding/binary"
	"errors"
	"reflect"
	"slices"

	"github.com/trackstate/trackstate/internal/pack"
)

// Wire carries slices of one type of record. It is safe for concurrent use.
type Wire interface {
	// Append appends the encoding of a slice of records to dst.
	Append(dst []byte, records reflect.Value) ([]byte, error)
	// Decode appends, to the slice that can be set through dst, the records that
	// one call of Append encoded.
	Decode(dst reflect.Value, data []byte) error
}

// ErrCutShort is the error for bytes that end inside a record.
var ErrCutShort = errors.New("a block of records is cut short")

// Values is the wire for a type that a state could have.
type Values struct{ codec *pack.Untyped }

// For returns the wire for records of type t.
func For(t reflect.Type) (Values, error) {
	codec, err := pack.NewUntyped(t)
	return Values{codec}, err
}

// Append implements [Wire].
func (w Values) Append(dst []byte, records reflect.Value) (_ []byte, err error) {
	for i := 0; i < records.Len() && err == nil; i++ {
		dst, err = w.AppendOne(dst, records.Index(i))
	}
	return dst, err
}

// Decode implements [Wire].
func (w Values) Decode(dst reflect.Value, data []byte) (err error) {
	for len(data) > 0 && err == nil {
		n := dst.Len()
		dst.Grow(1)
		dst.SetLen(n + 1)
		data, err = w.DecodeOne(data, dst.Index(n))
	}
	return err
}

// AppendOne appends an addressable value as a field.
func (w Values) AppendOne(dst []byte, value reflect.Value) (_ []byte, err error) {
	start := len(dst)
	if dst, err = w.codec.Append(append(dst, 0), value); err != nil {
		return nil, err
	}
	return CloseField(dst, start), nil
}

// DecodeOne sets value from the field that data starts with.
func (w Values) DecodeOne(data []byte, value reflect.Value) (rest []byte, err error) {
	start, end, err := Field(data)
	if err != nil {
		return nil, err
	}
	return data[end:], w.codec.Decode(data[start:end], value)
}

// CloseField writes, in the byte kept free at start, the length of what follows.
func CloseField(dst []byte, start int) []byte {
	n := len(dst) - start - 1
	if n < 0x80 {
		dst[start] = byte(n)
		return dst
	}
	return slices.Replace(dst, start, start+1, binary.AppendUvarint(nil, uint64(n))...)
}

// Field returns the bounds of the length-prefixed bytes that data starts with.
func Field(data []byte) (start, end int, err error) {
	n, width := binary.Uvarint(data)
	if width <= 0 || n > uint64(len(data)-width) {
		return 0, 0, ErrCutShort
	}
	return width, width + int(n), nil
}
