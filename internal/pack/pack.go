// Package pack stores states as msgpack that vmihailenco/msgpack reads back into
// the same Go type. It follows that library's tags and interfaces, but walks
// values itself, because the library drops unexported fields and narrows
// integers in silence, forgets a time's offset, writes maps in random order,
// overflows the stack on a cycle and trusts the lengths in its input.
//
// A type is vetted and planned once (plan.go, fields.go, custom.go). Types of
// fixed shape then run as a list of steps (direct.go), and all others by
// reflection (encode.go, decode.go). What msgpack cannot say, such as a time's
// offset, follows the value as a second one (notes.go).
package pack

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"sync"

	"github.com/trackstate/trackstate/internal/raw"
	"github.com/trackstate/trackstate/internal/schema"
)

var (
	// ErrUnsupportedType is wrapped by New's error for a type whose values would not come back whole.
	ErrUnsupportedType = errors.New("unsupported type")
	// ErrMalformed is wrapped when bytes do not decode into the expected type.
	ErrMalformed = errors.New("malformed value")
)

// Codec encodes, copies and measures values of type T. It is safe for
// concurrent use. checkpoint.Codec documents the methods in full.
type Codec[T any] struct {
	plan    *node
	direct  program
	integer *step // set if T is a signed integer, the commonest state of all
	layout  *layout
	typ     schema.Type
	scratch sync.Pool // of zero *T, which reflection uses so that the caller's T can stay on the stack
}

// New vets T and builds its codec.
func New[T any]() (*Codec[T], error) {
	t := reflect.TypeFor[T]()
	plan, err := vet(t)
	if err != nil {
		return nil, err
	}
	c := &Codec[T]{plan: plan, direct: compile(plan), layout: layoutOf(t), typ: describe(plan)}
	if plan.op == opInt {
		c.integer = &c.direct[0]
	}
	c.scratch.New = func() any { return new(T) }
	return c, nil
}

func vet(t reflect.Type) (*node, error) {
	plan, err := planner{}.plan(t, "")
	if err != nil {
		return nil, fmt.Errorf("%w %s: %w", ErrUnsupportedType, t, err)
	}
	return plan, nil
}

// Type describes T.
func (c *Codec[T]) Type() schema.Type { return c.typ }

// Append appends *v's encoding to dst. On an error it returns dst at its old length.
func (c *Codec[T]) Append(dst []byte, v *T) ([]byte, error) {
	switch {
	case c.integer != nil:
		return appendInt(dst, raw.Int(raw.To(v), &c.integer.Place)), nil
	case c.direct != nil:
		return c.direct.append(dst, raw.To(v)), nil
	}
	return encode(dst, c.plan, reflect.ValueOf(v).Elem())
}

func encode(dst []byte, n *node, v reflect.Value) ([]byte, error) {
	e := encoder{buf: dst, start: len(dst)}
	if err := e.value(n, v); err != nil {
		return dst, fmt.Errorf("encode %s: %w", n.typ, err)
	}
	if size := len(e.buf) - len(dst); uint64(size) > math.MaxUint32 {
		return dst, fmt.Errorf("encode %s: the value takes %d bytes, and the limit is 4 GiB", n.typ, size)
	}
	return appendNotes(e.buf, e.notes), nil
}

// Decode replaces *v with the value that b encodes, or with zero on an error.
func (c *Codec[T]) Decode(b []byte, v *T) error {
	if s := c.integer; s != nil {
		if class, x, end := readHead(b, 0); end == len(b) && fitsInt(class, x, s.bits) {
			raw.SetInteger(raw.To(v), &s.Place, x)
			return nil
		}
	}
	var zero T
	*v = zero
	if c.direct != nil && c.direct.decode(b, raw.To(v)) {
		return nil
	}
	decoded := c.scratch.Get().(*T)
	err := decode(b, c.plan, reflect.ValueOf(decoded).Elem())
	if err != nil {
		*decoded = zero
	}
	*v, *decoded = *decoded, zero
	c.scratch.Put(decoded)
	return err
}

func decode(b []byte, n *node, v reflect.Value) error {
	c, err := newCursor(b)
	if err == nil {
		d := decoder{cursor: c}
		err = d.value(n, v)
	}
	if err != nil {
		return fmt.Errorf("decode %s: %w: %w", n.typ, ErrMalformed, err)
	}
	return nil
}

// Clone returns a copy of *v that shares no mutable memory with it.
func (c *Codec[T]) Clone(v *T) (T, error) {
	if c.plan.immutable {
		return *v, nil
	}
	var (
		zero, clone T
		walk        cloner
	)
	if err := walk.value(c.plan, reflect.ValueOf(&clone).Elem(), reflect.ValueOf(v).Elem()); err != nil {
		return zero, fmt.Errorf("copy %s: %w", c.plan.typ, err)
	}
	return clone, nil
}

// Flat reports whether, for every T, Size is zero and assignment is a deep copy.
func (c *Codec[T]) Flat() bool { return c.layout == nil && c.plan.immutable }

// Size estimates the heap bytes that *v points to.
func (c *Codec[T]) Size(v *T) int {
	if c.layout == nil {
		return 0
	}
	var (
		zero T
		s    sizer
	)
	held := c.scratch.Get().(*T)
	*held = *v
	size := s.value(c.layout, reflect.ValueOf(held).Elem())
	*held = zero
	c.scratch.Put(held)
	return int(min(size, maxSize))
}
