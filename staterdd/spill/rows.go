package spill

import (
	"bytes"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/trackstate/trackstate/staterdd"
)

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
	db, err := b.store.acquire()
	if err != nil {
		return err
	}
	defer b.store.release()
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
	db, err := s.acquire()
	if err != nil {
		return nil, err
	}
	rows, err := db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to, UseL6Filters: true})
	if err != nil {
		s.release()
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

func (c *cursor) Close() {
	_ = c.rows.Close() // Next or Find has returned any error
	c.store.release()
}
