package dstream_test

import (
	"strings"
	"time"

	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/scheduler"
)

// contextAtZero returns a context whose batches have the times 1s, 2s and so on,
// so that it is known where windows end. It has one partition.
func contextAtZero() *dstream.Context {
	return dstream.NewContext(time.Second, dstream.WithPartitions(1), dstream.WithClock(scheduler.NewManualClock(time.Unix(0, 0))))
}

func ExampleWindow() {
	ssc := contextAtZero()
	numbers := dstream.QueueStream(ssc, dstream.QueueOf([]int{1}, []int{2}, []int{3}, []int{4}, []int{5}))
	printBatches(ssc, dstream.Window(numbers, 3*time.Second, 2*time.Second))
	// Output:
	// [1 2]
	// [2 3 4]
	// [4 5]
}

func ExampleGroupByKeyAndWindow() {
	ssc := contextAtZero()
	sales := salesOf(ssc, "tea=2 jam=5", "tea=3", "", "")
	printBatches(ssc, dstream.GroupByKeyAndWindow(sales, 2*time.Second, time.Second))
	// Output:
	// [{tea [2]} {jam [5]}]
	// [{tea [2 3]} {jam [5]}]
	// [{tea [3]}]
	// []
}

func ExampleCountByWindow() {
	ssc := contextAtZero()
	numbers := dstream.QueueStream(ssc, dstream.QueueOf([]int{1, 2}, []int{3}, nil, nil))
	printBatches(ssc, dstream.CountByWindow(numbers, 2*time.Second, time.Second))
	// Output:
	// [2]
	// [3]
	// [1]
	// [0]
}

func ExampleCountByValueAndWindow() {
	ssc := contextAtZero()
	words := dstream.QueueStream(ssc, dstream.QueueOf(strings.Fields("to be"), strings.Fields("or not to"), nil))
	printBatches(ssc, dstream.CountByValueAndWindow(words, 2*time.Second, time.Second))
	// Output:
	// [{be 1} {to 1}]
	// [{be 1} {not 1} {or 1} {to 2}]
	// [{not 1} {or 1} {to 1}]
}

func ExampleReduceByWindow() {
	ssc := contextAtZero()
	numbers := dstream.QueueStream(ssc, dstream.QueueOf([]int{1, 2}, []int{3}, nil, nil))
	printBatches(ssc, dstream.ReduceByWindow(numbers, func(a, b int) int { return min(a, b) }, 2*time.Second, time.Second))
	// Output:
	// [1]
	// [1]
	// [3]
	// []
}

func ExampleReduceByWindowWithInverse() {
	ssc := contextAtZero()
	numbers := dstream.QueueStream(ssc, dstream.QueueOf([]int{1, 2}, []int{3}, nil, nil))
	add := func(a, b int) int { return a + b }
	subtract := func(a, b int) int { return a - b }
	printBatches(ssc, dstream.ReduceByWindowWithInverse(numbers, add, subtract, 2*time.Second, time.Second))
	// Output:
	// [3]
	// [6]
	// [3]
	// [0]
}

func ExampleReduceByKeyAndWindow() {
	ssc := contextAtZero()
	sales := salesOf(ssc, "tea=2 jam=5", "tea=3", "", "")
	largest := dstream.ReduceByKeyAndWindow(sales, func(a, b int) int { return max(a, b) }, 2*time.Second, time.Second)
	printBatches(ssc, largest.Name("largest sales"))
	// Output:
	// [{jam 5} {tea 2}]
	// [{jam 5} {tea 3}]
	// [{tea 3}]
	// []
}

func ExampleReduceByKeyAndWindowWithInverse() {
	ssc := contextAtZero()
	sales := salesOf(ssc, "tea=2 jam=5", "tea=3", "", "")
	add := func(a, b int) int { return a + b }
	subtract := func(a, b int) int { return a - b }
	sold := func(_ string, total int) bool { return total > 0 }
	printBatches(ssc, dstream.ReduceByKeyAndWindowWithInverse(sales, add, subtract, 2*time.Second, time.Second, sold))
	// Output:
	// [{jam 5} {tea 2}]
	// [{jam 5} {tea 5}]
	// [{tea 3}]
	// []
}
