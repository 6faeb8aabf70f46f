package dstreamtest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/checkpoint"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/dstreamtest"
)

func TestAdvanceRunsEveryTickAndSkipOnlyTheLast(t *testing.T) {
	h := dstreamtest.New(t, time.Second, countWords)
	h.Push("a")
	require.Empty(t, h.Advance(999*time.Millisecond))
	require.Equal(t, []string{"a=1"}, h.Advance(2001*time.Millisecond))
	require.Equal(t, []string{"a went quiet"}, h.Skip(time.Minute))

	var seconds []int64
	for _, batch := range h.Batches() {
		seconds = append(seconds, batch.Time.Unix())
	}
	require.Equal(t, []int64{1, 2, 3, 63}, seconds)
	require.EqualValues(t, 4, h.Info().Number)
	require.EqualValues(t, 63, h.Now().Unix())
}

func TestOnlyACrashLeavesBatchesToReplay(t *testing.T) {
	var replayed []int
	h := dstreamtest.New(t, time.Second, countWords, dstream.WithListener(dstream.Listener{
		OnStart: func(info dstream.StartInfo) { replayed = append(replayed, info.Replayed) },
	}))
	h.Step("a")
	h.Restart(0)
	h.Step("a")
	h.Step("a")
	h.Crash(0)
	require.Equal(t, []string{"a=4"}, h.Step("a"))
	require.Equal(t, []int{0, 0, 2}, replayed)
}

func TestFinishRunsWhatIsQueuedAndDrains(t *testing.T) {
	h := dstreamtest.New(t, time.Second, countWords, dstream.WithDrain())
	h.Push("a")
	require.Equal(t, []string{"a=1", "a went quiet"}, h.Finish())
	_, err := h.TryStep("lost")
	require.ErrorContains(t, err, "not running")
	h.Restart(0)
	require.Equal(t, []string{"b=1"}, h.Step("b"))
}

// complaints is a test that collects its errors.
type complaints struct {
	testing.TB
	errors []string
}

func (c *complaints) Errorf(format string, args ...any) {
	c.errors = append(c.errors, fmt.Sprintf(format, args...))
}

func TestARepeatMustComeOutTheSameUnlessTheCodeChanged(t *testing.T) {
	calls, test := 0, &complaints{TB: t}
	numbered := func(_ *dstream.Context, in words) dstream.Stream[string] {
		return dstream.Map(in, func(string) string { calls++; return strconv.Itoa(calls) })
	}
	h := dstreamtest.New(test, time.Millisecond, numbered) // too short a wait for a commit mark
	h.Step("a")
	h.CutPower()
	require.NoError(t, h.Deploy(numbered))
	require.Empty(t, test.errors)

	h.Step("a")
	h.Crash(0)
	require.Len(t, test.errors, 1)
	require.Contains(t, test.errors[0], "not deterministic")
}

// slowFailure fails the write of a segment, once release is closed.
type slowFailure struct {
	checkpoint.Store
	release chan struct{}
}

var errFull = errors.New("disk full")

func (s slowFailure) Create(ctx context.Context, name string, r io.Reader) error {
	if strings.HasPrefix(name, "segment") {
		<-s.release
		return errFull
	}
	return s.Store.Create(ctx, name, r)
}

func TestABackgroundCheckpointFailureStopsAnIdleJob(t *testing.T) {
	store := slowFailure{checkpoint.Dir("checkpoint"), make(chan struct{})}
	h := dstreamtest.New(t, time.Second, countWords,
		dstream.WithCheckpointStore(store), dstream.WithCheckpointMultiplier(1),
		dstream.WithListener(dstream.Listener{OnBatch: func(dstream.BatchInfo) { close(store.release) }}))
	out, err := h.TryStep("a")
	require.ErrorIs(t, err, errFull)
	require.Equal(t, []string{"a=1"}, out)
}
