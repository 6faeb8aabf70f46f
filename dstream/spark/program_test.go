package spark_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/checkpoint"
	"github.com/trackstate/trackstate/checkpoint/s3"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/spark"
	"github.com/trackstate/trackstate/internal/vfs"
	"github.com/trackstate/trackstate/statespec"
)

// TestMain is also the main function of the program that drivers and executors run.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "program" {
		if err := runProgram(os.Args[2]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	if os.Getenv("SPARK_HOME") == "" {
		fmt.Println("note: SPARK_HOME is not set, so the tests on a real Spark are skipped; run them under .ci/spark")
	}
	os.Exit(m.Run())
}

// needCluster skips a test unless .ci/spark has started a cluster, and returns its URL.
func needCluster(t *testing.T) string {
	master := os.Getenv("TRACKSTATE_SPARK_MASTER")
	if master == "" || os.Getenv("SPARK_HOME") == "" {
		t.Skip("this needs SPARK_HOME and a cluster; run it under .ci/spark")
	}
	return master
}

func needVeryLong(t *testing.T) {
	if os.Getenv("TRACKSTATE_LONG") != "2" {
		t.Skip("this takes long; set TRACKSTATE_LONG=2")
	}
}

// program is a running word count from a file to a directory.
type program struct {
	Input, Checkpoint, Output string
	// Master is empty for an embedded run. Conf has Spark properties.
	Master string
	Conf   map[string]string
	// Gate, if set, is a socket that gets each log record, and holds up its sender.
	Gate string
	// OwnSink replaces the directory sink with one on the driver that takes no lock.
	OwnSink bool
	// PanicAt is a word at which the mapping function panics.
	PanicAt string
}

const (
	linesPerBatch = 50
	partitions    = 6
	// patience bounds the waits of a test that is going to fail.
	patience = 5 * time.Minute
)

// newProgram writes an input of so many batches. Each ends in words such as
// "stop-7-12", for batch 7, of which every partition gets some.
func newProgram(t *testing.T, batches int) program {
	dir := t.TempDir()
	p := program{Input: filepath.Join(dir, "input"), Checkpoint: filepath.Join(dir, "checkpoint"), Output: filepath.Join(dir, "output")}
	var text bytes.Buffer
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 2, 2000)
	for batch := 1; batch <= batches; batch++ {
		for range linesPerBatch - 1 {
			fmt.Fprintf(&text, "w%d w%d w%d w%d\n", zipf.Uint64(), zipf.Uint64(), zipf.Uint64(), zipf.Uint64())
		}
		for i := range 8 * partitions {
			fmt.Fprintf(&text, "stop-%d-%d ", batch, i)
		}
		text.WriteString("\n")
	}
	require.NoError(t, os.WriteFile(p.Input, text.Bytes(), 0o600))
	return p
}

func (p program) args() []string {
	text, _ := json.Marshal(p) // these types always encode
	return []string{"program", string(text)}
}

func runProgram(settings string) error {
	var p program
	if err := json.Unmarshal([]byte(settings), &p); err != nil {
		return err
	}
	ctx, release := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer release()
	var options []dstream.Option
	if strings.HasPrefix(p.Checkpoint, "s3://") {
		store, err := s3.Open(ctx, p.Checkpoint)
		if err != nil {
			return err
		}
		options = append(options, dstream.WithCheckpointStore(store))
	}
	if p.Master != "" {
		conf := []spark.Option{spark.StartTimeout(patience)}
		for name, value := range p.Conf {
			conf = append(conf, spark.Conf(name, value))
		}
		options = append(options, spark.WithMaster(p.Master, conf...))
	}
	ssc, _ := p.build(options...)
	return ssc.Run(ctx)
}

var errOfTheUser = errors.New("the user's own error")

func (p program) build(options ...dstream.Option) (*dstream.Context, dstream.StateReader[string, int]) {
	logger := slog.New(slog.DiscardHandler)
	if p.Gate != "" {
		logger = slog.New(gateHandler(p.Gate))
	}
	ssc := dstream.NewContext(time.Second, append([]dstream.Option{
		dstream.WithCheckpointStore(checkpoint.Dir(p.Checkpoint)), dstream.WithCheckpointMultiplier(3), dstream.WithLogger(logger),
		dstream.WithPartitions(partitions), dstream.WithMaxBatchRecords(linesPerBatch),
	}, options...)...)
	words := dstream.FlatMap(dstream.TextFileStream(ssc, p.Input), strings.Fields)
	ones := dstream.MapToPair(words, func(word string) (string, int) { return word, 1 })
	counts := dstream.MapWithState(ones, statespec.Function(func(word string, n int, total *statespec.State[int]) (string, bool) {
		total.Update(total.GetOrElse(0) + n)
		if word == p.PanicAt {
			panic(errOfTheUser)
		}
		if parts := strings.Split(word, "-"); parts[0] == "stop" {
			batch, _ := strconv.Atoi(parts[1])
			logger.Info("in a task", "batch", batch, "pid", os.Getpid(), "parent", os.Getppid())
		}
		return fmt.Sprint(word, " ", total.GetOrElse(0)), true
	}).Name("counts"))
	if p.OwnSink {
		counts.ForeachRDD(p.storeOnce)
	} else {
		counts.SaveAsTextFiles(p.Output, ".txt")
	}
	return ssc, counts.State()
}

// storeOnce stores a batch unless it is there, and then wants it to be the same.
func (p program) storeOnce(_ context.Context, rdd dstream.RDD[string], batch dstream.Batch) error {
	if rdd.IsEmpty() {
		return nil
	}
	if err := os.MkdirAll(p.Output, 0o700); err != nil {
		return err
	}
	path, text := filepath.Join(p.Output, fmt.Sprintf("%06d.txt", batch.Number)), strings.Join(rdd.Collect(), "\n")+"\n"
	if err := vfs.WriteNew(vfs.OS, path, strings.NewReader(text)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	if stored, err := os.ReadFile(path); err != nil || string(stored) != text {
		return dstream.Permanent(errors.Join(errors.New("the batch has come out in two ways"), err))
	}
	return nil
}

// results returns the lines of the committed files, in name order.
func results(t *testing.T, dir, extension string) (lines []string) {
	files, err := filepath.Glob(filepath.Join(dir, "[^.]*"+extension))
	require.NoError(t, err)
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		lines = append(lines, strings.Split(strings.TrimSuffix(string(data), "\n"), "\n")...)
	}
	return lines
}

// requireExactOutput compares the output with that of one embedded run, which it
// checks against the input.
func (p program) requireExactOutput(t *testing.T) {
	plain := program{Input: p.Input, Checkpoint: t.TempDir(), Output: t.TempDir()}
	ssc, _ := plain.build()
	require.NoError(t, ssc.Run(t.Context()))
	want := results(t, plain.Output, ".txt")
	text, err := os.ReadFile(p.Input)
	require.NoError(t, err)
	require.Len(t, want, len(bytes.Fields(text)))
	require.Equal(t, want, results(t, p.Output, ".txt"))
}

// gateHandler sends each record to a socket, and waits for that to hang up.
type gateHandler string

func (gateHandler) Enabled(context.Context, slog.Level) bool { return true }
func (h gateHandler) WithAttrs([]slog.Attr) slog.Handler     { return h }
func (h gateHandler) WithGroup(string) slog.Handler          { return h }

func (h gateHandler) Handle(ctx context.Context, record slog.Record) error {
	conn, err := net.Dial("unix", string(h))
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := slog.NewJSONHandler(conn, nil).Handle(ctx, record); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, conn)
	return err
}
