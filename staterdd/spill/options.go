package spill

import (
	"fmt"
	"math"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

// leastMemory is what the store takes under a smaller limit.
const leastMemory = 2 << 20

func (s *store) options() *pebble.Options {
	memory := max(s.memory, leastMemory)
	memTable := min(memory/4, 64<<20)
	o := &pebble.Options{
		FS: s.fs, Logger: logger{s}, FormatMajorVersion: pebble.FormatNewest,
		DisableWAL: true, DisableConsistencyCheck: true, MaxManifestFileSize: 256 << 10,
		CacheSize: memory, MemTableSize: uint64(memTable), // memtables count against the cache
		LBaseMaxBytes: 64 << 20,
		// Writers wait in awaitCompactions instead, where a failure can wake them.
		L0StopWritesThreshold: math.MaxInt32,
		EventListener: &pebble.EventListener{
			BackgroundError: s.fail,
			DataCorruption:  func(info pebble.DataCorruptionInfo) { s.fail(info.Details) },
			FlushEnd:        func(pebble.FlushInfo) { s.unflushed.Store(0); s.reshaped() },
			CompactionEnd:   func(pebble.CompactionInfo) { s.reshaped() },
		},
	}
	o.Experimental.ReadSamplingMultiplier = -1
	o.TargetFileSizes[0] = 4 << 20
	o.Levels[0] = pebble.LevelOptions{FilterPolicy: bloom.FilterPolicy(10), IndexBlockSize: 32 << 10}
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	return o
}

// logger keeps Pebble from printing, and from ending the process.
type logger struct{ store *store }

func (logger) Infof(string, ...any)  {}
func (logger) Errorf(string, ...any) {}

func (l logger) Fatalf(format string, args ...any) { l.store.fail(fmt.Errorf(format, args...)) }
