package spill

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/trackstate/trackstate/staterdd"
)

// maxOverlap is the most runs that may wait for compaction. Each one slows reads.
const maxOverlap = 12

var errClosed = errors.New("the store is closed")

// store is a staterdd.Store in a Pebble database, which is opened on first use.
type store struct {
	path   string
	memory int64
	fs     *scratchFS
	open   func() (*pebble.DB, error)
	opened atomic.Bool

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
	s.open = sync.OnceValues(func() (*pebble.DB, error) {
		db, err := pebble.Open("", s.options())
		s.opened.Store(err == nil)
		return db, err
	})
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

func (s *store) db() (*pebble.DB, error) {
	if err := s.check(nil); err != nil {
		return nil, err
	}
	db, err := s.open()
	return db, s.check(err)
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

func (s *store) Close() error {
	s.failure.CompareAndSwap(nil, &errClosed)
	defer s.fs.close()
	if !s.opened.Swap(false) {
		return nil
	}
	db, _ := s.open()
	return db.Close()
}

// batch needs no database until it is committed.
type batch struct {
	store   *store
	changes *pebble.Batch
}

func (s *store) NewBatch() staterdd.Batch { return &batch{s, batchPool.Get().(*pebble.Batch)} }

var batchPool = sync.Pool{New: func() any { return new(pebble.Batch) }}

// Only a batch that has an index can fail to take a change.
func (b *batch) Set(key, value []byte)       { _ = b.changes.Set(key, value, nil) }
func (b *batch) Delete(key []byte)           { _ = b.changes.Delete(key, nil) }
func (b *batch) DeleteRange(from, to []byte) { _ = b.changes.DeleteRange(from, to, nil) }
func (b *batch) Len() int                    { return b.changes.Len() }

func (b *batch) Commit() error {
	db, err := b.store.db()
	if err != nil {
		return err
	}
	b.store.awaitCompactions(db)
	b.store.unflushed.Add(int64(b.changes.Len()))
	if err := b.store.check(db.Apply(b.changes, pebble.NoSync)); err != nil {
		return err
	}
	b.changes.Reset()
	batchPool.Put(b.changes)
	return nil
}

type cursor struct {
	store   *store
	rows    *pebble.Iterator
	started bool
}

func (s *store) Rows(from, to []byte) (staterdd.Cursor, error) {
	db, err := s.db()
	if err != nil {
		return nil, err
	}
	rows, err := db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to, UseL6Filters: true})
	if err != nil {
		return nil, s.check(err)
	}
	return &cursor{store: s, rows: rows}, nil
}

func (c *cursor) Next() (key, value []byte, err error) {
	var found bool
	if c.started {
		found = c.rows.Next()
	} else {
		found, c.started = c.rows.First(), true
	}
	if !found {
		return nil, nil, c.store.check(c.rows.Error())
	}
	value, err = c.rows.ValueAndErr()
	return c.rows.Key(), value, c.store.check(err)
}

func (c *cursor) Find(key []byte) ([]byte, error) {
	if !c.rows.SeekPrefixGE(key) || !bytes.Equal(c.rows.Key(), key) {
		return nil, c.store.check(c.rows.Error())
	}
	value, err := c.rows.ValueAndErr()
	return value, c.store.check(err)
}

// Close has no error to add to those of Next and Find.
func (c *cursor) Close() { _ = c.rows.Close() }
