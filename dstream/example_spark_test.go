package dstream_test

import (
	"context"
	"log"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/statespec"
)

// A job ported from Spark: words of the last minute, and totals for all time.
func Example_portedFromSpark() {
	ssc := dstream.NewContext(time.Second, dstream.WithCheckpointDir("checkpoint"))
	words := dstream.FlatMap(dstream.SocketTextStream(ssc, "localhost:9999"), strings.Fields)
	ones := dstream.MapToPair(words, func(word string) (string, int64) { return word, 1 })

	add := func(a, b int64) int64 { return a + b }
	dstream.ReduceByKeyAndWindow(ones, add, time.Minute, 10*time.Second).Print(10)

	spec := statespec.Function(func(word string, n int64, total *statespec.State[int64]) (dstream.Pair[string, int64], bool) {
		sum := total.GetOrElse(0) + n
		if !total.IsTimingOut() {
			total.Update(sum)
		}
		return dstream.Pair[string, int64]{Key: word, Value: sum}, true
	}).Timeout(time.Hour)
	dstream.MapWithState(ones, spec).Print(10)

	if err := ssc.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func TestSparkPageShowsThePortedExample(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(text)
	}
	_, shown, found := strings.Cut(read("../docs/spark.md"), "```go")
	require.True(t, found)
	shown, _, _ = strings.Cut(shown, "```")
	squeezed := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	require.Contains(t, squeezed(read("example_spark_test.go")), "{ "+squeezed(shown)+" }")
}
