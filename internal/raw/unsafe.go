//go:build !purego

package raw

import (
	"reflect"
	"unsafe"
)

// Direct reports whether this build reaches memory directly: unexported fields
// are accessible and nothing allocates.
const Direct = true

// Ref points to a value.
type Ref struct{ p unsafe.Pointer }

// To returns a Ref to *v.
func To[T any](v *T) Ref { return Ref{unsafe.Pointer(v)} }

// Of returns a Ref to an addressable value.
func Of(v reflect.Value) Ref { return Ref{unsafe.Pointer(v.UnsafeAddr())} }

// Get reads the value at p, whose underlying type must be V's.
func Get[V Scalar](r Ref, p *Place) V { return *(*V)(unsafe.Add(r.p, p.offset)) }

// Set writes the value at p, whose underlying type must be V's.
func Set[V Scalar](r Ref, p *Place, v V) { *(*V)(unsafe.Add(r.p, p.offset)) = v }

// Bytes returns the byte array at p as a slice that shares its memory.
func Bytes(r Ref, p *Place) []byte { return unsafe.Slice((*byte)(unsafe.Add(r.p, p.offset)), p.size) }

// Int reads the signed integer at p, of any width.
func Int(r Ref, p *Place) int64 {
	switch at := unsafe.Add(r.p, p.offset); p.size {
	case 8:
		return *(*int64)(at)
	case 4:
		return int64(*(*int32)(at))
	case 2:
		return int64(*(*int16)(at))
	default:
		return int64(*(*int8)(at))
	}
}

// Uint reads the unsigned integer at p, of any width.
func Uint(r Ref, p *Place) uint64 {
	switch at := unsafe.Add(r.p, p.offset); p.size {
	case 8:
		return *(*uint64)(at)
	case 4:
		return uint64(*(*uint32)(at))
	case 2:
		return uint64(*(*uint16)(at))
	default:
		return uint64(*(*uint8)(at))
	}
}

// SetInteger writes the low bits of v to the signed or unsigned integer at p.
func SetInteger(r Ref, p *Place, v uint64) {
	switch at := unsafe.Add(r.p, p.offset); p.size {
	case 8:
		*(*uint64)(at) = v
	case 4:
		*(*uint32)(at) = uint32(v)
	case 2:
		*(*uint16)(at) = uint16(v)
	default:
		*(*uint8)(at) = uint8(v)
	}
}

// Prefetch starts bringing *v and the two values after it into the cache, or as
// much of them as three cache lines hold.
func Prefetch[T any](v *T) { prefetch(uintptr(unsafe.Pointer(v)), min(64, unsafe.Sizeof(*v)*3/2)) }

// PrefetchAfter starts bringing the memory a little way past *v into the cache,
// for code that is filling a slice.
func PrefetchAfter[T any](v *T) { prefetch(uintptr(unsafe.Pointer(v))+256, 0) }

// PrefetchText starts bringing the first bytes of the string at p into the cache.
func PrefetchText[T any](v *T, p *Place) {
	prefetch(*(*uintptr)(unsafe.Add(unsafe.Pointer(v), p.offset)), 0)
}
