package nats_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/nats"
)

// service is a real server, with the stream EVENTS on the subjects events.>.
type service struct {
	t       *testing.T
	options server.Options
	server  *server.Server
	url     string
	js      jetstream.JetStream
	stream  jetstream.Stream
	dir     string // for a checkpoint
}

const (
	subject  = "events.ours"
	other    = "events.other"
	password = "right-secret"
)

func newService(t *testing.T, config jetstream.StreamConfig) *service {
	s := &service{t: t, dir: t.TempDir(), options: server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(),
		NoLog: true, NoSigs: true, Username: "ann", Password: password,
	}}
	s.start()
	t.Cleanup(s.stop)
	s.create(config)
	return s
}

func (s *service) start() {
	var err error
	s.server, err = server.NewServer(s.options.Clone())
	require.NoError(s.t, err)
	s.server.Start()
	require.True(s.t, s.server.ReadyForConnections(30*time.Second))
	s.options.Port = s.server.Addr().(*net.TCPAddr).Port
	s.url = fmt.Sprintf("nats://ann:%s@127.0.0.1:%d", password, s.options.Port)
	conn, err := natsgo.Connect(s.url, natsgo.NoReconnect())
	require.NoError(s.t, err)
	s.t.Cleanup(conn.Close)
	s.js, err = jetstream.New(conn)
	require.NoError(s.t, err)
	if s.stream != nil {
		s.stream, err = s.js.Stream(s.t.Context(), "EVENTS")
		require.NoError(s.t, err)
	}
}

func (s *service) stop() {
	s.server.Shutdown()
	s.server.WaitForShutdown()
}

func (s *service) create(config jetstream.StreamConfig) {
	config.Name, config.Subjects = "EVENTS", []string{"events.>"}
	var err error
	s.stream, err = s.js.CreateStream(s.t.Context(), config)
	require.NoError(s.t, err)
}

func (s *service) add(subject string, texts ...string) {
	for _, text := range texts {
		_, err := s.js.Publish(s.t.Context(), subject, []byte(text))
		require.NoError(s.t, err)
	}
}

func (s *service) purgeBefore(sequence uint64) {
	require.NoError(s.t, s.stream.Purge(s.t.Context(), jetstream.WithPurgeSequence(sequence)))
}

// stored reads a subject with the client's own calls.
func (s *service) stored(subject string) (texts []string) {
	for next := uint64(1); ; {
		msg, err := s.stream.GetMsg(s.t.Context(), next, jetstream.WithGetMsgSubject(subject))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return texts
		}
		require.NoError(s.t, err)
		texts, next = append(texts, string(msg.Data)), msg.Sequence+1
	}
}

func (s *service) source() nats.SourceConfig {
	return nats.SourceConfig{URL: s.url, Subject: subject, StopAtEnd: true}
}

func (s *service) sink() nats.SinkConfig { return nats.SinkConfig{URL: s.url, Subject: subject} }

func texts(ssc *dstream.Context, config nats.SourceConfig) *dstream.DStream[string] {
	return dstream.Map(nats.Stream(ssc, config), func(m nats.Message) string { return string(m.Data) })
}

func asData(text string) (nats.Message, error) { return nats.Message{Data: []byte(text)}, nil }

// run reads with the service's checkpoint, and gives each batch to fn.
func (s *service) run(ctx context.Context, config nats.SourceConfig, fn func([]string) error, options ...dstream.Option) error {
	ssc := dstream.NewContext(10*time.Millisecond, append(options, dstream.WithCheckpointDir(s.dir))...)
	texts(ssc, config).ForeachRDD(func(_ context.Context, rdd dstream.RDD[string], _ dstream.Batch) error {
		return dstream.Permanent(fn(rdd.Collect()))
	})
	return ssc.Run(ctx)
}

func (s *service) read(config nats.SourceConfig, options ...dstream.Option) (all []string, err error) {
	err = s.run(s.t.Context(), config, func(batch []string) error {
		all = append(all, batch...)
		return nil
	}, options...)
	return all, err
}

func (s *service) mustRead(config nats.SourceConfig, options ...dstream.Option) []string {
	all, err := s.read(config, options...)
	require.NoError(s.t, err)
	return all
}

// crash leaves the first batch in doubt.
func (s *service) crash() {
	require.ErrorIs(s.t, s.run(s.t.Context(), s.source(), func([]string) error { return os.ErrClosed }), os.ErrClosed)
}

func numbered(n int) (all []string) {
	for i := range n {
		all = append(all, fmt.Sprint(i+1))
	}
	return all
}

// logbook keeps what is logged, and calls onWarning for the first warning.
type logbook struct {
	mu        sync.Mutex
	text      strings.Builder
	onWarning func()
}

func (l *logbook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.onWarning != nil && strings.Contains(string(line), "level=WARN") {
		l.onWarning()
		l.onWarning = nil
	}
	return l.text.Write(line)
}

func (l *logbook) logger() *slog.Logger   { return slog.New(slog.NewTextHandler(l, nil)) }
func (l *logbook) option() dstream.Option { return dstream.WithLogger(l.logger()) }
