package spark_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnSparkTheDemoGivesWhatItGivesEmbedded(t *testing.T) {
	master, demo := needCluster(t), filepath.Join(t.TempDir(), "demo")
	log, err := exec.Command("go", "build", "-o", demo, "../../cmd/demo").CombinedOutput()
	require.NoError(t, err, "%s", log)

	// run uses relative paths, which have to mean the same on the executors.
	run := func(t *testing.T, stdin []byte, args ...string) (stdout string, files []string) {
		var stderr bytes.Buffer
		cmd := exec.CommandContext(t.Context(), demo, append(args, "--checkpoint-dir", "ckpt", "--partitions", "4", "--checkpoint-multiplier", "3")...)
		cmd.Dir, cmd.Stdin, cmd.Stderr = t.TempDir(), bytes.NewReader(stdin), &stderr
		out, err := cmd.Output()
		require.NoError(t, err, "%s", &stderr)
		return string(out), results(t, filepath.Join(cmd.Dir, "out"), ".jsonl")
	}
	compare := func(t *testing.T, stdin []byte, args ...string) (stdout string, files []string) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		require.NoError(t, listener.Close())
		wantStdout, wantFiles := run(t, stdin, args...)
		stdout, files = run(t, stdin, slices.Concat(args, []string{"--spark-master", master, "--spark-start-timeout", patience.String(), "--ui", listener.Addr().String()})...)
		require.Equal(t, wantStdout, stdout)
		require.Equal(t, wantFiles, files)
		return stdout, files
	}

	t.Run("wordcount", func(t *testing.T) {
		final, running := compare(t, nil, "wordcount", "--input", newProgram(t, 8).Input, "--max-batch-records", "50", "--output", "out", "--final")
		require.Contains(t, final, `{"key":"stop-8-0","count":1}`)
		require.Contains(t, running, `{"key":"w0","count":100}`)
	})
	t.Run("sessions", func(t *testing.T) {
		input := filepath.Join(t.TempDir(), "access.log")
		require.NoError(t, os.WriteFile(input, accessLog(2000), 0o600))
		sessions, _ := compare(t, nil, "sessions", "--input", input, "--max-batch-records", "250", "--gap", "10m", "--drain")
		require.Contains(t, sessions, `"events":3}`)
	})
	t.Run("standard input", func(t *testing.T) {
		needVeryLong(t)
		final, _ := compare(t, []byte("a b\na\n"), "wordcount", "--final")
		require.Equal(t, "{\"key\":\"a\",\"count\":2}\n{\"key\":\"b\",\"count\":1}\n", final)
	})
}

// accessLog has lines up to three minutes out of order, so that some are late.
func accessLog(lines int) (log []byte) {
	random := rand.New(rand.NewPCG(3, 4))
	for i := range lines {
		at := time.Unix(1_700_000_000+int64(10*i-random.IntN(180)), 0).UTC()
		log = fmt.Appendf(log, "10.0.0.%d - - [%s] \"GET / HTTP/1.1\" 200 1\n", random.IntN(60), at.Format("02/Jan/2006:15:04:05 -0700"))
	}
	return log
}
