package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSparkFlagsAreChecked(t *testing.T) {
	t.Setenv("SPARK_HOME", "")
	onSpark := []string{"--spark-master", "local[2]", "--checkpoint-dir", t.TempDir()}
	for _, c := range []struct {
		args   []string
		status int
		says   string
	}{
		{onSpark, exitFailed, "SPARK_HOME is not set"},
		{onSpark[:2], exitUsage, "--spark-master needs --checkpoint-dir"},
		{[]string{"--spark-conf", "spark.cores.max=1"}, exitUsage, "need --spark-master"},
		{append([]string{"--spark-conf", "cores"}, onSpark...), exitUsage, "want NAME=VALUE"},
		{append([]string{"--memory-limit", "1GiB"}, onSpark...), exitUsage, "does not work on a cluster"},
	} {
		got := demo(t, "a\n", append([]string{"wordcount"}, c.args...)...)
		require.Equal(t, c.status, got.status, got.stderr)
		require.Contains(t, got.stderr, c.says)
	}
}

func TestMaxBatchBytesSizesBatches(t *testing.T) {
	input := tempFile(t, strings.Repeat("123456789\n", 300))
	require.Contains(t, demo(t, "", "wordcount", "--input", input, "--max-batch-bytes", "1kB").stderr, "300 records in 3 batches")
	require.Equal(t, exitUsage, demo(t, "", "wordcount", "--input", input, "--max-batch-bytes", "much").status)
}
