package dstream

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/trackstate/trackstate/internal/vfs"
)

// ErrOutputConflict is for a sink's destination that holds another job's
// batches, holds later batches than the checkpoint knows of, or is being
// written by another sink. It comes from Start, and nothing has been changed.
var ErrOutputConflict = errors.New("the destination does not belong with this checkpoint")

// sinkMark is a hidden file whose name says how far a job's output has come.
// A name changes atomically, so a mark is never torn.
type sinkMark struct {
	job   string
	batch uint64
	// from is the size of a file before batch was appended to it, while that is
	// in progress. Otherwise it is markDone.
	from int64
}

const markDone = -1

var sinkMarkName = regexp.MustCompile(`^(.+)\.(\d{1,19})(?:\+(\d{1,18}))?$`)

// sinkMarks is the bookkeeping that the directory and file sinks share.
type sinkMarks struct {
	fs          vfs.FS
	dir, prefix string
	what        string // the destination, for messages
	job         string
	lock        io.Closer
}

// take makes the directory and keeps other sinks away from the destination.
func (m *sinkMarks) take(fsys vfs.FS, jobID string) (err error) {
	m.fs, m.job = fsys, url.QueryEscape(jobID)
	if err := fsys.MkdirAll(m.dir); err != nil {
		return err
	}
	m.lock, err = fsys.Lock(filepath.Join(m.dir, m.prefix+"lock"))
	if errors.Is(err, vfs.ErrLocked) {
		return fmt.Errorf("%w: another sink is writing to %s; give each sink a place of its own", ErrOutputConflict, m.what)
	}
	return err
}

// Close releases the destination.
func (m *sinkMarks) Close() error {
	lock := m.lock
	if m.lock = nil; lock == nil {
		return nil
	}
	return lock.Close()
}

func (m *sinkMarks) path(mark sinkMark) string {
	name := fmt.Sprintf("%s%s.%d", m.prefix, mark.job, mark.batch)
	if mark.from != markDone {
		name += fmt.Sprintf("+%d", mark.from)
	}
	return filepath.Join(m.dir, name)
}

func (m *sinkMarks) done(batch uint64) sinkMark { return sinkMark{m.job, batch, markDone} }

// among picks this job's marks, oldest first, and those of others.
func (m *sinkMarks) among(names []string) (own, foreign []sinkMark) {
	for _, name := range names {
		rest, ok := strings.CutPrefix(name, m.prefix)
		parts := sinkMarkName.FindStringSubmatch(rest)
		if !ok || parts == nil {
			continue
		}
		mark := sinkMark{job: parts[1], from: markDone}
		mark.batch, _ = strconv.ParseUint(parts[2], 10, 64) // the pattern bounds both numbers
		if parts[3] != "" {
			mark.from, _ = strconv.ParseInt(parts[3], 10, 64)
		}
		if mark.job == m.job {
			own = append(own, mark)
		} else {
			foreign = append(foreign, mark)
		}
	}
	slices.SortFunc(own, func(a, b sinkMark) int { return cmp.Compare(a.batch, b.batch) })
	return own, foreign
}

// create adds a mark, durably.
func (m *sinkMarks) create(mark sinkMark) error {
	f, err := m.fs.Create(m.path(mark))
	if err != nil {
		return err
	}
	if err := f.Close(); err != nil {
		return err
	}
	return m.fs.SyncDir(m.dir)
}

// move renames a mark, durably.
func (m *sinkMarks) move(mark sinkMark, to string) error {
	if err := m.fs.Rename(m.path(mark), to); err != nil {
		return err
	}
	return m.fs.SyncDir(m.dir)
}

// takeOver makes a destination that holds no output this job's.
func (m *sinkMarks) takeOver(foreign []sinkMark) error {
	for _, mark := range foreign {
		if err := m.fs.Remove(m.path(mark)); err != nil {
			return err
		}
	}
	if err := m.fs.SyncDir(m.dir); err != nil {
		return err
	}
	return m.create(m.done(0))
}

func (m *sinkMarks) errForeign() error {
	return fmt.Errorf("%w: %s holds the output of another job; remove it or choose another path, or to continue that job run with its checkpoint directory (without one, every run is a new job)",
		ErrOutputConflict, m.what)
}

// checkNotAhead refuses a destination that has a batch which the job has yet to begin.
func (m *sinkMarks) checkNotAhead(holds, begun uint64) error {
	if holds <= begun {
		return nil
	}
	return fmt.Errorf("%w: %s has been given batch %d, but the checkpoint ends at batch %d, as after restoring a backup; restore the output from the same time, or choose another path",
		ErrOutputConflict, m.what, holds, begun)
}

// lastBegun returns the latest batch that a destination can rightly hold.
func lastBegun(info SinkInfo) uint64 {
	if info.InDoubt {
		return info.Next
	}
	return max(info.Next, 1) - 1
}
