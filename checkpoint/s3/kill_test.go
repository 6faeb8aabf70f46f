package s3

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/checkpoint"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/internal/killtest"
)

func filesToDirectory(args []string, options ...dstream.Option) (*dstream.Context, error) {
	url, in, out := args[0], args[1], args[2]
	store, err := Open(context.Background(), url, through(direct))
	if err != nil {
		return nil, err
	}
	ssc := dstream.NewContext(time.Second, append(options, dstream.WithCheckpointStore(store))...)
	killtest.Totals(dstream.TextFileStream(ssc, in)).SaveTo(dstream.LinesDir(out, ".txt", func(dst []byte, result string) ([]byte, error) {
		killtest.Writing()
		return append(dst, result...), nil
	}))
	return ssc, nil
}

func restartableFake(t *testing.T) (endpoint string, stop, start func()) {
	var server *http.Server
	fake, address := newFake(), "127.0.0.1:0"
	start = func() {
		listener, err := net.Listen("tcp", address)
		require.NoError(t, err)
		server, address = &http.Server{Handler: fake}, listener.Addr().String()
		go func(s *http.Server) { _ = s.Serve(listener) }(server)
	}
	stop = func() { require.NoError(t, server.Close()) }
	start()
	t.Cleanup(stop)
	return "http://" + address, stop, start
}

// restartableSeaweed runs .ci/s3 again on other ports, so that killing the service
// disturbs no other test.
func restartableSeaweed(t *testing.T) (endpoint string, stop, start func()) {
	port, err := strconv.Atoi(os.Getenv("TRACKSTATE_S3_PORT"))
	if err != nil || os.Getenv("TRACKSTATE_S3_ENDPOINT") == "" || os.Getenv("TRACKSTATE_LONG") != "1" {
		t.Skip("source .ci/s3 and set TRACKSTATE_LONG=1 to kill and restart SeaweedFS")
	}
	port += 8
	shell := exec.Command("bash")
	shell.Env, shell.Stderr = append(os.Environ(), fmt.Sprint("TRACKSTATE_S3_PORT=", port)), os.Stderr
	commands, err := shell.StdinPipe()
	require.NoError(t, err)
	stdout, err := shell.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, shell.Start())
	t.Cleanup(func() {
		require.NoError(t, commands.Close())
		require.NoError(t, shell.Wait())
	})
	statuses := bufio.NewScanner(stdout)
	run := func(command string) {
		fmt.Fprintf(commands, "{ %s; } >&2; echo $?\n", command)
		require.True(t, statuses.Scan(), command)
		require.Equal(t, "0", statuses.Text(), command)
	}
	run("trap stop_s3 EXIT; . ../../.ci/s3")
	return fmt.Sprint("http://127.0.0.1:", port), func() { run("s3_kill") }, func() { run("s3_start") }
}

func TestFilesToADirectoryAreExactThroughSIGKILLsAndRestartsOfTheService(t *testing.T) {
	t.Parallel() // mostly it waits for the service
	for name, service := range map[string]func(*testing.T) (string, func(), func()){"fake": restartableFake, "real": restartableSeaweed} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			endpoint, stop, start := service(t)
			url, in, out := "s3://"+testBucket+"/job?endpoint="+endpoint, t.TempDir(), t.TempDir()
			for i, records := range slices.Collect(slices.Chunk(killtest.Input(), 1000)) {
				require.NoError(t, os.WriteFile(filepath.Join(in, fmt.Sprintf("%03d.txt", i)), []byte(strings.Join(records, "\n")), 0o600))
			}

			killtest.Trial{Args: []string{url, in, out}, Stop: stop, Start: start, Secret: testSecret}.Run(t)

			var results []string
			files, err := filepath.Glob(filepath.Join(out, "[^.]*.txt"))
			require.NoError(t, err)
			for _, file := range files {
				text, err := os.ReadFile(file)
				require.NoError(t, err)
				results = append(results, strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")...)
			}
			killtest.RequireExact(t, results)

			store, err := Open(t.Context(), url, through(direct))
			require.NoError(t, err)
			report, err := checkpoint.Verify(t.Context(), store)
			require.NoError(t, err)
			require.Empty(t, report.Problems)
		})
	}
}
