package dstream_test

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/trackstate/trackstate/dstream"
)

// salesOf returns a keyed stream with a batch for each text, such as "tea=2 jam=5".
func salesOf(ssc *dstream.Context, batches ...string) *dstream.DStream[dstream.Pair[string, int]] {
	var queued [][]string
	for _, batch := range batches {
		queued = append(queued, strings.Fields(batch))
	}
	return dstream.MapToPair(dstream.QueueStream(ssc, dstream.QueueOf(queued...)), func(sale string) (string, int) {
		item, text, _ := strings.Cut(sale, "=")
		amount, _ := strconv.Atoi(text)
		return item, amount
	})
}

func ExampleMapValues() {
	ssc := dstream.NewContext(time.Second)
	sales := salesOf(ssc, "tea=2 jam=5 tea=3")
	printBatches(ssc, dstream.MapValues(sales, func(n int) int { return 10 * n }))
	// Output:
	// [{tea 20} {jam 50} {tea 30}]
}

func ExampleFlatMapValues() {
	ssc := dstream.NewContext(time.Second)
	sales := salesOf(ssc, "tea=2 jam=5")
	printBatches(ssc, dstream.FlatMapValues(sales, func(n int) []int { return []int{n, -n} }))
	// Output:
	// [{tea 2} {tea -2} {jam 5} {jam -5}]
}

func ExampleReduceByKey() {
	ssc := dstream.NewContext(time.Second, dstream.WithPartitions(1))
	sales := salesOf(ssc, "tea=2 jam=5 tea=3")
	printBatches(ssc, dstream.ReduceByKey(sales, func(a, b int) int { return a + b }))
	// Output:
	// [{tea 5} {jam 5}]
}

func ExampleCombineByKey() {
	ssc := dstream.NewContext(time.Second, dstream.WithPartitions(1))
	sales := salesOf(ssc, "tea=2 jam=5 tea=3")
	type mean struct{ sum, count int }
	sums := dstream.CombineByKey(sales,
		func(n int) mean { return mean{n, 1} },
		func(m mean, n int) mean { return mean{m.sum + n, m.count + 1} },
		func(a, b mean) mean { return mean{a.sum + b.sum, a.count + b.count} })
	printBatches(ssc, dstream.MapValues(sums, func(m mean) float64 { return float64(m.sum) / float64(m.count) }))
	// Output:
	// [{tea 2.5} {jam 5}]
}

func ExampleGroupByKey() {
	ssc := dstream.NewContext(time.Second, dstream.WithPartitions(1))
	sales := salesOf(ssc, "tea=2 jam=5 tea=3")
	printBatches(ssc, dstream.GroupByKey(sales))
	// Output:
	// [{tea [2 3]} {jam [5]}]
}

func ExampleCountByValue() {
	ssc := dstream.NewContext(time.Second, dstream.WithPartitions(1))
	words := dstream.QueueStream(ssc, dstream.QueueOf(strings.Fields("to be or not to be")))
	printBatches(ssc, dstream.CountByValue(words))
	// Output:
	// [{to 2} {be 2} {or 1} {not 1}]
}

func ExampleCogroup() {
	ssc := dstream.NewContext(time.Second, dstream.WithPartitions(1))
	sales := salesOf(ssc, "tea=2 jam=5 tea=3")
	stock := salesOf(ssc, "tea=40 oil=10")
	printBatches(ssc, dstream.Cogroup(sales, stock))
	// Output:
	// [{tea {[2 3] [40]}} {jam {[5] []}} {oil {[] [10]}}]
}

func ExampleJoin() {
	ssc := dstream.NewContext(time.Second, dstream.WithPartitions(1))
	sales := salesOf(ssc, "tea=2 jam=5 tea=3")
	stock := salesOf(ssc, "tea=40 oil=10")
	printBatches(ssc, dstream.Join(sales, stock))
	// Output:
	// [{tea {2 40}} {tea {3 40}}]
}

func ExampleLeftOuterJoin() {
	ssc := dstream.NewContext(time.Second, dstream.WithPartitions(1))
	sales := salesOf(ssc, "tea=2 jam=5 tea=3")
	stock := salesOf(ssc, "tea=40 oil=10")
	left := dstream.MapValues(dstream.LeftOuterJoin(sales, stock), func(j dstream.Joined[int, dstream.Optional[int]]) string {
		return fmt.Sprint(j.Left, " of ", j.Right.OrElse(0))
	})
	printBatches(ssc, left)
	// Output:
	// [{tea 2 of 40} {tea 3 of 40} {jam 5 of 0}]
}

func ExampleRightOuterJoin() {
	ssc := dstream.NewContext(time.Second, dstream.WithPartitions(1))
	sales := salesOf(ssc, "tea=2 jam=5 tea=3")
	stock := salesOf(ssc, "tea=40 oil=10")
	printBatches(ssc, dstream.RightOuterJoin(sales, stock))
	// Output:
	// [{tea {{2 true} 40}} {tea {{3 true} 40}} {oil {{0 false} 10}}]
}

func ExampleFullOuterJoin() {
	ssc := dstream.NewContext(time.Second, dstream.WithPartitions(1))
	sales := salesOf(ssc, "jam=5")
	stock := salesOf(ssc, "oil=10")
	printBatches(ssc, dstream.FullOuterJoin(sales, stock))
	// Output:
	// [{jam {{5 true} {0 false}}} {oil {{0 false} {10 true}}}]
}

func ExampleJoinTable() {
	ssc := dstream.NewContext(time.Second)
	sales := salesOf(ssc, "tea=2 jam=5 tea=3")
	aisles := map[string]string{"tea": "drinks"}
	printBatches(ssc, dstream.JoinTable(sales, aisles))
	// Output:
	// [{tea {2 drinks}} {tea {3 drinks}}]
}

func ExampleLeftOuterJoinTable() {
	ssc := dstream.NewContext(time.Second)
	sales := salesOf(ssc, "tea=2 jam=5 tea=3")
	aisles := map[string]string{"tea": "drinks"}
	placed := dstream.MapValues(dstream.LeftOuterJoinTable(sales, aisles), func(j dstream.Joined[int, dstream.Optional[string]]) string {
		return j.Right.OrElse("other")
	})
	printBatches(ssc, placed)
	// Output:
	// [{tea drinks} {jam other} {tea drinks}]
}

func ExampleUpdateStateByKey() {
	ssc := dstream.NewContext(time.Second, dstream.WithPartitions(1))
	sales := salesOf(ssc, "tea=2 tea=3", "jam=4", "tea=1")
	stock := dstream.UpdateStateByKey(sales, func(sold []int, left int, _ bool) (int, bool) {
		for _, n := range sold {
			left -= n
		}
		return left, left > 0 // an item that is sold out is removed
	}).InitialState(map[string]int{"tea": 10, "jam": 4})
	printBatches(ssc, stock)
	// Output:
	// [{jam 4} {tea 5}]
	// [{tea 5}]
	// [{tea 4}]
}

func ExampleUpdateStateByKeyWithTime() {
	ssc := contextAtZero()
	sales := salesOf(ssc, "tea=2", "jam=4", "")
	recent := dstream.UpdateStateByKeyWithTime(sales, func(now time.Time, _ string, sold []int, last time.Time, _ bool) (time.Time, bool) {
		if len(sold) > 0 {
			last = now
		}
		return last, now.Sub(last) < 2*time.Second
	})
	printBatches(ssc, dstream.MapValues(recent, time.Time.Second))
	// Output:
	// [{tea 1}]
	// [{tea 1} {jam 2}]
	// [{jam 2}]
}
