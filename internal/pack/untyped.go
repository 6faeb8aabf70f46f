package pack

import (
	"reflect"

	"github.com/trackstate/trackstate/internal/raw"
	"github.com/trackstate/trackstate/internal/schema"
)

// Untyped writes the bytes that a [Codec] writes, for a type that is known only
// at run time. The values that it is given must be addressable.
type Untyped struct {
	plan   *node
	direct program
}

// NewUntyped vets t and builds its codec.
func NewUntyped(t reflect.Type) (*Untyped, error) {
	plan, err := vet(t)
	if err != nil {
		return nil, err
	}
	return &Untyped{plan, compile(plan)}, nil
}

// Type describes the codec's type.
func (c *Untyped) Type() schema.Type { return describe(c.plan) }

// Append appends v's encoding to dst.
func (c *Untyped) Append(dst []byte, v reflect.Value) ([]byte, error) {
	if c.direct != nil {
		return c.direct.append(dst, raw.Of(v)), nil
	}
	return encode(dst, c.plan, v)
}

// Decode replaces v with the value that b encodes.
func (c *Untyped) Decode(b []byte, v reflect.Value) error {
	if v.SetZero(); c.direct != nil && c.direct.decode(b, raw.Of(v)) {
		return nil
	}
	v.SetZero()
	return decode(b, c.plan, v)
}
