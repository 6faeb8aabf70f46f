package dstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/trackstate/trackstate/internal/vfs"
)

// JSONLinesDir is [LinesDir] for files named *.jsonl, with each record encoded
// by encoding/json. A record that it cannot encode, such as NaN, stops the run.
func JSONLinesDir[T any](dir string) Sink[T] { return LinesDir(dir, ".jsonl", jsonLineEncoder[T]()) }

// LinesDir returns a sink that commits each batch to a directory atomically and
// exactly once, as a file such as batch-000000000042.txt for the extension
// ".txt". An empty batch has no file. The results are those files in name
// order; a reader may move or remove each one as soon as it is there, but must
// leave the hidden files whose names start with ".trackstate-". On a cluster a
// batch has a file for each partition, such as batch-000000000042.00003.txt.
//
// encode appends one record to dst, without a newline. It is called from one
// goroutine at a time, and its error stops the run.
//
// The directory is created if need be. Start refuses it with [ErrOutputConflict]
// if it holds another job's batches, or later ones than the checkpoint.
//
// Spark equivalent: DStream.saveAsTextFiles, which may write a batch twice.
func LinesDir[T any](dir, extension string, encode func(dst []byte, record T) ([]byte, error)) Sink[T] {
	store := newDirSink(dir, extension)
	store.noEncoder = encode == nil
	return dirLines[T]{lineSink[T]{store, writeLines(store, encode)}, store, encode}
}

func newDirSink(dir, extension string) *dirSink {
	if extension != "" && !strings.HasPrefix(extension, ".") {
		extension = "." + extension
	}
	return &dirSink{
		sinkMarks: sinkMarks{dir: dir, prefix: ".trackstate-", what: "the directory " + dir},
		extension: extension,
	}
}

// dirSink keeps one mark, named for the last batch, which is also the file that
// the next batch is written to:
//
//  1. Write the records into the mark, and sync it.
//  2. Create the mark of the new batch. That commits it.
//  3. Rename the old mark to the batch's file.
//
// So two marks mean that step 3 is still to do, and nothing depends on whether
// a reader has taken the batch's file away.
type dirSink struct {
	sinkMarks
	extension string
	noEncoder bool
	last      uint64
	unsettled bool // a write has failed at an unknown step
}

var batchFileName = regexp.MustCompile(`^batch-(\d{12,19})(\.|$)`)

func (s *dirSink) Kind() string { return "directory" }

func (s *dirSink) Open(ctx context.Context, info SinkInfo) error {
	switch {
	case s.dir == "":
		return fmt.Errorf("%w: the output directory is empty; name one", ErrInvalid)
	case strings.ContainsAny(s.extension, `/\`):
		return fmt.Errorf(`%w: the extension is %q; want one such as ".txt"`, ErrInvalid, s.extension)
	case s.noEncoder:
		return fmt.Errorf("%w: the line encoder is nil", ErrInvalid)
	}
	if err := s.take(vfs.From(ctx), info.JobID); err != nil {
		return err
	}
	if err := s.settle(lastBegun(info)); err != nil {
		return errors.Join(err, s.Close())
	}
	if err := s.sweepParts(); err != nil {
		return errors.Join(err, s.Close())
	}
	return nil
}

// settle finds the last committed batch, and finishes its commit if need be.
func (s *dirSink) settle(begun uint64) error {
	names, err := s.fs.ReadDir(s.dir)
	if err != nil {
		return err
	}
	own, foreign := s.among(names)
	newest := newestBatchFile(names)
	if len(own) == 0 {
		if newest > 0 || len(foreign) > 1 {
			return s.errForeign()
		}
		s.last = 0
		return s.takeOver(foreign)
	}
	s.last = own[len(own)-1].batch
	if err := s.checkNotAhead(max(s.last, newest), begun); err != nil {
		return err
	}
	// A process that was killed may have left names that are not durable yet.
	if err := s.fs.SyncDir(s.dir); err != nil {
		return err
	}
	for i, next := range own[1:] {
		if err := s.move(own[i], s.fileOf(next.batch)); err != nil {
			return err
		}
	}
	return s.publishParts()
}

func newestBatchFile(names []string) (newest uint64) {
	for _, name := range names {
		if parts := batchFileName.FindStringSubmatch(name); parts != nil {
			batch, _ := strconv.ParseUint(parts[1], 10, 64) // the pattern bounds it
			newest = max(newest, batch)
		}
	}
	return newest
}

func (s *dirSink) fileOf(batch uint64) string {
	return filepath.Join(s.dir, fmt.Sprintf("batch-%012d%s", batch, s.extension))
}

func (s *dirSink) commit(batch Batch, write func(io.Writer) error) (err error) {
	defer func() { s.unsettled = err != nil }()
	if s.unsettled {
		if err := s.settle(batch.Number); err != nil {
			return err
		}
	}
	if batch.Number <= s.last || write == nil {
		return nil
	}
	staged := s.done(s.last)
	if err := s.stage(s.path(staged), write); err != nil {
		return err
	}
	if err := s.create(s.done(batch.Number)); err != nil {
		return err
	}
	s.last = batch.Number
	return s.move(staged, s.fileOf(batch.Number))
}

func (s *dirSink) stage(path string, write func(io.Writer) error) (err error) {
	f, err := s.fs.Append(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if err := f.Truncate(0); err != nil {
		return err
	}
	if err := write(f); err != nil {
		return err
	}
	return f.Sync()
}
