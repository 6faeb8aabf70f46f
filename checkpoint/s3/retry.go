package s3

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
)

const (
	firstPause = 50 * time.Millisecond
	maxPause   = 5 * time.Second
)

var errStalled = errors.New("the service did not answer in time")

// backoff paces the attempts at one thing. Its clock starts at the first failure.
type backoff struct {
	store *store
	what  string
	since time.Time
	pause time.Duration
}

// wait returns nil when it is time to try again after err, or else the error to
// give up with.
func (b *backoff) wait(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if !transient(err) {
		return err
	}
	if b.since.IsZero() {
		b.since, b.pause = time.Now(), firstPause
	}
	if time.Since(b.since) >= b.store.retryFor {
		return fmt.Errorf("gave up after retrying for %v: %w", b.store.retryFor, err)
	}
	pause := b.pause/2 + rand.N(b.pause/2)
	b.pause = min(2*b.pause, maxPause)
	b.store.logger.Warn("S3 request failed; retrying",
		"store", b.store.String(), "request", b.what, "in", pause.Round(time.Millisecond), "error", err)
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// request calls attempt, with a timeout each time, until it succeeds or fails for
// good.
func (s *store) request(ctx context.Context, what string, attempt func(context.Context) error) error {
	b := backoff{store: s, what: what}
	for {
		timed, cancel := context.WithTimeout(ctx, s.timeout)
		err := attempt(timed)
		if err != nil && timed.Err() != nil {
			err = errStalled
		}
		cancel()
		if err == nil {
			return nil
		}
		if err := b.wait(ctx, err); err != nil {
			return err
		}
	}
}

func transient(err error) bool {
	var network *net.OpError
	var dns *net.DNSError
	var certificate *tls.CertificateVerificationError
	switch code := status(err); {
	case errors.As(err, &certificate), errors.As(err, &dns) && dns.IsNotFound:
		return false
	case code == http.StatusTooManyRequests:
		return true
	case errors.Is(err, errStalled), errors.Is(err, io.ErrUnexpectedEOF), errors.As(err, &network):
		return true
	}
	// S3 can report an internal error in the body of a 200 response, and a race
	// between two conditional writes as a conflict.
	switch errorCode(err) {
	case "InternalError", "ConditionalRequestConflict":
		return true
	}
	return retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
}

func status(err error) int {
	var response interface{ HTTPStatusCode() int }
	if errors.As(err, &response) {
		return response.HTTPStatusCode()
	}
	return 0
}

func errorCode(err error) string {
	var api smithy.APIError
	if errors.As(err, &api) {
		return api.ErrorCode()
	}
	return ""
}
