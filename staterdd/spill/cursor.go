package spill

import (
	"bytes"
	"slices"
	"sync"
)

// reader is a place in one run.
type reader struct {
	run  *run
	age  int    // higher in an older run
	path []step // from the root to a leaf
	// encoded is the row at this place, and key its key.
	encoded, key []byte
}

// step is a block on a reader's path, and a row in it.
type step struct {
	block
	offset int64 // -1 before the first block
	at     int
	buf    window
}

func (r *reader) start(run *run, age int) {
	r.run, r.age = run, age
	r.path = slices.Grow(r.path[:0], run.depth)[:run.depth] // keeps the buffers
	for i := range r.path {
		s := &r.path[i]
		s.offset, s.buf = -1, window{data: s.buf.data[:0]}
	}
}

// descend goes from a block at some level down to the first row from key on, and
// reports whether there is one.
func (r *reader) descend(level int, to span, key []byte) (ok bool, err error) {
	for ; ; level++ {
		s := &r.path[level]
		if s.offset != to.offset {
			if s.block, err = r.run.read(to, &s.buf); err != nil {
				return false, err
			}
			s.offset = to.offset
		}
		if s.at = s.search(key); s.at == s.len() {
			return false, nil
		}
		if level == len(r.path)-1 {
			r.settle(s)
			return true, nil
		}
		to = parseSpan(parseRow(s.encoded(s.at)).value)
	}
}

func (r *reader) settle(leaf *step) {
	r.encoded = leaf.encoded(leaf.at)
	r.key = keyOf(r.encoded)
}

// next goes to the following row, and reports whether there is one.
func (r *reader) next() (bool, error) {
	for level := len(r.path) - 1; level >= 0; level-- {
		s := &r.path[level]
		if s.at++; s.at == s.len() {
			continue
		}
		if level == len(r.path)-1 {
			r.settle(s)
			return true, nil
		}
		return r.descend(level+1, parseSpan(parseRow(s.encoded(s.at)).value), nil)
	}
	return false, nil
}

// find reports whether the run has a row for key, and goes there.
func (r *reader) find(key []byte) (bool, error) {
	level, from := 0, r.run.root
	if leaf := &r.path[len(r.path)-1]; leaf.offset >= 0 &&
		bytes.Compare(key, keyOf(leaf.encoded(leaf.len()-1))) <= 0 && bytes.Compare(key, keyOf(leaf.encoded(0))) >= 0 {
		level, from = len(r.path)-1, span{offset: leaf.offset}
	}
	ok, err := r.descend(level, from, key)
	return ok && bytes.Equal(r.key, key), err
}

// cursor is a staterdd.Cursor over some runs, of which the newest prevails.
type cursor struct {
	store   *store
	readers []reader  // the newest first
	heads   []*reader // those that have rows left, by key; no two have the same
	from    []byte
	started bool
}

var cursors = sync.Pool{New: func() any { return new(cursor) }}

// newCursor takes runs with the oldest first.
func newCursor(s *store, runs []*run, from []byte) *cursor {
	c := cursors.Get().(*cursor)
	c.store, c.from, c.started, c.heads = s, append(c.from[:0], from...), false, c.heads[:0]
	c.readers = slices.Grow(c.readers[:0], len(runs))[:len(runs)]
	for age := range c.readers {
		r := runs[len(runs)-1-age]
		r.users.Add(1)
		c.readers[age].start(r, age)
	}
	return c
}

func (c *cursor) Close() {
	for i := range c.readers {
		c.readers[i].run.release()
		c.readers[i].run = nil
	}
	c.store = nil
	cursors.Put(c)
}

func (c *cursor) Find(key []byte) ([]byte, error) {
	if err := c.store.check(nil); err != nil {
		return nil, err
	}
	for i := range c.readers {
		r := &c.readers[i]
		if ok, err := r.find(key); err != nil || ok && isDeleted(r.encoded) {
			return nil, err
		} else if ok {
			return parseRow(r.encoded).value, nil
		}
	}
	return nil, nil
}

func (c *cursor) Next() (key, value []byte, err error) {
	for {
		encoded, err := c.next()
		if encoded == nil {
			return nil, nil, err
		}
		if r := parseRow(encoded); !r.deleted {
			return r.key, r.value, nil
		}
	}
}

// next returns the following row, which may be a deletion, or nil.
func (c *cursor) next() (encoded []byte, err error) {
	switch {
	case !c.started:
		err = c.begin()
	case len(c.heads) > 0:
		err = c.sink(true)
	}
	if err != nil || len(c.heads) == 0 {
		return nil, err
	}
	return c.heads[0].encoded, nil
}

func (c *cursor) begin() error {
	c.started = true
	for i := range c.readers {
		r := &c.readers[i]
		ok, err := r.descend(0, r.run.root, c.from)
		if ok {
			c.heads = slices.Insert(c.heads, 0, r)
			err = c.sink(false)
		}
		if err != nil {
			return err
		}
	}
	return c.store.check(nil)
}

// sink moves the first head to its place, after a step if advance is set. Of two
// heads with one key, the older steps on.
func (c *cursor) sink(advance bool) error {
	for i, heads := 0, c.heads; ; i++ {
		if advance {
			if ok, err := heads[i].next(); !ok {
				c.heads = slices.Delete(heads, i, i+1)
				return err
			}
		}
		if i+1 == len(heads) {
			return nil
		}
		a, b := heads[i], heads[i+1]
		order := bytes.Compare(a.key, b.key)
		if order < 0 {
			return nil
		}
		if advance = order == 0; !advance || a.age > b.age {
			heads[i], heads[i+1] = b, a
		}
	}
}
