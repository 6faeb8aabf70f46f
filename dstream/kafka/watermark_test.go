package kafka_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
)

func TestWatermarkWaitsForAPartitionThatHasGivenNothingYet(t *testing.T) {
	c := newCluster(t, 2)
	c.add(0, "nine long")
	config := c.source()
	config.StopAtEnd = false
	ctx, stop := context.WithCancel(t.Context())
	defer stop()

	var watermarks []time.Time // of the batches after the first record
	var records int64
	ssc := dstream.NewContext(10*time.Millisecond, dstream.WithListener(dstream.Listener{OnBatch: func(info dstream.BatchInfo) {
		if records > 0 {
			watermarks = append(watermarks, info.Operators[0].Watermark)
		}
		if records == 2 {
			stop()
		} else if records += info.Records; len(watermarks) == 1 {
			c.add(1, "old")
		}
	}}))
	byLength := func(text string) time.Time { return time.Unix(int64(len(text)), 0) }
	dstream.WithWatermark(values(ssc, config), byLength, 0).ForeachRDD(func(context.Context, dstream.RDD[string], dstream.Batch) error { return nil })
	require.NoError(t, ssc.Run(ctx))
	require.Zero(t, watermarks[0])
	require.EqualValues(t, 3, watermarks[len(watermarks)-1].Unix())
}
