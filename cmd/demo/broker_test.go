package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
)

func TestResultsGoThroughKafkaOnce(t *testing.T) {
	fake, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, "counts"), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "ann", "se/cret"))
	require.NoError(t, err)
	defer fake.Close()
	url := "kafka://ann:se%2Fcret@" + fake.ListenAddrs()[0] + "/counts?sasl=scram-sha-256"
	write := []string{"wordcount", "--verbose", "--input", tempFile(t, "a b a\na\n"), "--output", url}
	dir := "--checkpoint-dir=" + t.TempDir()
	for range 2 {
		got := demo(t, "", append(write, dir)...)
		require.Equal(t, exitOK, got.status, got.stderr)
		assert.NotContains(t, got.stderr, "cret")
	}
	stranger := demo(t, "", write...)
	assert.Equal(t, exitFailed, stranger.status)
	assert.Contains(t, stranger.stderr, "?id=NAME")

	got := demo(t, "", "stats", "--input", url, "--key", "key", "--value", "count", "--final")
	assert.Equal(t, `{"key":"a","count":3,"missing":0,"sum":6,"min":1,"max":3}
{"key":"b","count":1,"missing":0,"sum":1,"min":1,"max":1}
`, got.stdout, got.stderr)
	assert.NotContains(t, got.stderr, "warning")
	assert.Contains(t, demo(t, "", "stats", "--input", url, "--value", "cuont", "--final").stderr, `"cuont"; one has the fields ["key" "count"]`)
}

func TestWrongURLIsRefusedWithoutItsPassword(t *testing.T) {
	for args, says := range map[string]string{
		"--input kafka://ann:secret@127.0.0.1:1":                "kafka://BROKER/TOPIC",
		"--input nats://ann:100%secret@127.0.0.1:1/a":           "write a % in it as %25",
		"--input kafka://127.0.0.1:1/t?password=secret":         "the URL takes allow-data-loss, group",
		"--input kafka://ann:secret@127.0.0.1:1/t?sasl=gssapi":  "want plain",
		"--input nats://ann:secret@127.0.0.1:1/a?retry-for=now": "wrong value for retry-for",
		"--input amqp://ann:secret@127.0.0.1:1/a":               "unknown scheme",
		"--input tcp://ann:secret@127.0.0.1:1":                  "want HOST:PORT",
		"--output nats://ann:secret@127.0.0.1:1/a.*":            "wildcard",
		"--checkpoint-dir s3://ann:secret@bucket/job":           "AWS_ACCESS_KEY_ID",
		"kafka://ann:secret@127.0.0.1:1/t":                      "--input",
	} {
		got := demo(t, "a\n", append([]string{"wordcount"}, strings.Fields(args)...)...)
		assert.NotEqual(t, exitOK, got.status, args)
		assert.Contains(t, got.stderr, says)
		assert.NotContains(t, got.stderr, "secret")
	}
}
