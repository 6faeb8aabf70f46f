package pack

import (
	"encoding/json"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type (
	fixed    = pair[scalars, [2]time.Time]
	ownCodec = pair[map[netip.Addr]streamed, []*verbatim]
)

func addSeeds(f *testing.F) {
	r := rand.New(rand.NewPCG(7, 8))
	f.Add(encoded(f, nested{Words: []string{"a"}, Next: &nested{Counts: map[string]int{"b": 1}}}))
	f.Add(encoded(f, ownCodec{map[netip.Addr]streamed{netip.IPv6Loopback(): {map[string]string{"a": "b"}}}, []*verbatim{{[]byte{1}}}}))
	for range 3 {
		f.Add(encoded(f, draw[int32](r)))
		f.Add(encoded(f, draw[fixed](r)))
		f.Add(encoded(f, draw[awkward](r)))
	}
}

// checker returns a test that Decode accepts just what the reflective path
// does, with the same result, and that the result is stable when stored again.
func checker[T any](f *testing.F) func(*testing.T, []byte) {
	c := codecFor[T](f)
	return func(t *testing.T, b []byte) {
		var v, reflected, back T
		err := c.Decode(b, &v)
		require.Equal(t, decode(b, c.plan, reflect.ValueOf(&reflected).Elem()) == nil, err == nil)
		if err != nil {
			require.ErrorIs(t, err, ErrMalformed)
			return
		}
		first, err := c.Append(nil, &v)
		if err != nil {
			require.ErrorContains(t, err, "stored alike") // one instant twice, in equal zones
			return
		}
		require.NoError(t, c.Decode(first, &back))
		for _, same := range []*T{&reflected, &back} {
			again, err := c.Append(nil, same)
			require.NoError(t, err)
			require.Equal(t, first, again)
		}
	}
}

func FuzzDecode(f *testing.F) {
	addSeeds(f)
	checks := []func(*testing.T, []byte){checker[int32](f), checker[fixed](f), checker[nested](f), checker[awkward](f), checker[ownCodec](f)}
	f.Fuzz(func(t *testing.T, b []byte) {
		for _, check := range checks {
			check(t, b)
		}
	})
}

func FuzzJSON(f *testing.F) {
	addSeeds(f)
	types := []*node{codecFor[nested](f).plan, codecFor[awkward](f).plan, codecFor[ownCodec](f).plan}
	f.Fuzz(func(t *testing.T, b []byte) {
		for _, n := range types {
			out, err := JSON(describe(n), b)
			if err != nil {
				require.ErrorIs(t, err, ErrMalformed)
			} else if len(b) < 5000 { // encoding/json has its own limit on nesting
				require.True(t, json.Valid(out), "%s", out)
			}
		}
	})
}
