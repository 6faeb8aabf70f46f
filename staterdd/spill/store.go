package spill

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// maxOverlap is the most runs that may wait for compaction. Each one slows reads.
const maxOverlap = 12

var errClosed = errors.New("the store is closed")

// store is a staterdd.Store in a Pebble database, which is opened on first use.
type store struct {
	path   string
	memory int64
	fs     *scratchFS

	use        sync.Mutex // guards the next three; Pebble's callbacks never take it
	db         *pebble.DB
	users      int
	suspending bool

	failure   atomic.Pointer[error]
	unflushed atomic.Int64

	mu      sync.Mutex
	changed sync.Cond // on a failure, or a rise in shape
	// shape counts flushes and compactions; goodShape is its value when the runs
	// were last found to be few enough.
	shape, goodShape int
}

func newStore(path string, memory int64, create func() (scratchFile, error)) *store {
	s := &store{path: path, memory: memory}
	s.changed.L = &s.mu
	s.fs = &scratchFS{FS: vfs.NewMem(), create: create, fail: s.fail, tables: map[string]*table{}}
	return s
}

func (s *store) fail(err error) {
	err = fmt.Errorf("directory %s: %w; make room there or spill to another, and run again: the checkpoint is unharmed", s.path, err)
	s.failure.CompareAndSwap(nil, &err)
	s.reshaped()
}

// check returns the store's first failure, which may be err.
func (s *store) check(err error) error {
	if err != nil {
		s.fail(err)
	}
	if first := s.failure.Load(); first != nil {
		return *first
	}
	return nil
}

// acquire returns the database, which stays open until release.
func (s *store) acquire() (*pebble.DB, error) {
	s.use.Lock()
	defer s.use.Unlock()
	err := s.check(nil)
	if err == nil && s.db == nil {
		s.db, err = pebble.Open("", s.options())
	}
	if err != nil {
		return nil, s.check(err)
	}
	s.users++
	return s.db, nil
}

func (s *store) release() { s.update(func() { s.users-- }) }
func (s *store) Suspend() { s.update(func() { s.suspending = true }) }

func (s *store) Close() {
	s.failure.CompareAndSwap(nil, &errClosed)
	s.Suspend()
}

// update makes a change, and shuts the database if that is wanted and possible.
func (s *store) update(change func()) {
	s.use.Lock()
	defer s.use.Unlock()
	if change(); !s.suspending || s.users > 0 {
		return
	}
	if s.db != nil {
		// A failure here is for whoever reads next.
		if s.check(nil) == nil {
			_ = s.check(s.db.Flush())
		}
		_ = s.check(s.db.Close())
	}
	if s.db, s.suspending = nil, false; s.check(nil) != nil {
		s.fs.close()
	}
}

func (s *store) reshaped() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shape++
	s.changed.Broadcast()
}

// awaitCompactions holds a writer back while compaction is behind.
func (s *store) awaitCompactions(db *pebble.DB) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.goodShape != s.shape && s.failure.Load() == nil {
		shape := s.shape
		s.mu.Unlock() // Pebble holds its own lock when it calls reshaped
		m := db.Metrics()
		s.mu.Lock()
		if m.Levels[0].Sublevels <= maxOverlap || m.Compact.NumInProgress == 0 {
			s.goodShape = shape
			return
		}
		for s.shape == shape {
			s.changed.Wait()
		}
	}
}

func (s *store) Size() int64 { return s.fs.size.Load() + s.unflushed.Load() }
