package spill

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/trackstate/trackstate/staterdd"
)

// extentBytes is the unit in which the file is given out.
const extentBytes = 32 << 10

var errClosed = errors.New("the store is closed")

// scratchFile is the part of an *os.File that a store uses.
type scratchFile interface {
	io.WriterAt
	io.ReaderAt
	io.Closer
	Truncate(size int64) error
}

// store is a staterdd.Store in one file, whose extents hold the runs of all trees.
type store struct {
	path    string
	file    scratchFile
	failure atomic.Pointer[error]
	// spare is the memory left for keeping index blocks, of most.
	spare atomic.Int64
	most  int64

	mu    sync.Mutex
	taken []bool // for each extent of the file
	free  int    // no extent before this one is free
	end   int    // no extent from this one on is taken
}

func newStore(path string, memory int64, file scratchFile) *store {
	s := &store{path: path, file: file, most: memory}
	s.spare.Store(memory)
	return s
}

func (s *store) NewTree() staterdd.Tree { return &tree{store: s} }

func (s *store) Size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return int64(len(s.taken)) * extentBytes
}

func (s *store) Close() {
	s.failure.CompareAndSwap(nil, &errClosed)
	_ = s.file.Close() // its bytes are no longer wanted
}

// check returns the store's first failure, which may be err.
func (s *store) check(err error) error {
	if err != nil {
		failure := fmt.Errorf("directory %s: %w; make room there or spill to another, and run again: the checkpoint is unharmed", s.path, err)
		s.failure.CompareAndSwap(nil, &failure)
	}
	if first := s.failure.Load(); first != nil {
		return *first
	}
	return nil
}

// checkDirectory fails once the directory is gone. The open file outlives it, but
// whoever removed it wants the space back, or the volume.
func (s *store) checkDirectory() error {
	_, err := os.Stat(s.path)
	return s.check(err)
}

// take returns the first free extent, which keeps the end of the file free.
func (s *store) take() uint32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.taken[s.free:], false); i >= 0 {
		s.free += i
	} else {
		s.free, s.taken = len(s.taken), append(s.taken, false)
	}
	s.taken[s.free], s.end = true, max(s.end, s.free+1)
	return uint32(s.free)
}

// give frees extents, and cuts the file once half of it is a free end.
func (s *store) give(extents []uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range extents {
		s.taken[e], s.free = false, min(s.free, int(e))
	}
	for s.end > 0 && !s.taken[s.end-1] {
		s.end--
	}
	if s.end == 0 || 2*s.end+leastCut < len(s.taken) {
		s.taken, s.free = s.taken[:s.end], min(s.free, s.end)
		_ = s.check(s.file.Truncate(int64(s.end) * extentBytes)) // the next call returns it
	}
}

// leastCut keeps a small file from being cut and grown by turns.
const leastCut = 8

// lend reports whether an index block may stay in memory. The lowest blocks of
// an index are many and save one read each, so they leave some for the others.
func (s *store) lend(bytes int64, lowest bool) bool {
	if left := s.spare.Add(-bytes); left < 0 || lowest && left < s.most/4 {
		s.spare.Add(bytes)
		return false
	}
	return true
}
