package pack

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// benchmark times the codec beside the msgpack library, which reuses its
// encoder, decoder and buffers.
func benchmark[T any](b *testing.B, name string, v T) {
	var (
		c, data, buf = codecFor[T](b), encoded(b, v), make([]byte, 0, 1<<16)
		out          T
		w            bytes.Buffer
		r            bytes.Reader
		enc, dec     = msgpack.NewEncoder(&w), msgpack.NewDecoder(&r)
	)
	run := func(op string, f func() error) {
		b.Run(name+"/"+op, func(b *testing.B) {
			b.ReportAllocs()
			for range b.N {
				if err := f(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("append", func() error { _, err := c.Append(buf, &v); return err })
	run("append-library", func() error { w.Reset(); return enc.Encode(&v) })
	run("decode", func() error { return c.Decode(data, &out) })
	run("decode-library", func() error { r.Reset(data); out = *new(T); return dec.Decode(&out) })
	run("size", func() error { c.Size(&v); return nil })
}

func BenchmarkCodec(b *testing.B) {
	counts := map[string]int{}
	for i := range 100 {
		counts[fmt.Sprint("page-", i)] = i
	}
	benchmark(b, "int64", int64(123456))
	benchmark(b, "struct", stats{123456, 1.5, -2, 3})
	benchmark(b, "times", pair[time.Time, time.Time]{time.Now(), time.Now()})
	benchmark(b, "slice", pair[int, []float64]{1, make([]float64, 100)})
	benchmark(b, "map", counts)
}
