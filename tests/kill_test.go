//go:build unix

package tests

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// victim is the demo's word count, to be killed.
type victim struct {
	t                        *testing.T
	binary, input, ckpt, out string
	random                   *rand.Rand
}

func (v *victim) command(linesPerBatch int) *exec.Cmd {
	return exec.CommandContext(v.t.Context(), v.binary, "wordcount", "--verbose", "--input", v.input, "--checkpoint-dir", v.ckpt, "--output", v.out,
		"--max-batch-records", fmt.Sprint(linesPerBatch),
		"--partitions", fmt.Sprint(1+v.random.IntN(8)), "--checkpoint-multiplier", fmt.Sprint(2+v.random.IntN(9)))
}

// kill starts the demo and kills it a random moment after it has claimed the
// checkpoint, or after it has also logged some batches. It reports whether the
// demo was still recovering.
func (v *victim) kill(batches int) (inRecovery bool) {
	claims := func() []string { return filesLike(v.t, v.ckpt, "epoch-*") }
	cmd, before := v.command(10), claims()
	stderr, err := cmd.StderrPipe()
	require.NoError(v.t, err)
	require.NoError(v.t, cmd.Start())
	var log strings.Builder
	logged := make(chan struct{}, 1<<16)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			if fmt.Fprintln(&log, lines.Text()); strings.Contains(lines.Text(), "batch committed") {
				logged <- struct{}{}
			}
		}
	}()
	for alive := true; alive && (batches > 0 || slices.Equal(before, claims())); {
		select {
		case <-logged:
			batches--
		case <-time.After(100 * time.Microsecond):
		case <-ended:
			alive = false
		}
	}
	time.Sleep(time.Duration(v.random.IntN(1<<v.random.IntN(14))) * time.Microsecond)
	_ = cmd.Process.Kill() // how it ended is checked below
	<-ended
	require.EqualError(v.t, cmd.Wait(), "signal: killed", log.String())
	return len(before) > 0 && !strings.Contains(log.String(), "job started")
}

// counts reads the committed results, in which each count must rise by 1.
func (v *victim) counts() map[string]int {
	counts := map[string]int{}
	for _, file := range filesLike(v.t, v.out, "*.jsonl") {
		data, err := os.ReadFile(file)
		require.NoError(v.t, err)
		for line := range bytes.Lines(data) {
			var result struct {
				Key   string
				Count int
			}
			require.NoError(v.t, json.Unmarshal(line, &result), file)
			if counts[result.Key]++; result.Count != counts[result.Key] {
				v.t.Fatalf("%s has %s where the count should be %d", file, line, counts[result.Key])
			}
		}
	}
	return counts
}

func TestWordCountIsExactThroughSIGKILL(t *testing.T) {
	dir := t.TempDir()
	v := &victim{
		t: t, random: rand.New(rand.NewPCG(3, 50)),
		binary: filepath.Join(dir, "demo"), input: filepath.Join(dir, "in.txt"), ckpt: filepath.Join(dir, "C"), out: filepath.Join(dir, "O"),
	}
	built, err := exec.CommandContext(t.Context(), "go", "build", "-o", v.binary, "../cmd/demo").CombinedOutput()
	require.NoError(t, err, "%s", built)

	var text bytes.Buffer
	want, zipf := map[string]int{}, rand.NewZipf(v.random, 1.1, 2, 5000)
	for i := range 150_000 {
		word := fmt.Sprint("w", zipf.Uint64())
		want[word]++
		text.WriteString(word + []string{" ", " ", "\n"}[i%3])
	}
	require.NoError(t, os.WriteFile(v.input, text.Bytes(), 0o600))

	kills, inRecovery, wanted := 0, 0, sized(t, 12, 60)
	for ; kills < wanted || inRecovery < wanted/12 && kills < 200; kills++ {
		if v.kill(v.random.IntN(3) * v.random.IntN(6)) {
			inRecovery++
		}
	}
	t.Logf("%d kills, %d of them in recovery, %d batches committed", kills, inRecovery, len(filesLike(t, v.out, "*.jsonl")))
	require.GreaterOrEqual(t, inRecovery, wanted/12)
	require.NotEmpty(t, v.counts())

	log, err := v.command(5000).CombinedOutput()
	require.NoError(t, err, "%s", log)
	require.Equal(t, want, v.counts())
}
