// Package bench has benchmarks that compare two ways of running in one run.
// README.md describes the peer kit in the folders below it.
package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/tests/bench/job"
	"github.com/trackstate/trackstate/tests/bench/kit"
)

func TestWorkloadsGiveTheKitsChecksums(t *testing.T) {
	// The stated checksum is for the first hundredth of the full text, which is
	// also the start of a shorter one.
	const fullText = 200_000_000
	text, err := exec.Command("go", "run", "./gentext", "-scale", "0.02").Output()
	require.NoError(t, err)
	input := filepath.Join(t.TempDir(), "zipf.txt")
	require.NoError(t, os.WriteFile(input, text[:fullText/100], 0o600))

	for _, c := range []struct {
		workload string
		scale    float64
		checksum string
	}{
		{"count", 0.01, "a0ab778504dd8060"},
		{"sessions", 0.01, "be437ec9317f24b1"},
		{"bigstate", 0.01, "eb6440c20bafab6e"},
		{"wordcount", 1, "eb287e5de1dc72d9"},
	} {
		t.Run(c.workload, func(t *testing.T) {
			w, err := kit.NewWorkload(c.workload, c.scale, input)
			require.NoError(t, err)
			report, err := job.Run(w, t.TempDir())
			require.NoError(t, err)
			require.Equal(t, c.checksum, report.Checksum)
		})
	}
}
