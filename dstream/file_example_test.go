package dstream_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/trackstate/trackstate/dstream"
)

func printEachRecord[T any](_ context.Context, rdd dstream.RDD[T], _ dstream.Batch) error {
	for record := range rdd.All() {
		fmt.Println(record)
	}
	return nil
}

func ExampleTextFileStream() {
	ssc := dstream.NewContext(time.Second)
	lines := dstream.TextFileStream(ssc, "../go.mod") // add dstream.Follow() for a log
	dstream.Filter(lines, func(line string) bool { return strings.HasPrefix(line, "module") }).
		ForeachRDD(printEachRecord)
	if err := ssc.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: module github.com/trackstate/trackstate
}

func ExampleTableReaderStream() {
	type sale struct {
		Shop   string
		Day    time.Time
		Amount float64 `csv:"net amount"`
	}
	saved := "Sales report\r\n\r\nShop;Day;Net Amount\r\nBonn;31.01.2024;1.234,50\r\n"

	ssc := dstream.NewContext(time.Second)
	dstream.TableReaderStream[sale](ssc, strings.NewReader(saved)).ForeachRDD(printEachRecord)
	if err := ssc.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: {Bonn 2024-01-31 00:00:00 +0000 UTC 1234.5}
}

func ExampleRow() {
	saved := `{"user":{"name":"ann"},"bytes":9007199254740993}` + "\n" + `{"user":{"name":"bob"},"bytes":null}`

	ssc := dstream.NewContext(time.Second)
	rows := dstream.TableReaderStream[dstream.Row](ssc, strings.NewReader(saved), dstream.Columns("user.name", "bytes"))
	known := dstream.Filter(rows, func(r dstream.Row) bool { return !r.Cell("bytes").Missing() })
	dstream.TryMap(known, func(r dstream.Row) (string, error) {
		n, err := r.Cell("bytes").Int()
		return fmt.Sprint(r.Cell("user.name"), " sent ", n), err
	}).ForeachRDD(printEachRecord)
	if err := ssc.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: ann sent 9007199254740993
}

func ExampleParseJSON() {
	type click struct {
		Page   string
		Millis int `json:"ms,omitempty"`
	}
	ssc := dstream.NewContext(time.Second, dstream.WithSkipBadRecords())
	messages := dstream.QueueStream(ssc, dstream.QueueOf([]string{`{"page":"/a","ms":12}`, `{"page":`, `{"page":"/b"}`}))
	dstream.ParseJSON[click](messages).ForeachRDD(printEachRecord)
	if err := ssc.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// {/a 12}
	// {/b 0}
}
