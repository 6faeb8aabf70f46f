package spill

import (
	"io"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// scratchFile is the part of an *os.File that holds a table.
type scratchFile interface {
	io.Writer
	io.ReaderAt
	io.Closer
}

// scratchFS is the file system that Pebble sees. Names, the manifest and other
// small files are in memory; the bytes of each table are in a scratch file.
//
// Pebble retries a failed flush for ever and stalls writers meanwhile. So a
// failure to write goes to fail, which makes the store refuse all further
// calls, and Pebble is told that the write went well.
type scratchFS struct {
	vfs.FS
	create func() (scratchFile, error)
	fail   func(error)
	size   atomic.Int64

	mu     sync.Mutex
	tables map[string]*table
}

// table is the content of one file.
type table struct {
	file scratchFile // nil if it could not be made
	size atomic.Int64
}

func (fs *scratchFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	entry, err := fs.FS.Create(name, category)
	if err != nil || !strings.HasSuffix(name, ".sst") {
		return entry, err
	}
	t := new(table)
	if file, err := fs.create(); err != nil {
		fs.fail(err)
	} else {
		t.file = file
	}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.tables[name] = t
	return &handle{entry, t, fs}, nil
}

func (fs *scratchFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	entry, err := fs.FS.Open(name, options...)
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if t := fs.tables[name]; t != nil && err == nil {
		return &handle{entry, t, fs}, nil
	}
	return entry, err
}

func (fs *scratchFS) Stat(name string) (vfs.FileInfo, error) {
	f, err := fs.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Stat()
}

func (fs *scratchFS) Remove(name string) error {
	fs.mu.Lock()
	t := fs.tables[name]
	delete(fs.tables, name)
	fs.mu.Unlock()
	fs.release(t)
	return fs.FS.Remove(name)
}

func (fs *scratchFS) release(t *table) {
	if t != nil && t.file != nil {
		_ = t.file.Close() // its bytes are no longer wanted
		fs.size.Add(-t.size.Load())
	}
}

func (fs *scratchFS) close() {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, t := range fs.tables {
		fs.release(t)
	}
	clear(fs.tables)
}

// handle is an open table. Its empty entry in memory answers all else, Sync too.
type handle struct {
	vfs.File
	table *table
	fs    *scratchFS
}

func (h *handle) Write(p []byte) (int, error) {
	if h.table.size.Add(int64(len(p))); h.table.file == nil {
		return len(p), nil
	}
	h.fs.size.Add(int64(len(p)))
	if _, err := h.table.file.Write(p); err != nil {
		h.fs.fail(err)
	}
	return len(p), nil
}

func (h *handle) ReadAt(p []byte, offset int64) (int, error) {
	if h.table.file == nil {
		return 0, io.ErrUnexpectedEOF
	}
	return h.table.file.ReadAt(p, offset)
}

func (h *handle) Stat() (vfs.FileInfo, error) {
	info, err := h.File.Stat()
	return sized{info, h.table.size.Load()}, err
}

type sized struct {
	vfs.FileInfo
	size int64
}

func (s sized) Size() int64 { return s.size }
