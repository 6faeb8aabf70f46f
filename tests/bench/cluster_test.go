package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/spark"
	"github.com/trackstate/trackstate/statespec"
	"github.com/trackstate/trackstate/tests/bench/job"
	"github.com/trackstate/trackstate/tests/bench/kit"
)

var (
	clusterScale = flag.Float64("cluster-scale", 1, "the size of the cluster benchmarks; less than 1 only checks that they work")
	sharedDir    = flag.String("shared-dir", "", "the checkpoint directory, for a benchmark that Spark has started on an executor")
)

// BenchmarkClusterBatch compares the median batch of ten records with the median
// Spark job of no records and as many tasks, after as many again to warm up. It
// also gives the share of state tasks that found their state cached.
func BenchmarkClusterBatch(b *testing.B) {
	const partitions = 16
	master, warm := clusterMaster(b), max(1, int(200**clusterScale))
	w, err := kit.NewWorkload("count", 10.0/500_000, "")
	require.NoError(b, err)
	var (
		log     bytes.Buffer
		batches []float64
		last    = time.Now()
	)
	countOnSpark(b, master, nil, &job.Source{Workload: w, Last: int64(2 * warm)}, new(job.Tally), dstream.WithPartitions(partitions),
		dstream.WithLogger(slog.New(slog.NewJSONHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))),
		dstream.WithListener(dstream.Listener{OnBatch: func(dstream.BatchInfo) {
			batches, last = append(batches, time.Since(last).Seconds()*1000), time.Now()
		}}))
	var cached, loaded float64
	for line := range bytes.Lines(log.Bytes()) {
		var record struct{ Cached, Loaded float64 }
		require.NoError(b, json.Unmarshal(line, &record))
		cached, loaded = cached+record.Cached, loaded+record.Loaded
	}
	ours, empty := kit.Percentile(batches[warm:], 50), kit.Percentile(emptyJobs(b, master, 2*warm, partitions)[warm:], 50)
	b.ReportMetric(ours, "batch-ms")
	b.ReportMetric(empty, "empty-job-ms")
	b.ReportMetric(ours/empty, "batch/empty-job")
	b.ReportMetric(100*cached/(cached+loaded), "%cached")
}

// BenchmarkClusterCount runs count on local[2], and then Spark's own mapWithState
// from the peer kit, which has 8 partitions too.
func BenchmarkClusterCount(b *testing.B) {
	clusterMaster(b)
	b.Setenv("SPARK_CONF_DIR", b.TempDir()) // Spark's defaults, not the test cluster's
	w, err := kit.NewWorkload("count", *clusterScale, "")
	require.NoError(b, err)
	var (
		tally         job.Tally
		warm, durable time.Time
	)
	asThePeer := []spark.Option{spark.Conf("spark.shuffle.compress", "false"), spark.Conf("spark.shuffle.checksum.enabled", "false")}
	countOnSpark(b, "local[2]", asThePeer, &job.Source{Workload: w, Last: kit.Batches}, &tally, dstream.WithPartitions(8),
		dstream.WithListener(dstream.Listener{
			OnBatch: func(info dstream.BatchInfo) {
				if info.Number == kit.WarmUp {
					warm = time.Now()
				}
			},
			OnCheckpoint: func(dstream.CheckpointInfo) { durable = time.Now() },
		}))
	ours := float64(w.PerBatch*(kit.Batches-kit.WarmUp)) / durable.Sub(warm).Seconds()

	var peer kit.Report
	require.NoError(b, json.Unmarshal(outputOf(b, "./run", "spark", "count", "--scale", strconv.FormatFloat(*clusterScale, 'f', -1, 64)), &peer))
	require.Equal(b, peer.Outputs, tally.Outputs.Load())
	require.Equal(b, peer.Checksum, fmt.Sprintf("%016x", tally.Checksum.Load()))
	b.ReportMetric(ours, "records/s")
	b.ReportMetric(float64(peer.RecordsPerSecond), "spark-records/s")
	b.ReportMetric(ours/float64(peer.RecordsPerSecond), "times-spark")
}

func clusterMaster(b *testing.B) string {
	master := os.Getenv("TRACKSTATE_SPARK_MASTER")
	if master == "" && !spark.IsWorker() {
		b.Skip("this needs SPARK_HOME and a cluster; run it under .ci/spark")
	}
	return master
}

type digest struct {
	Outputs  int64
	Checksum uint64
}

// countOnSpark runs count with the outputs digested in their tasks, as the Spark
// peer does. The executors run the calling benchmark too, as far as here.
func countOnSpark(b *testing.B, master string, conf []spark.Option, src *job.Source, tally *job.Tally, options ...dstream.Option) {
	dir := *sharedDir
	if !spark.IsWorker() {
		dir = b.TempDir()
	}
	conf = append(conf, spark.WorkerProgram("", "-test.run=^$", "-test.bench=^"+b.Name()+"$", "-shared-dir="+dir, fmt.Sprint("-cluster-scale=", *clusterScale)))
	ssc := dstream.NewContext(time.Second, append(options, dstream.WithCheckpointDir(dir), spark.WithMaster(master, conf...))...)
	totals := dstream.MapWithState(dstream.FromSource[job.Record](ssc, src),
		statespec.Function(func(key string, value int64, total *statespec.State[int64]) (job.Record, bool) {
			sum := total.GetOrElse(0) + value
			total.Update(sum)
			return job.Record{Key: key, Value: sum}, true
		}))
	dstream.MapPartitions(totals, func(records iter.Seq[job.Record]) iter.Seq[digest] {
		var d digest
		for r := range records {
			d = digest{d.Outputs + 1, d.Checksum + kit.Digest(r.Key, r.Value)}
		}
		return func(yield func(digest) bool) { yield(d) }
	}).ForeachRDD(func(_ context.Context, rdd dstream.RDD[digest], _ dstream.Batch) error {
		for d := range rdd.All() {
			tally.Outputs.Add(d.Outputs)
			tally.Checksum.Add(d.Checksum)
		}
		return nil
	})
	require.NoError(b, ssc.Run(b.Context()))
}

// emptyJobs returns the milliseconds of n jobs that java/EmptyJob.java runs.
func emptyJobs(b *testing.B, master string, n, partitions int) (took []float64) {
	home, dir := os.Getenv("SPARK_HOME"), b.TempDir()
	jar := filepath.Join(dir, "empty.jar")
	outputOf(b, "javac", "-proc:none", "-cp", filepath.Join(home, "jars", "*"), "-d", dir, "java/EmptyJob.java")
	outputOf(b, "jar", "--create", "--file", jar, "-C", dir, "EmptyJob.class")
	out := outputOf(b, filepath.Join(home, "bin", "spark-submit"), "--master", master, "--class", "EmptyJob", jar, strconv.Itoa(n), "2", strconv.Itoa(partitions))
	for _, field := range strings.Fields(string(out)) {
		ms, err := strconv.ParseFloat(field, 64)
		require.NoError(b, err)
		took = append(took, ms)
	}
	return took
}

func outputOf(b *testing.B, program string, args ...string) []byte {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(b.Context(), program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(b, err, "%s", &stderr)
	return out
}
