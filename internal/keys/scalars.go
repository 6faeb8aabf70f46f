package keys

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"net/netip"

	"github.com/trackstate/trackstate/internal/schema"
)

const (
	longTag     = 0xF7 // plus n: n bytes follow
	negativeTag = 0x08 // minus n: n bytes follow
	smallBias   = 128  // added to a signed integer that fits between those tags

	endOfString = 0x00
	escape      = 0x01 // followed by the escaped byte plus one
)

// width is the fewest bytes that hold v.
func width(v uint64) int { return (bits.Len64(v) + 7) / 8 }

func appendUint(dst []byte, v uint64) []byte {
	if v <= longTag {
		return append(dst, byte(v))
	}
	n := width(v)
	return appendTagged(dst, longTag+byte(n), v, n)
}

func appendInt(dst []byte, v int64) []byte {
	switch {
	case v > longTag-smallBias:
		n := width(uint64(v))
		return appendTagged(dst, longTag+byte(n), uint64(v), n)
	case v < negativeTag-smallBias:
		n := width(uint64(^v))
		return appendTagged(dst, negativeTag-byte(n), uint64(v), n)
	}
	return append(dst, byte(v+smallBias))
}

// appendTagged appends tag and the low n bytes of v.
func appendTagged(dst []byte, tag byte, v uint64, n int) []byte {
	switch n {
	case 1:
		return append(dst, tag, byte(v))
	case 2:
		return append(dst, tag, byte(v>>8), byte(v))
	case 3:
		return append(dst, tag, byte(v>>16), byte(v>>8), byte(v))
	}
	dst = append(dst, tag)
	for n--; n >= 4; n-- {
		dst = append(dst, byte(v>>(8*n&63)))
	}
	return binary.BigEndian.AppendUint32(dst, uint32(v))
}

func appendBool(dst []byte, v bool) []byte {
	if v {
		return append(dst, 1)
	}
	return append(dst, 0)
}

// appendFloat reports false for NaN.
func appendFloat(dst []byte, f float64, size int) ([]byte, bool) {
	u := math.Float64bits(f)
	if size == 32 {
		u = uint64(math.Float32bits(float32(f))) << 32
	}
	if f < 0 {
		u = ^u
	} else {
		u |= 1 << 63 // which also makes -0 and +0 one key
	}
	if size == 32 {
		return binary.BigEndian.AppendUint32(dst, uint32(u>>32)), !math.IsNaN(f)
	}
	return binary.BigEndian.AppendUint64(dst, u), !math.IsNaN(f)
}

func appendComplex(dst []byte, c complex128, size int) ([]byte, bool) {
	dst, realOK := appendFloat(dst, real(c), size/2)
	dst, imagOK := appendFloat(dst, imag(c), size/2)
	return dst, realOK && imagOK
}

func appendString(dst []byte, s string, last bool) []byte {
	if last {
		return append(dst, s...)
	}
	from := 0
	for i := range len(s) {
		if s[i] <= escape {
			dst = append(append(dst, s[from:i]...), escape, s[i]+1)
			from = i + 1
		}
	}
	return append(append(dst, s[from:]...), endOfString)
}

func appendAddr(dst []byte, a netip.Addr, last bool) []byte {
	switch {
	case a.Is4():
		b := a.As4()
		return append(dst, 4, b[0], b[1], b[2], b[3])
	case a.Is6():
		b := a.As16()
		return appendString(append(append(dst, 6), b[:]...), a.Zone(), last)
	}
	return append(dst, 0)
}

// reader reads scalars back. Anything that is short or not canonical sets bad,
// after which the values it returns mean nothing.
type reader struct {
	rest []byte
	bad  bool
}

func (r *reader) done() bool { return !r.bad && len(r.rest) == 0 }

func (r *reader) require(ok bool) { r.bad = r.bad || !ok }

func (r *reader) take(n int) []byte {
	if n > len(r.rest) {
		r.bad = true
		return nil
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}

// number shifts n big-endian bytes into v.
func (r *reader) number(v uint64, n int) uint64 {
	for _, b := range r.take(n) {
		v = v<<8 | uint64(b)
	}
	return v
}

func (r *reader) byte() int { return int(r.number(0, 1)) }

func (r *reader) bool() bool {
	b := r.byte()
	r.require(b <= 1)
	return b == 1
}

func (r *reader) uint(size int) uint64 {
	tag := r.byte()
	if tag <= longTag {
		return uint64(tag)
	}
	v := r.number(0, tag-longTag)
	r.require(v > longTag && width(v) == tag-longTag && schema.FitsUint(v, size))
	return v
}

func (r *reader) int(size int) (v int64) {
	switch tag := r.byte(); {
	case tag > longTag:
		v = int64(r.number(0, tag-longTag))
		r.require(v > longTag-smallBias && width(uint64(v)) == tag-longTag)
	case tag < negativeTag:
		v = int64(r.number(math.MaxUint64, negativeTag-tag))
		r.require(v < negativeTag-smallBias && width(uint64(^v)) == negativeTag-tag)
	default:
		return int64(tag - smallBias)
	}
	r.require(schema.FitsInt(v, size))
	return v
}

// float reads a float of size 32 or 64.
func (r *reader) float(size int) float64 {
	u, sign := r.number(0, size/8), uint64(1)<<(size-1)
	negative := u&sign == 0
	if negative {
		u = ^u
	} else {
		u ^= sign
	}
	f := math.Float64frombits(u)
	if size == 32 {
		f = float64(math.Float32frombits(uint32(u)))
	}
	r.require(!math.IsNaN(f) && negative == (f < 0))
	return f
}

func (r *reader) string(last bool) string {
	if last {
		return string(r.take(len(r.rest)))
	}
	end := bytes.IndexByte(r.rest, endOfString)
	if end < 0 {
		r.bad = true
		return ""
	}
	b := r.take(end + 1)
	if bytes.IndexByte(b, escape) < 0 {
		return string(b[:end])
	}
	s := make([]byte, 0, end)
	for i := 0; i < end; i++ {
		c := b[i]
		if c == escape {
			i++
			c = b[i] - 1
			r.require(c <= escape)
		}
		s = append(s, c)
	}
	return string(s)
}

func (r *reader) addr(last bool) (a netip.Addr) {
	switch r.byte() {
	case 0:
	case 4:
		a, _ = netip.AddrFromSlice(r.take(4))
	case 6:
		a, _ = netip.AddrFromSlice(r.take(16))
		a = a.WithZone(r.string(last))
	default:
		r.bad = true
	}
	return a
}
