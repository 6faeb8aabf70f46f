//go:build purego

package raw

import "reflect"

// Direct reports whether this build reaches memory directly: unexported fields
// are accessible and nothing allocates.
const Direct = false

// Ref points to a value.
type Ref struct{ v reflect.Value }

// To returns a Ref to *v.
func To[T any](v *T) Ref { return Ref{reflect.ValueOf(v).Elem()} }

// Of returns a Ref to an addressable value.
func Of(v reflect.Value) Ref { return Ref{v} }

func (r Ref) at(p *Place) reflect.Value {
	v := r.v
	for _, i := range p.path {
		if v.Kind() == reflect.Array {
			v = v.Index(i)
		} else {
			v = v.Field(i)
		}
	}
	return v
}

// Get reads the value at p, whose underlying type must be V's.
func Get[V Scalar](r Ref, p *Place) V { return r.at(p).Convert(reflect.TypeFor[V]()).Interface().(V) }

// Set writes the value at p, whose underlying type must be V's.
func Set[V Scalar](r Ref, p *Place, v V) { r.at(p).Set(reflect.ValueOf(v).Convert(p.Type)) }

// Bytes returns the byte array at p as a slice that shares its memory.
func Bytes(r Ref, p *Place) []byte { return r.at(p).Bytes() }

// Int reads the signed integer at p, of any width.
func Int(r Ref, p *Place) int64 { return r.at(p).Int() }

// Uint reads the unsigned integer at p, of any width.
func Uint(r Ref, p *Place) uint64 { return r.at(p).Uint() }

// SetInteger writes the low bits of v to the signed or unsigned integer at p.
func SetInteger(r Ref, p *Place, v uint64) {
	if at := r.at(p); at.CanInt() {
		at.SetInt(int64(v))
	} else {
		at.SetUint(v)
	}
}

// Prefetch does nothing in this build.
func Prefetch[T any](*T) {}

// PrefetchAfter does nothing in this build.
func PrefetchAfter[T any](*T) {}

// PrefetchText does nothing in this build.
func PrefetchText[T any](*T, *Place) {}
