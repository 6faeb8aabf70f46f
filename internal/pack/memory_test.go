package pack

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func liveHeap() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties sync.Pools
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

// matchesHeap compares Size with the growth of the heap over about 1 MiB of values.
func matchesHeap[T any](t *testing.T, name string, build func() T) {
	t.Helper()
	c, first := codecFor[T](t), build()
	values := make([]T, 1+(1<<20)/c.Size(&first))
	before := liveHeap()
	for i := range values {
		values[i] = build()
	}
	measured, estimated := liveHeap()-before, 0
	for i := range values {
		estimated += c.Size(&values[i])
	}
	assert.InEpsilon(t, measured, estimated, 0.25, name)
	t.Logf("%s: %.2f", name, float64(estimated)/float64(measured))
}

func mapOf[V any](n int, value func() V) func() map[int]V {
	return func() map[int]V {
		m := map[int]V{}
		for i := range n {
			m[i] = value()
		}
		return m
	}
}

func TestSizeIsCloseToTheHeap(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	word := func() string { return strings.Repeat("x", 17+r.IntN(60)) }
	for _, n := range []int{1, 8, 9, 14, 15, 100, 896, 897, 1800, 20_000, 28_700} {
		matchesHeap(t, fmt.Sprint("string of ", n+16), func() string { return strings.Repeat("x", n+16) })
		matchesHeap(t, fmt.Sprint("set of ", n), mapOf(n, func() struct{} { return struct{}{} }))
		matchesHeap(t, fmt.Sprint("map of ", n), mapOf(n, word))
		matchesHeap(t, fmt.Sprint("slice of ", n), func() (s []string) {
			for range n {
				s = append(s, word())
			}
			return s
		})
	}
	matchesHeap(t, "large map values", mapOf(20, func() (v [40]int) { return v }))
	matchesHeap(t, "pointer", func() *stats { return new(stats) })
	matchesHeap(t, "own codec", func() *big.Int { return new(big.Int).Lsh(big.NewInt(1), 4000) })
	matchesHeap(t, "unexported map", func() streamed { return streamed{map[string]string{word(): word()}} })
}

func TestFlatTypesPointToNothingThatCounts(t *testing.T) {
	assert.True(t, codecFor[pair[time.Time, [2]netip.Addr]](t).Flat())
	assert.Zero(t, codecFor[time.Time](t).Size(new(time.Now())))
	assert.False(t, codecFor[pair[int, string]](t).Flat())
	assert.False(t, codecFor[big.Int](t).Flat())
}

func TestFieldsLeftOutAreNeverFollowed(t *testing.T) {
	type state struct {
		N      int
		Handle map[int]int `msgpack:"-"`
	}
	c, v := codecFor[state](t), state{1, map[int]int{1: 1}}
	assert.Zero(t, c.Size(&v))
	assert.False(t, c.Flat())
	clone, err := c.Clone(&v)
	assert.NoError(t, err)
	assert.Equal(t, state{N: 1}, clone)
	_, shared := Overlap(v, v)
	assert.False(t, shared)
}

func TestOverlapFindsSharedMutableMemory(t *testing.T) {
	s, m, p := make([]int, 4), map[int]int{}, &Base{}
	type holder = pair[any, any]
	for want, values := range map[string][2]any{
		"":          {s[:1], s[3:]},
		"Key":       {holder{Key: m}, []any{m}},
		"Value[1]":  {holder{Value: []*Base{{}, p}}, &p.N},
		"[k].Value": {map[string]holder{"k": {Value: s[:0]}}, holder{Key: s}},
		"Value.abs": {holder{Value: *sharedBig}, sharedBig},
	} {
		path, shared := Overlap(values[0], values[1])
		assert.True(t, shared, want)
		assert.Equal(t, want, path)
	}
	word, at, addr := strings.Repeat("x", 40), time.Now(), netip.MustParseAddr("::1%z")
	for i, values := range [][2]any{
		{nil, nil}, {s[:2:2], s[2:]}, {&p.ID, &p.N}, {m, map[int]int{}}, {[]int{}, []int{}}, {new(struct{}), new(struct{})},
		{[]any{word, at, addr, (*int)(nil)}, []any{word, at, addr, (*int)(nil)}},
	} {
		_, shared := Overlap(values[0], values[1])
		assert.False(t, shared, i)
	}
}

var sharedBig = big.NewInt(1 << 40)
