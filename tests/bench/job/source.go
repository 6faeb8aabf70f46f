package job

import (
	"context"
	"encoding/binary"

	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/tests/bench/kit"
)

// Record is a workload's key and value.
type Record = dstream.Pair[string, int64]

// Source gives a workload's batches, each made by two tasks.
type Source struct {
	Workload *kit.Workload
	// Last is the number of the last batch.
	Last int64
	// Live makes batches wait for their ticks.
	Live bool
	// BeforeBatch, if set, is called before each batch is planned.
	BeforeBatch func(batch int64)

	planned int64
}

const tasks = 2

// Open goes on after the stored batch.
func (s *Source) Open(_ context.Context, info dstream.SourceInfo) error {
	s.planned, _ = binary.Varint(info.Position)
	return nil
}

// Bounded is the opposite of Live.
func (s *Source) Bounded() bool { return !s.Live }

// Close does nothing.
func (*Source) Close() error { return nil }

// Plan takes the next batch. A split is its task's number and then the batch's.
func (s *Source) Plan(context.Context, dstream.Limit) (dstream.Range, error) {
	if s.planned >= s.Last {
		return dstream.Range{End: true}, nil
	}
	if s.planned++; s.BeforeBatch != nil {
		s.BeforeBatch(s.planned)
	}
	r := dstream.Range{Next: binary.AppendVarint(nil, s.planned), End: s.planned == s.Last}
	for part := range byte(tasks) {
		r.Splits = append(r.Splits, dstream.Split{Data: append([]byte{part}, r.Next...)})
	}
	return r, nil
}

// Read makes one task's half of a batch.
func (s *Source) Read(_ context.Context, split dstream.Split, out *dstream.Collector[Record]) error {
	batch, _ := binary.Varint(split.Data[1:])
	return s.Workload.Records(batch, int64(split.Data[0]), tasks, func(key string, value int64) {
		out.Emit(0, Record{Key: key, Value: value})
	})
}
