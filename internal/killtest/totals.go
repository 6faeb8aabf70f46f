package killtest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/statespec"
)

// Input returns a trial's records. Each is a key, a space and a number of its own.
func Input() []string {
	records, keys := make([]string, 30_000), rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 2, 500)
	for i := range records {
		records[i] = fmt.Sprintf("k%d %d", keys.Uint64(), i)
	}
	return records
}

// Key returns the key of a record or a result.
func Key(text string) string {
	key, _, _ := strings.Cut(text, " ")
	return key
}

// Totals is a trial's pipeline. It appends to each record the count of its key so far.
func Totals(records *dstream.DStream[string]) *dstream.DStream[string] {
	keyed := dstream.MapToPair(records, func(record string) (string, string) { return Key(record), record })
	return dstream.MapWithState(keyed, statespec.Function(func(_, record string, count *statespec.State[int]) (string, bool) {
		n := count.GetOrElse(0) + 1
		count.Update(n)
		return fmt.Sprintf("%s %d", record, n), true
	})).DStream
}

// RequireExact checks that there is one result for each record of Input, with the
// right count, and that those of a key are in order.
func RequireExact(t *testing.T, results []string) {
	t.Helper()
	input, want, got := Input(), map[string][]string{}, map[string]int{}
	for _, record := range input {
		key := Key(record)
		want[key] = append(want[key], fmt.Sprintf("%s %d", record, len(want[key])+1))
	}
	for _, result := range results {
		key := Key(result)
		n := got[key]
		if n == len(want[key]) || result != want[key][n] {
			t.Fatalf("result %d of its key is %q; want %q", n+1, result, want[key][n:min(n+1, len(want[key]))])
		}
		got[key]++
	}
	require.Equal(t, len(input), len(results), "results are missing")
}

// RequireNotStored checks that no file of a checkpoint directory holds the secret.
// To show that it would be seen, some file has to hold the text stored.
func RequireNotStored(t *testing.T, dir, secret, stored string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	seen := false
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		require.NoError(t, err)
		require.False(t, bytes.Contains(data, []byte(secret)), "%s holds a credential", entry.Name())
		seen = seen || bytes.Contains(data, []byte(stored))
	}
	require.True(t, seen, "no file holds %q", stored)
}
