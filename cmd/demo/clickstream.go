package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/statespec"
)

const (
	clickInterval = 250 * time.Millisecond
	clickBatches  = 30
)

// clickstream is the bare demo: visits to a made-up shop. A checkout removes a
// visit, and an idle one times out, so that markers of both kinds pile up.
type clickstream struct {
	timeout time.Duration
	follow  bool
}

type visit struct{ Pages int }

// ending is how a visit ended.
type ending struct {
	Pages      int
	CheckedOut bool
}

func (*clickstream) describe() (name, summary, example string) {
	return "", "Track visits in a generated clickstream, and show the state batch by batch", "--checkpoint-multiplier 5"
}

func (c *clickstream) register(fs *pflag.FlagSet) {
	fs.DurationVar(&c.timeout, "timeout", 3*clickInterval, "end a visit that has been idle for longer than this")
	fs.BoolVar(&c.follow, "follow", false, fmt.Sprintf("go on until Ctrl-C instead of ending after %d batches", clickBatches))
}

func trackVisit(_ string, page string, state *statespec.State[visit]) (ending, bool) {
	v, _ := state.Get()
	switch {
	case state.IsTimingOut():
		return ending{Pages: v.Pages}, true
	case page == "/checkout":
		state.Remove()
		return ending{Pages: v.Pages + 1, CheckedOut: true}, true
	}
	state.Update(visit{Pages: v.Pages + 1})
	return ending{}, false
}

func (c *clickstream) run(j *job) error {
	table := &batchTable{job: j}
	options := []dstream.Option{dstream.WithListener(dstream.Listener{OnStart: table.start, OnBatch: table.row})}
	if !j.durable {
		dir, err := os.MkdirTemp("", "trackstate-demo-")
		if err != nil {
			return err
		}
		j.cleanups = append(j.cleanups, func() error { return os.RemoveAll(dir) })
		options = append(options, dstream.WithCheckpointDir(dir))
	}
	ssc, err := j.newContext(options...)
	if err != nil {
		return err
	}
	clicks := dstream.FromSource[dstream.Pair[string, string]](ssc, &clickSource{endless: c.follow})
	spec := statespec.Function(trackVisit).Name("visits").Timeout(c.timeout).PromptTimeouts()
	dstream.MapWithState(clicks, spec).ForeachRDD(table.count)
	return j.runContext(ssc)
}

// batchTable prints a line for each batch.
type batchTable struct {
	job       *job
	checkouts int
	err       error
}

func (t *batchTable) start(dstream.StartInfo) {
	_, t.err = fmt.Fprint(t.job.stdout, `Each visitor to a made-up shop has a state. A checkout removes it, and so does a timeout.
Either leaves a marker, which stays until the state is serialized for a checkpoint.

batch  clicks  checkouts  timed out  keys  markers
`)
}

func (t *batchTable) count(_ context.Context, rdd dstream.RDD[ending], _ dstream.Batch) error {
	t.checkouts = 0
	for e := range rdd.All() {
		if e.CheckedOut {
			t.checkouts++
		}
	}
	return dstream.Permanent(t.err)
}

func (t *batchTable) row(info dstream.BatchInfo) {
	const markersPerMark, widest = 8, 40
	op := info.Operators[0]
	remark := strings.Repeat("#", min(widest, (op.Markers+markersPerMark-1)/markersPerMark))
	if info.Checkpointed {
		remark = fmt.Sprintf("checkpoint: %d markers evicted, %d bytes", op.Evicted, info.CheckpointBytes)
	}
	line := fmt.Sprintf("%5d  %6d  %9d  %9d  %4d  %7d  %s", info.Number, info.Records, t.checkouts, op.TimedOut, op.Keys, op.Markers, remark)
	_, t.err = fmt.Fprintln(t.job.stdout, strings.TrimRight(line, " "))
}

// clickSource makes up clicks. A split is a number, from which the same clicks
// can be made again, so nothing else has to be journaled.
type clickSource struct {
	endless    bool
	next, last uint64
}

func (*clickSource) Kind() string  { return "clicks" }
func (*clickSource) Bounded() bool { return false }
func (*clickSource) Close() error  { return nil }

func (s *clickSource) Open(_ context.Context, info dstream.SourceInfo) error {
	s.next, _ = binary.Uvarint(info.Position)
	s.last = s.next + clickBatches
	return nil
}

func (s *clickSource) Plan(context.Context, dstream.Limit) (dstream.Range, error) {
	s.next++
	at := binary.AppendUvarint(nil, s.next)
	return dstream.Range{Splits: []dstream.Split{{Label: "click", Data: at}}, Next: at, End: !s.endless && s.next == s.last}, nil
}

// Read draws visitors from a range of numbers that moves on with each batch, so
// that new visitors keep coming and old ones fall silent.
func (*clickSource) Read(_ context.Context, split dstream.Split, out *dstream.Collector[dstream.Pair[string, string]]) error {
	const newPerBatch, present, checkoutOneIn = 20, 120, 25
	batch, _ := binary.Uvarint(split.Data)
	random := rand.New(rand.NewPCG(batch, 0))
	for i := range 160 + random.Int64N(80) {
		page := fmt.Sprintf("/item/%d", random.IntN(50))
		if random.IntN(checkoutOneIn) == 0 {
			page = "/checkout"
		}
		visitor := fmt.Sprintf("visitor-%d", batch*newPerBatch+random.Uint64N(present))
		out.Emit(i, dstream.Pair[string, string]{Key: visitor, Value: page})
	}
	return nil
}
