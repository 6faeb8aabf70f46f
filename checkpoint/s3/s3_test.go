package s3

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/checkpoint"
	"github.com/trackstate/trackstate/internal/killtest"
)

// These match what .ci/s3 sets up.
const (
	testBucket = "trackstate"
	testKeyID  = "trackstate"
	testSecret = "not-a-secret"
)

var quiet = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) {
	_ = os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	killtest.Serve(filesToDirectory)
	if os.Getenv("TRACKSTATE_S3_ENDPOINT") == "" {
		fmt.Println("note: TRACKSTATE_S3_ENDPOINT is not set, so the S3 tests run against a fake only; source .ci/s3 for a real service")
	}
	os.Exit(m.Run())
}

// service opens stores under a prefix of one test's own.
type service struct{ url string }

// onEachService runs test against the fake, and against a real service if there is one.
func onEachService(t *testing.T, test func(*testing.T, service)) {
	at := func(endpoint string) service {
		return service{fmt.Sprintf("s3://%s/test/%s?endpoint=%s", testBucket, rand.Text(), endpoint)}
	}
	t.Run("fake", func(t *testing.T) { test(t, at(startFake(t))) })
	t.Run("real", func(t *testing.T) {
		endpoint := os.Getenv("TRACKSTATE_S3_ENDPOINT")
		if endpoint == "" {
			t.Skip("TRACKSTATE_S3_ENDPOINT is not set")
		}
		test(t, at(endpoint))
	})
}

// network stands between the store and the service.
type network func(*http.Request) (*http.Response, error)

func (n network) Do(r *http.Request) (*http.Response, error) { return n(r) }

var direct = network((&http.Transport{}).RoundTrip)

func through(n network) Option {
	return WithConfig(aws.Config{HTTPClient: n, Credentials: credentials.NewStaticCredentialsProvider(testKeyID, testSecret, "")})
}

func (s service) open(t *testing.T, n network, options ...Option) checkpoint.Store {
	store, err := Open(t.Context(), s.url, append([]Option{through(n), WithLogger(quiet)}, options...)...)
	require.NoError(t, err)
	return store
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b)
	return b
}

func requireObject(t *testing.T, store checkpoint.Store, name string, want []byte) {
	t.Helper()
	r, err := store.Open(t.Context(), name)
	require.NoError(t, err)
	defer r.Close()
	got, err := io.ReadAll(r)
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got), "%s: got %d bytes, want %d", name, len(got), len(want))
}

func answer(status int, code string) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("<Error><Code>" + code + "</Code></Error>"))}
}

func TestCreateOnlyIfAbsent(t *testing.T) {
	onEachService(t, func(t *testing.T, s service) {
		ctx, store := t.Context(), s.open(t, direct)
		for _, size := range []int{0, 100, minPart, 2*minPart + 1} {
			name, data := fmt.Sprint("size-", size), randomBytes(size)
			require.NoError(t, store.Create(ctx, name, bytes.NewReader(data)))
			require.ErrorIs(t, store.Create(ctx, name, bytes.NewReader(randomBytes(size))), fs.ErrExist)
			requireObject(t, store, name, data)
			for range 2 {
				require.NoError(t, store.Delete(ctx, name))
			}
			_, err := store.Open(ctx, name)
			require.ErrorIs(t, err, fs.ErrNotExist)

			errSource := errors.New("source failed")
			require.ErrorIs(t, store.Create(ctx, name, io.MultiReader(bytes.NewReader(data), iotest.ErrReader(errSource))), errSource)
		}
		objects, err := store.List(ctx, "")
		require.NoError(t, err)
		require.Empty(t, objects)
	})
}

func TestOneOfManyCreatorsWins(t *testing.T) {
	onEachService(t, func(t *testing.T, s service) {
		store := s.open(t, direct)
		for round := range 2 {
			name, errs := fmt.Sprint("race-", round), make([]error, 4)
			var creators sync.WaitGroup
			for i := range errs {
				creators.Go(func() { errs[i] = store.Create(t.Context(), name, bytes.NewReader([]byte{byte(i)})) })
			}
			creators.Wait()
			var winners []byte
			for i, err := range errs {
				if err == nil {
					winners = append(winners, byte(i))
				} else {
					require.ErrorIs(t, err, fs.ErrExist)
				}
			}
			requireObject(t, store, name, winners)
		}
	})
}

func TestListIsPagedAndKeepsToItsPrefix(t *testing.T) {
	t.Parallel()
	onEachService(t, func(t *testing.T, s service) {
		count := 2*fakePageSize + 1
		if strings.HasSuffix(t.Name(), "real") {
			count = 1001
		}
		ctx, store := t.Context(), s.open(t, direct)
		var want []checkpoint.Object
		for i := range count {
			want = append(want, checkpoint.Object{Name: fmt.Sprintf("a-%04d", i), Size: 1})
			require.NoError(t, store.Create(ctx, want[i].Name, strings.NewReader("x")))
		}
		require.NoError(t, store.Create(ctx, "b", strings.NewReader("x")))
		for _, neighbour := range []string{"/a-nested?", "a-?"} {
			other := service{strings.Replace(s.url, "?", neighbour, 1)}.open(t, direct)
			require.NoError(t, other.Create(ctx, "a-other", strings.NewReader("x")))
		}
		got, err := store.List(ctx, "a-")
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

// loseFirstAnswer fails the first conditional write, after delivering it if
// deliver is set.
func loseFirstAnswer(deliver bool) network {
	var lost atomic.Bool
	return func(r *http.Request) (*http.Response, error) {
		if r.Header.Get("If-None-Match") == "" || lost.Swap(true) {
			return direct(r)
		}
		if deliver {
			response, err := direct(r)
			if err != nil {
				return nil, err
			}
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
		return nil, io.ErrUnexpectedEOF
	}
}

func TestCreateWithALostAnswerFindsOutWhoWrote(t *testing.T) {
	onEachService(t, func(t *testing.T, s service) {
		for _, size := range []int{10, minPart + 1} {
			for _, delivered := range []bool{true, false} {
				name, data := fmt.Sprint(size, "-", delivered), randomBytes(size)
				require.NoError(t, s.open(t, loseFirstAnswer(delivered)).Create(t.Context(), name, bytes.NewReader(data)))
				store := s.open(t, loseFirstAnswer(delivered))
				require.ErrorIs(t, store.Create(t.Context(), name, bytes.NewReader(data)), fs.ErrExist, "another writer's, though equal")
				requireObject(t, store, name, data)
			}
		}
	})
}

type stallingReader struct{ ctx context.Context }

func (s stallingReader) Read([]byte) (int, error) {
	<-s.ctx.Done()
	return 0, s.ctx.Err()
}

func TestBrokenDownloadResumes(t *testing.T) {
	onEachService(t, func(t *testing.T, s service) {
		data, transfers := randomBytes(350_000), 0
		require.NoError(t, s.open(t, direct).Create(t.Context(), "a", bytes.NewReader(data)))
		store := s.open(t, func(r *http.Request) (*http.Response, error) {
			response, err := direct(r)
			if err != nil || !strings.HasSuffix(r.URL.Path, "/a") {
				return response, err
			}
			ending := []io.Reader{iotest.ErrReader(io.ErrUnexpectedEOF), strings.NewReader(""), stallingReader{r.Context()}}[transfers%3]
			transfers++
			response.Body = struct {
				io.Reader
				io.Closer
			}{io.MultiReader(io.LimitReader(response.Body, 100_000), ending), response.Body}
			return response, nil
		}, WithRequestTimeout(500*time.Millisecond))
		requireObject(t, store, "a", data)
		require.GreaterOrEqual(t, transfers, 4)
	})
}

func TestBusyServiceIsRetriedAndReported(t *testing.T) {
	s := service{"s3://" + testBucket + "?endpoint=" + startFake(t)}
	for code, status := range map[string]int{"SlowDown": 503, "InternalError": 500, "ConditionalRequestConflict": 409, "Busy": 429} {
		var log bytes.Buffer
		failed := false
		store := s.open(t, func(r *http.Request) (*http.Response, error) {
			if r.Method != http.MethodPut || failed {
				return direct(r)
			}
			failed = true
			return answer(status, code), nil
		}, WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		require.NoError(t, store.Create(t.Context(), code, strings.NewReader("x")))
		require.Contains(t, log.String(), "retrying")
		require.Contains(t, log.String(), code)
		require.NotContains(t, log.String(), testSecret)
	}
}

func TestOpenSaysWhatIsWrong(t *testing.T) {
	url := "s3://" + testBucket + "?endpoint=" + startFake(t)
	for want, n := range map[string]network{
		"AccessDenied":           func(*http.Request) (*http.Response, error) { return answer(403, "AccessDenied"), nil },
		"add ?region=":           func(*http.Request) (*http.Response, error) { return answer(301, "PermanentRedirect"), nil },
		"gave up after retrying": func(*http.Request) (*http.Response, error) { return answer(503, "SlowDown"), nil },
		"did not answer in time": func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, r.Context().Err()
		},
	} {
		_, err := Open(t.Context(), url, through(n), WithLogger(quiet), WithRetryFor(time.Millisecond), WithRequestTimeout(300*time.Millisecond))
		require.ErrorContains(t, err, want)
	}
	onEachService(t, func(t *testing.T, s service) {
		_, err := Open(t.Context(), strings.Replace(s.url, testBucket, "absent", 1), through(direct))
		require.ErrorContains(t, err, `bucket "absent" does not exist`)
	})
}

func TestNewerRunFencesTheOlderAndGetsItsState(t *testing.T) {
	onEachService(t, func(t *testing.T, s service) {
		ctx, value := t.Context(), randomBytes(minPart+1000)
		old, err := checkpoint.Open(ctx, s.open(t, direct), checkpoint.Options{})
		require.NoError(t, err)
		for batch := uint64(1); batch <= 3; batch++ {
			require.NoError(t, old.Append(ctx, batch, []byte("entry")))
			w, err := old.Begin(ctx)
			require.NoError(t, err)
			b := w.Table(checkpoint.Table{Name: "t"}, true).Buffer()
			b.Add(checkpoint.Row{Key: []byte{byte(batch)}, Value: value})
			b.Close()
			w.Commit(batch, 0, nil)
		}
		require.NoError(t, old.Wait(ctx))

		store := s.open(t, direct)
		job, err := checkpoint.Open(ctx, store, checkpoint.Options{})
		require.NoError(t, err)
		require.ErrorIs(t, old.Append(ctx, 4, []byte("stale")), checkpoint.ErrFenced)
		require.ErrorIs(t, old.Close(), checkpoint.ErrFenced)
		require.NoError(t, job.Append(ctx, 4, []byte("fresh")))
		var got []byte
		require.NoError(t, job.Read(ctx, "t", func(rows []checkpoint.Row) error {
			got = slices.Concat(got, rows[0].Key, rows[0].Value)
			return nil
		}))
		require.True(t, bytes.Equal(append([]byte{3}, value...), got))
		require.NoError(t, job.Close())

		report, err := checkpoint.Verify(ctx, store)
		require.NoError(t, err)
		require.Empty(t, report.Problems)
		local := checkpoint.Dir(t.TempDir())
		_, err = checkpoint.Backup(ctx, store, local)
		require.NoError(t, err)
		job, err = checkpoint.Open(ctx, local, checkpoint.Options{})
		require.NoError(t, err)
		defer job.Close()
		entry, err := job.Entry(ctx, 4)
		require.NoError(t, err)
		require.Equal(t, "fresh", string(entry))
	})
}

func TestURLs(t *testing.T) {
	for text, want := range map[string]string{
		"s3://b":                  "s3://b",
		"s3://b/":                 "s3://b",
		"s3://b//x//y/":           "s3://b/x/y",
		"s3://b/a b/me@host/100%": "s3://b/a b/me@host/100%",
		"s3://b/x?region=eu-west-1&path-style=false": "s3://b/x",
	} {
		l, err := parseURL(text)
		require.NoError(t, err)
		require.Equal(t, want, l.String())
	}
	for text, want := range map[string]string{
		"b/x":                         "must look like s3://",
		"s3:///x":                     "must look like s3://",
		"s3://id:hunter2@b/x":         "credentials do not belong",
		"s3://id:hunter2/z@b/x":       "credentials do not belong",
		"s3://b?secret=hunter2":       `unknown URL parameter "secret"`,
		"s3://b?path-style=yes":       "true or false",
		"s3://b?endpoint=127.0.0.1:1": "endpoint must look like",
		"s3://b?endpoint=http://id:hunter2@127.0.0.1:1": "credentials do not belong",
	} {
		_, err := parseURL(text)
		require.ErrorContains(t, err, want, text)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func FuzzURL(f *testing.F) {
	f.Add("s3://bucket/a//b/?region=r&endpoint=http://127.0.0.1:1&path-style=1")
	f.Fuzz(func(t *testing.T, text string) {
		if l, err := parseURL(text); err == nil {
			again, err := parseURL(l.String())
			require.NoError(t, err)
			require.Equal(t, location{bucket: l.bucket, prefix: l.prefix}, again)
		}
	})
}
