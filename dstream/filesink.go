package dstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/trackstate/trackstate/internal/vfs"
)

// JSONLinesFile returns a sink that appends each record to one file as a line
// of JSON, exactly once. It suits [WithDeadLetter]. The file holds nothing but
// the records; two hidden files next to it say how far the job has come.
//
// A batch that a crash cut short is cut off and written again by the next run,
// so a reader that follows the file may see it twice; [JSONLinesDir] shows only
// whole batches. The file may be moved away or emptied between batches.
//
// The file and its directory are created if need be. Start refuses it with
// [ErrOutputConflict] if another job or program has written to it, or if it
// holds later batches than the checkpoint.
func JSONLinesFile[T any](path string) Sink[T] {
	store := &fileSink{
		sinkMarks: sinkMarks{dir: filepath.Dir(path), prefix: "." + filepath.Base(path) + ".trackstate-", what: "the file " + path},
		file:      path,
	}
	return lineSink[T]{store, writeLines(store, jsonLineEncoder[T]())}
}

// fileSink keeps one mark. While a batch is being appended the mark has the
// file's size before it, which is where to cut if the batch does not complete.
type fileSink struct {
	sinkMarks
	file      string
	last      uint64
	unsettled bool // a write has failed at an unknown step
}

func (s *fileSink) Kind() string { return "file" }

func (s *fileSink) Open(ctx context.Context, info SinkInfo) error {
	if s.file == "" {
		return fmt.Errorf("%w: the output file's path is empty; name one", ErrInvalid)
	}
	fsys := vfs.From(ctx)
	if fsys == vfs.OS {
		if found, err := os.Stat(s.file); err == nil && !found.Mode().IsRegular() {
			return fmt.Errorf("%w: %s is a directory, pipe or device; name a regular file", ErrInvalid, s.file)
		}
	}
	if err := s.take(fsys, info.JobID); err != nil {
		return err
	}
	if err := s.settle(lastBegun(info)); err != nil {
		return errors.Join(err, s.Close())
	}
	return nil
}

// settle finds the last committed batch, and cuts off one that is incomplete.
func (s *fileSink) settle(begun uint64) error {
	names, err := s.fs.ReadDir(s.dir)
	if err != nil {
		return err
	}
	size, err := s.size()
	if err != nil {
		return err
	}
	own, foreign := s.among(names)
	if len(own) == 0 {
		if size > 0 {
			return s.errForeign()
		}
		s.last = 0
		return s.takeOver(foreign)
	}
	mark := own[len(own)-1]
	if err := s.checkNotAhead(mark.batch, begun); err != nil {
		return err
	}
	if s.last = mark.batch; mark.from == markDone {
		return s.fs.SyncDir(s.dir)
	}
	if err := s.change(func(f vfs.File) error { return f.Truncate(min(size, mark.from)) }); err != nil {
		return err
	}
	s.last = max(mark.batch, 1) - 1
	return s.move(mark, s.path(s.done(s.last)))
}

// size returns the file's size, and creates the file if there is none.
func (s *fileSink) size() (int64, error) {
	info, err := s.fs.Stat(s.file)
	if !errors.Is(err, fs.ErrNotExist) {
		return info.Size, err
	}
	f, err := s.fs.Create(s.file)
	if err != nil {
		return 0, err
	}
	return 0, f.Close()
}

// change applies fn to the file, durably.
func (s *fileSink) change(fn func(vfs.File) error) (err error) {
	f, err := s.fs.Append(s.file)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if err := fn(f); err != nil {
		return err
	}
	return f.Sync()
}

func (s *fileSink) commit(batch Batch, write func(io.Writer) error) (err error) {
	defer func() { s.unsettled = err != nil }()
	if s.unsettled {
		if err := s.settle(batch.Number); err != nil {
			return err
		}
	}
	if batch.Number <= s.last || write == nil {
		return nil
	}
	size, err := s.size()
	if err != nil {
		return err
	}
	appending := sinkMark{s.job, batch.Number, size}
	if err := s.move(s.done(s.last), s.path(appending)); err != nil {
		return err
	}
	if err := s.change(func(f vfs.File) error { return write(f) }); err != nil {
		return err
	}
	s.last = batch.Number
	return s.move(appending, s.path(s.done(s.last)))
}
