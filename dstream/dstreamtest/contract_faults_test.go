package dstreamtest

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
)

// sliceSource reads a slice, with one fault or none.
type sliceSource struct {
	fault   string
	records *[]string
	next    int
	planned bool
}

func (s *sliceSource) Bounded() bool { return true }
func (s *sliceSource) Close() error  { return nil }

func (s *sliceSource) Open(_ context.Context, info dstream.SourceInfo) error {
	if info.Position != nil && s.fault != "forgets" {
		s.next = int(info.Position[0])
	}
	return nil
}

func (s *sliceSource) Plan(_ context.Context, limit dstream.Limit) (r dstream.Range, err error) {
	n := min(len(*s.records)-s.next, limit.Records)
	if s.fault != "ignores bytes" {
		n = min(n, max(1, int(limit.Bytes)/contractRecordSize))
	}
	if n > 0 {
		r.Splits = []dstream.Split{{Data: []byte{byte(s.next), byte(s.next + n)}}}
	}
	s.next, s.planned = s.next+n, true
	r.Next, r.End = []byte{byte(s.next)}, s.next == len(*s.records)
	return r, nil
}

func (s *sliceSource) Read(_ context.Context, split dstream.Split, out *dstream.Collector[string]) error {
	records := slices.Clone((*s.records)[split.Data[0]:split.Data[1]])
	if s.fault == "replays in another order" && !s.planned {
		slices.Reverse(records)
	}
	for i, record := range records {
		out.Emit(int64(i), record)
	}
	return nil
}

func TestSourceContractFindsFaults(t *testing.T) {
	for fault, want := range map[string][]string{
		"none":                     nil,
		"forgets":                  {"ResumesWhereItStopped", "GivesABatchAgainAfterACrash"},
		"ignores bytes":            {"KeepsToTheByteLimit", "TakesARecordThatIsOverTheByteLimit"},
		"replays in another order": {"GivesABatchAgainAfterACrash"},
	} {
		var broken []string
		for _, rule := range sourceRules {
			var records []string
			if rule.check(&sourceTrial{dir: t.TempDir(), SourceFixture: SourceFixture{
				Stream: func(ssc *dstream.Context) *dstream.DStream[string] {
					return dstream.FromSource[string](ssc, &sliceSource{fault: fault, records: &records})
				},
				Add: func(more []string) error {
					records = append(records, more...)
					return nil
				},
			}}) != nil {
				broken = append(broken, rule.name)
			}
		}
		require.Equal(t, want, broken, fault)
	}
}

// sliceSink appends to a slice, with one fault or none.
type sliceSink struct {
	fault, job string
	last       uint64
	records    []string
}

func (s *sliceSink) Close() error { return nil }

func (s *sliceSink) Open(_ context.Context, info dstream.SinkInfo) error {
	ahead := s.last > info.Next || s.last == info.Next && !info.InDoubt
	if s.fault != "takes any job" && s.last > 0 && (s.job != info.JobID || ahead) {
		return dstream.ErrOutputConflict
	}
	return nil
}

func (s *sliceSink) Write(_ context.Context, rdd dstream.RDD[string], batch dstream.Batch) error {
	switch {
	case batch.Number <= s.last && s.fault != "repeats":
		return nil
	case s.fault == "is not atomic":
		for record := range rdd.All() {
			s.records = append(s.records, record)
		}
	default:
		s.records = append(s.records, rdd.Collect()...)
	}
	s.job, s.last = batch.JobID, batch.Number
	return nil
}

func TestSinkContractFindsFaults(t *testing.T) {
	for fault, want := range map[string][]string{
		"none":          nil,
		"repeats":       {"IgnoresARetryOfWhatItHas", "IgnoresABatchInDoubtThatItHas"},
		"is not atomic": {"FinishesABatchThatWasCutShort"},
		"takes any job": {"RefusesAnotherJob", "RefusesACheckpointThatIsBehind"},
	} {
		var broken []string
		for _, rule := range sinkRules {
			sink := &sliceSink{fault: fault}
			if trySink(SinkFixture{
				Sink: func() dstream.Sink[string] { return sink },
				Read: func() ([]string, error) { return sink.records, nil },
			}, rule.runs) != nil {
				broken = append(broken, rule.name)
			}
		}
		require.Equal(t, want, broken, fault)
	}
}
