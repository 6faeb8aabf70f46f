package tests

import (
	"bytes"
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/checkpoint"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/internal/vfs"
	"github.com/trackstate/trackstate/scheduler"
)

// FuzzStoredProgress starts a job on a checkpoint whose checksums are sound, but
// in which a planner's bytes, the log of pushed records and the name of a sink's
// mark are arbitrary. The job may refuse it, but must not panic.
func FuzzStoredProgress(f *testing.F) {
	f.Add(uint8(0), []byte(`{"watermark":5,"time":0,"lanes":{"in/":{"greatest":9,"quiet":1}}}`), []byte("\x00\x01\x05"), "job.1")
	f.Add(uint8(0), []byte(`{"lanes":null}`), []byte("\x00\x01\xc1"), "")
	f.Add(uint8(1), []byte("-12"), []byte("\x00\x09\x05"), "job.1+2")
	f.Add(uint8(2), make([]byte, 16), []byte("\x80"), ".")
	f.Fuzz(func(t *testing.T, operator uint8, planner, pushed []byte, mark string) {
		disk := vfs.NewMem()
		ctx := vfs.With(t.Context(), disk)
		require.NoError(t, runPushedWindows(ctx))

		job, err := checkpoint.Open(ctx, checkpoint.Dir("ckpt"), checkpoint.Options{})
		require.NoError(t, err)
		var progress map[string]json.RawMessage
		var operators map[string]map[string]any
		require.NoError(t, json.Unmarshal(job.Manifest().Meta["progress"], &progress))
		require.NoError(t, json.Unmarshal(progress["operators"], &operators))
		operators[[]string{"mark", "unique", "window"}[operator%3]]["planner"] = planner
		progress["operators"], err = json.Marshal(operators)
		require.NoError(t, err)
		meta, err := json.Marshal(progress)
		require.NoError(t, err)
		w, err := job.Begin(ctx)
		require.NoError(t, err)
		w.Commit(0, 0, map[string][]byte{"progress": meta})
		require.NoError(t, job.Wait(ctx))
		require.NoError(t, job.Inbox("in").Append(ctx, 1, pushed))
		require.NoError(t, job.Close())
		_ = vfs.WriteNew(disk, "out/.trackstate-"+mark, bytes.NewReader(nil)) // not every string is a file name

		err = runPushedWindows(ctx)
		t.Log(err)
		require.NotErrorIs(t, err, dstream.ErrPanic)
	})
}

// runPushedWindows starts a job and stops it, which runs what it has been sent.
func runPushedWindows(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ssc := dstream.NewContext(time.Second, dstream.WithCheckpointDir("ckpt"), dstream.WithPartitions(1),
		dstream.WithClock(scheduler.NewManualClock(time.Unix(0, 0))), dstream.WithListener(dstream.Listener{OnStart: func(dstream.StartInfo) { stop() }}))
	in := dstream.PushStream[int64](ssc).Name("in")
	timed := dstream.WithWatermark(in, time.UnixMilli, 0).Name("mark")
	unique := dstream.DropDuplicates(dstream.MapToPair(timed, func(at int64) (int64, stamped) { return at, stamped{} })).Name("unique")
	dstream.Window(dstream.Map(unique, func(p dstream.Pair[int64, stamped]) string { return p.Value.Key }), time.Second, time.Second).
		Name("window").SaveTo(dstream.JSONLinesDir[string]("out"))
	return ssc.Run(ctx)
}
