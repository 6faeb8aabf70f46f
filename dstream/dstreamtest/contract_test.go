package dstreamtest_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/trackstate/trackstate/dstream"
	"github.com/trackstate/trackstate/dstream/dstreamtest"
)

func TestQueueKeepsTheContract(t *testing.T) {
	dstreamtest.CheckSource(t, func(*testing.T) dstreamtest.SourceFixture {
		queue := new(dstream.Queue[string])
		return dstreamtest.SourceFixture{
			Stream:    func(ssc *dstream.Context) *dstream.DStream[string] { return dstream.QueueStream(ssc, queue) },
			Add:       func(records []string) error { return queue.Push(records...) },
			Unlimited: true,
		}
	})
}

func TestPushKeepsTheContract(t *testing.T) {
	dstreamtest.CheckSource(t, func(t *testing.T) dstreamtest.SourceFixture {
		var in *dstream.PushDStream[string]
		return dstreamtest.SourceFixture{
			Stream: func(ssc *dstream.Context) *dstream.DStream[string] {
				in = dstream.PushStream[string](ssc)
				return in.DStream
			},
			Add:  func(records []string) error { return in.Send(t.Context(), records...) },
			Live: true,
		}
	})
}

func TestTextFilesKeepTheContract(t *testing.T) {
	for name, options := range map[string][]dstream.FileOption{"bounded": nil, "followed": {dstream.Follow()}} {
		t.Run(name, func(t *testing.T) {
			dstreamtest.CheckSource(t, func(t *testing.T) dstreamtest.SourceFixture {
				f, err := os.Create(filepath.Join(t.TempDir(), "input.log"))
				require.NoError(t, err)
				t.Cleanup(func() { require.NoError(t, f.Close()) })
				return dstreamtest.SourceFixture{
					Stream: func(ssc *dstream.Context) *dstream.DStream[string] {
						return dstream.TextFileStream(ssc, f.Name(), options...)
					},
					Add: func(records []string) error {
						_, err := f.WriteString(strings.Join(records, "\n") + "\n")
						return err
					},
					Live: options != nil,
				}
			})
		})
	}
}

func TestDirectoryAndFileSinksKeepTheContract(t *testing.T) {
	for name, sink := range map[string]func(dir string) dstream.Sink[string]{
		"directory": dstream.JSONLinesDir[string],
		"file": func(dir string) dstream.Sink[string] {
			return dstream.JSONLinesFile[string](filepath.Join(dir, "out.jsonl"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			dstreamtest.CheckSink(t, func(t *testing.T) dstreamtest.SinkFixture {
				dir := t.TempDir()
				return dstreamtest.SinkFixture{
					Sink: func() dstream.Sink[string] { return sink(dir) },
					Read: func() (records []string, err error) {
						paths, err := filepath.Glob(filepath.Join(dir, "[^.]*.jsonl"))
						for _, path := range paths {
							text, err := os.ReadFile(path)
							require.NoError(t, err)
							records = append(records, strings.Fields(strings.ReplaceAll(string(text), `"`, ""))...)
						}
						return records, err
					},
				}
			})
		})
	}
}
