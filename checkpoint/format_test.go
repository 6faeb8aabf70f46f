package checkpoint

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// The fixture was written by the first release of format 1, and is never rewritten.
func TestFormat1StaysReadable(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/format1")))
	j := mustOpen(ctx, t, Dir(dir))
	m := j.Manifest()
	require.Equal(t, []any{"tfzhzwm4e5fye7772aakeeqlt7", uint64(5), int64(1700000005000), "5"},
		[]any{j.ID(), m.Batch, m.Time, string(m.Meta["position"])})

	totals := state{}
	require.NoError(t, j.Read(ctx, "totals", totals.apply))
	require.Equal(t, state{"-x": "\xff", "<b>": "\x07", "a": "\x02", "the": "\x05"}, totals)

	last, committed := j.Journaled()
	entry, err := j.Entry(ctx, last)
	require.NoError(t, err)
	require.Equal(t, []any{"entry 6", true}, []any{string(entry), committed})
	pushed, err := readInbox(ctx, j, "push", 0)
	require.NoError(t, err)
	require.Equal(t, []string{"1:pushed"}, pushed)
}
