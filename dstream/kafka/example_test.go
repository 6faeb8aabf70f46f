package kafka_test

import (
	"context"
	"log"
	"strconv"
	"time"

	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/kafka"
	"github.com/trackstate/trackstate/statespec"
)

// Count each user's clicks, from one topic to another.
func Example() {
	brokers := []string{"localhost:9092"}
	ssc := dstream.NewContext(time.Second, dstream.WithCheckpointDir("ckpt"))
	clicks := kafka.Stream(ssc, kafka.SourceConfig{Brokers: brokers, Topics: []string{"clicks"}, Group: "click-counter"})
	byUser := dstream.MapToPair(clicks, func(r kafka.Record) (string, int) { return string(r.Key), 1 })
	totals := dstream.MapWithState(byUser, statespec.Function(func(user string, n int, total *statespec.State[int]) (dstream.Pair[string, int], bool) {
		n += total.GetOrElse(0)
		total.Update(n)
		return dstream.Pair[string, int]{Key: user, Value: n}, true
	}))
	totals.SaveTo(kafka.Sink(kafka.SinkConfig{Brokers: brokers, Topic: "totals"}, func(p dstream.Pair[string, int]) (kafka.Record, error) {
		return kafka.Record{Key: []byte(p.Key), Value: []byte(strconv.Itoa(p.Value))}, nil
	}))
	if err := ssc.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}
