package kafka_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/internal/cluster/clustertest"
)

func TestWorkersOfAClusterFetchTheirOwnRecords(t *testing.T) {
	c := newCluster(t, 2)
	c.add(0, numbered("a", 20)...)
	c.add(1, numbered("b", 20)...)
	var got []string
	build := func(where dstream.Option) *dstream.Context {
		ssc := dstream.NewContext(time.Second, where, dstream.WithCheckpointDir(c.dir), dstream.WithMaxBatchRecords(15))
		values(ssc, c.source()).ForeachRDD(func(_ context.Context, rdd dstream.RDD[string], _ dstream.Batch) error {
			got = slices.AppendSeq(got, rdd.All())
			return nil
		})
		return ssc
	}
	require.NoError(t, build(clustertest.Cluster{Workers: 2, Faults: 0.2, Launch: build}.Option()).Run(t.Context()))
	require.ElementsMatch(t, append(numbered("a", 20), numbered("b", 20)...), got)
}
