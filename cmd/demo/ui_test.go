package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUIServesStateToItsOwnHostOnly(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	stdout, results := io.Pipe()
	stderr, messages := io.Pipe()
	status := make(chan int)
	args := []string{"wordcount", "--input", tempFile(t, "a b a\n"), "--follow", "--batch-interval", "10ms", "--ui", ":0"}
	go func() { status <- run(ctx, args, nil, results, messages) }()
	firstLine := func(r io.Reader) string {
		line, err := bufio.NewReader(r).ReadString('\n')
		require.NoError(t, err)
		go func() { _, _ = io.Copy(io.Discard, r) }()
		return strings.TrimSpace(line)
	}
	_, base, _ := strings.Cut(firstLine(stderr), "dashboard at ")
	require.True(t, strings.HasPrefix(base, "http://127.0.0.1:"), base)
	firstLine(stdout)

	get := func(host string) (int, string) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, base+"api/state/wordcount?key=a", nil)
		require.NoError(t, err)
		request.Host = host
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.StatusCode, string(body)
	}
	_, body := get("")
	assert.JSONEq(t, `{"operator":"wordcount","key":"a","state":2}`, body)
	code, _ := get("rebound.example:4040")
	assert.Equal(t, http.StatusForbidden, code)
	stop()
	assert.Equal(t, exitOK, <-status)
	require.NoError(t, results.Close())
	require.NoError(t, messages.Close())
}

func TestOwnHosts(t *testing.T) {
	for _, c := range []struct {
		given, asked string
		want         bool
	}{
		{"", "localhost", true},
		{"", "::1", true},
		{"", "", false},
		{"", "192.0.2.7", false},
		{"127.0.0.1", "localhost.example", false},
		{"jobs.example", "JOBS.example", true},
		{"jobs.example", "other.example", false},
		{"0.0.0.0", "192.0.2.7", true},
		{"0.0.0.0", "other.example", false},
	} {
		assert.Equal(t, c.want, isOwnHost(c.given, c.asked), "%+v", c)
	}
}
