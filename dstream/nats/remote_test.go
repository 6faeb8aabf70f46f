package nats_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/internal/cluster/clustertest"
)

func TestWorkersOfAClusterFetchTheirOwnMessages(t *testing.T) {
	s, want := newService(t, jetstream.StreamConfig{}), strings.Fields("a b c d e f g")
	s.add(subject, want...)
	var got []string
	build := func(where dstream.Option) *dstream.Context {
		ssc := dstream.NewContext(time.Second, where, dstream.WithCheckpointDir(s.dir), dstream.WithMaxBatchRecords(3))
		texts(ssc, s.source()).ForeachRDD(func(_ context.Context, rdd dstream.RDD[string], _ dstream.Batch) error {
			got = slices.AppendSeq(got, rdd.All())
			return nil
		})
		return ssc
	}
	require.NoError(t, build(clustertest.Cluster{Workers: 2, Faults: 0.2, Launch: build}.Option()).Run(t.Context()))
	require.Equal(t, want, got)
}
