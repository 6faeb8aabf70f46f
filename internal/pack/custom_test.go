package pack

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
)

// kept holds on to the bytes that it is given.
type kept struct{ b []byte }

func (k *kept) MarshalBinary() ([]byte, error) { return k.b, nil }
func (k *kept) UnmarshalBinary(b []byte) error { k.b = b; return nil }

type streamed struct{ counts map[string]string }

func (s streamed) EncodeMsgpack(e *msgpack.Encoder) error  { return e.Encode(s.counts) }
func (s *streamed) DecodeMsgpack(d *msgpack.Decoder) error { return d.Decode(&s.counts) }

type verbatim struct{ b []byte }

func (v verbatim) MarshalMsgpack() ([]byte, error)  { return v.b, nil }
func (v *verbatim) UnmarshalMsgpack(b []byte) error { v.b = b; return nil }

// label can only be written as text, so it is stored as the number that it is.
type label int

func (label) MarshalText() ([]byte, error) { return []byte("label"), nil }

type letters map[byte]bool

func (l letters) MarshalText() (b []byte, _ error) {
	for c := range l {
		b = append(b, c)
	}
	return b, nil
}

func (l letters) UnmarshalText(b []byte) error {
	for _, c := range b {
		l[c] = true
	}
	return nil
}

func TestTypesEncodeThemselves(t *testing.T) {
	agrees(t, map[int]kept{1: {[]byte("abc")}})
	agrees(t, []*streamed{{map[string]string{"a": "1", "b": "2", "c": "3"}}, nil})
	agrees(t, pair[verbatim, int]{verbatim{[]byte{0x92, 1, 2}}, 3})
	agrees(t, struct{ kept }{kept{[]byte("promoted")}})
	survives(t, []letters{{'a': true}, {}, nil})
	survives(t, label(7))
}

type (
	stamped struct {
		time.Time
		N int
	}
	// overriding and generic declare the methods that time.Time would promote.
	overriding struct {
		time.Time
		n byte
	}
	generic[T any] struct {
		time.Time
		n byte
	}
)

func (o overriding) MarshalBinary() ([]byte, error)  { return []byte{o.n}, nil }
func (o *overriding) UnmarshalBinary(b []byte) error { o.n = b[0]; return nil }
func (g generic[T]) MarshalBinary() ([]byte, error)  { return []byte{g.n}, nil }
func (g *generic[T]) UnmarshalBinary(b []byte) error { g.n = b[0]; return nil }

func TestPromotedMethodsDoNotHideOtherFields(t *testing.T) {
	at := time.Unix(1e9, 0).UTC()
	survives(t, stamped{at, 7})
	survives(t, struct {
		stamped
		*time.Time
		M int
	}{stamped{at, 7}, nil, 8})
	agrees(t, overriding{n: 7})
	agrees(t, generic[int]{n: 7})
	assert.Contains(t, refusal[struct {
		kept
		N int
	}](t), "field kept is unexported")
}

type failing struct{}

func (failing) MarshalText() ([]byte, error) { return nil, io.ErrShortWrite }
func (*failing) UnmarshalText([]byte) error  { panic(errors.New("boom")) }

func TestFaultsInOwnMethodsAreErrors(t *testing.T) {
	_, err := codecFor[pair[int, failing]](t).Append(nil, new(pair[int, failing]))
	require.ErrorIs(t, err, io.ErrShortWrite)
	assert.ErrorContains(t, err, "field Value: pack.failing's own codec")
	assert.Contains(t, rejection[failing](t, "x"), "panicked: boom")
	for _, b := range [][]byte{nil, {1, 2}, {0x92, 1}} {
		_, err = codecFor[verbatim](t).Append(nil, &verbatim{b})
		assert.ErrorContains(t, err, "exactly one msgpack value")
	}
}
