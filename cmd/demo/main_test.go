package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
)

// outcome is what a run of the demo did.
type outcome struct {
	status         int
	stdout, stderr string
}

// demo runs the command line in this process. An empty stdin is a terminal.
func demo(t *testing.T, stdin string, args ...string) outcome {
	var in io.Reader
	if stdin != "" {
		in = strings.NewReader(stdin)
	}
	var stdout, stderr bytes.Buffer
	status := run(t.Context(), args, in, &stdout, &stderr)
	return outcome{status, stdout.String(), stderr.String()}
}

func tempFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "input")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func randomText(lines int) string {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{" ", " ", "\t", "\u00a0", "\u2003", "a", "b", "The", "é", `"`, `\`, "<", "\x01", "longer-than-fifteen-bytes"}
	var text strings.Builder
	for range lines {
		for range random.IntN(12) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		text.WriteString("\n")
	}
	return text.String()
}

// requireFinalCounts compares --final with a count of the text made here.
func requireFinalCounts(t *testing.T, text string, got outcome) {
	require.Equal(t, exitOK, got.status, got.stderr)
	want, counts := map[string]int64{}, map[string]int64{}
	for _, word := range strings.Fields(text) {
		want[word]++
	}
	var order []string
	for line := range strings.Lines(got.stdout) {
		word, count, err := decodeWordTotal([]byte(line))
		require.NoError(t, err)
		counts[word], order = count, append(order, word)
	}
	require.Equal(t, want, counts)
	require.True(t, slices.IsSorted(order) && len(order) == len(want))
}

func TestWordcountAtAnyBatchSizeAndPartitionCount(t *testing.T) {
	text := randomText(400)
	file := tempFile(t, text)
	for _, c := range [][2]string{{"1", "1"}, {"7", "3"}, {"100000", "64"}} {
		requireFinalCounts(t, text, demo(t, "", "wordcount", "--input", file, "--final", "--max-batch-records", c[0], "--partitions", c[1]))
	}
	requireFinalCounts(t, text, demo(t, text, "wordcount", "--final"))
}

// stopper cancels a run at its first output.
type stopper context.CancelFunc

func (s stopper) Write(p []byte) (int, error) {
	s()
	return len(p), nil
}

func TestWordcountResumesAfterAStop(t *testing.T) {
	text := randomText(400)
	args := []string{"wordcount", "--input", tempFile(t, text), "--checkpoint-dir", t.TempDir(), "--max-batch-records", "150"}
	ctx, cancel := context.WithCancel(t.Context())
	var stderr bytes.Buffer
	require.Equal(t, exitOK, run(ctx, args, nil, stopper(cancel), &stderr))
	assert.Contains(t, stderr.String(), "stopped before the end")

	resumed := demo(t, "", append(args, "--final", "--partitions", "5")...)
	requireFinalCounts(t, text, resumed)
	assert.Contains(t, resumed.stderr, "resumed after batch 1")
	assert.NotContains(t, resumed.stderr, "no new input")

	again := demo(t, "", args...)
	assert.Empty(t, again.stdout)
	assert.Contains(t, again.stderr, "no new input")
	assert.NotContains(t, again.stderr, "\x1b")
}

func TestWordcountTimeoutsAndInitialState(t *testing.T) {
	initial := tempFile(t, "\ufeff"+strings.ReplaceAll(demo(t, "a a a idle\n", "wordcount", "--final").stdout, "\n", "\r\n\r\n"))
	got := demo(t, "", "wordcount", "--input", tempFile(t, "a\na\n"), "--max-batch-records", "1", "--partitions", "1",
		"--initial-state", initial, "--timeout", "0s", "--prompt-timeouts")
	assert.Equal(t, `{"key":"a","count":4}
{"key":"a","count":5}
{"key":"idle","count":1,"timed_out":true}
`, got.stdout)
	assert.Contains(t, got.stderr, "--timeout measures batch time")
}

func TestBadCommandLines(t *testing.T) {
	file := tempFile(t, "a\n")
	for _, c := range []struct {
		args   string
		status int
		says   string
	}{
		{"wordcont", exitUsage, "the commands are wordcount"},
		{"--nope", exitUsage, "unknown flag"},
		{"wordcount", exitUsage, "no input"},
		{"wordcount FILE", exitUsage, "--input"},
		{"wordcount --input FILE --batch-interval 0s", exitUsage, "batch interval"},
		{"wordcount --input FILE --max-batch-records 0", exitUsage, "at least 1"},
		{"wordcount --input FILE --checkpoint-multiplier -1", exitUsage, "multiplier"},
		{"wordcount --input FILE --timeout -1s", exitUsage, "timeout"},
		{"wordcount --input FILE --prompt-timeouts", exitUsage, "needs --timeout"},
		{"wordcount --input FILE --on-bad-record maybe", exitUsage, "fail or skip"},
		{"wordcount --input ftp://x", exitUsage, "unknown scheme"},
		{"wordcount --input FILE.missing", exitFailed, "input.missing"},
		{"wordcount --input FILE --initial-state FILE", exitFailed, "line 1"},
		{"wordcount --input FILE --checkpoint-dir FILE", exitFailed, "checkpoint"},
		{"wordcount --input FILE --checkpoint-dir gs://bucket", exitUsage, "an s3:// URL"},
		{"wordcount --input FILE --checkpoint-dir s3://", exitUsage, "s3://BUCKET/PREFIX"},
	} {
		args := strings.Fields(c.args)
		for i := range args {
			args[i] = strings.Replace(args[i], "FILE", file, 1)
		}
		got := demo(t, "", args...)
		assert.Equal(t, c.status, got.status, c.args)
		assert.Contains(t, got.stderr, c.says, c.args)
		assert.Empty(t, got.stdout, c.args)
	}
}

func TestHelpListsCommandsAndFlags(t *testing.T) {
	assert.Contains(t, demo(t, "", "--help").stdout, "demo wordcount")
	got := demo(t, "", "help", "wordcount")
	assert.Equal(t, exitOK, got.status)
	assert.Contains(t, got.stdout, "--checkpoint-dir DIR")
}

func TestClosedPipeEndsTheRunQuietly(t *testing.T) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer w.Close()
	require.NoError(t, r.Close())
	var stderr bytes.Buffer
	input := strings.NewReader(strings.Repeat("a\n", 1000))
	assert.Equal(t, exitOK, run(t.Context(), []string{"wordcount", "--max-batch-records", "1"}, input, w, &stderr))
	assert.Empty(t, stderr.String())
}

func TestBareDemoShowsMarkersVanishAndLeavesNothing(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	got := demo(t, "", "--batch-interval", "1ms", "--timeout", "3ms")
	require.Equal(t, exitOK, got.status, got.stderr)
	batches := 0
	for line := range strings.Lines(got.stdout) {
		var batch, clicks, checkouts, timedOut, keys, markers int
		if _, err := fmt.Sscan(line, &batch, &clicks, &checkouts, &timedOut, &keys, &markers); err == nil {
			batches++
			assert.Equal(t, batch%10 == 0, markers == 0, line)
			assert.Equal(t, batch%10 == 0, strings.Contains(line, "checkpoint"), line)
		}
	}
	assert.Equal(t, clickBatches, batches)
	left, err := os.ReadDir(temp)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestStatusLineMakesWayOnATerminal(t *testing.T) {
	var out bytes.Buffer
	c := &console{out: &out, terminal: true, width: 20}
	c.setStatus(progressBar(1, 3))
	fmt.Fprintln(c, "message")
	assert.Equal(t, "\r\x1b[K[==========        \r\x1b[Kmessage\n", out.String())
}

func FuzzWordsAndTheirJSON(f *testing.F) {
	f.Add("a  b\tc\u00a0d\x7f \"e\" \xff\v")
	f.Fuzz(func(t *testing.T, line string) {
		words := []string{}
		splitWords(line, func(p dstream.Pair[string, struct{}]) { words = append(words, p.Key) })
		require.Equal(t, strings.Fields(line), words)
		var back string
		require.NoError(t, json.Unmarshal(appendString(nil, line), &back))
		require.Equal(t, string([]rune(line)), back)
	})
}
