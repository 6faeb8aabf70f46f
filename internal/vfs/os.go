package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"github.com/gofrs/flock"
)

// OS is the operating system's file system.
var OS FS = osFS{}

type osFS struct{}

func (osFS) Create(path string) (File, error) { return openForWriting(path, os.O_CREATE|os.O_EXCL) }
func (osFS) Append(path string) (File, error) { return openForWriting(path, 0) }
func (osFS) Link(from, to string) error       { return os.Link(from, to) }
func (osFS) Rename(from, to string) error     { return os.Rename(from, to) }
func (osFS) Remove(path string) error         { return os.Remove(path) }

// osFile keeps its offset at the end by seeking, because Windows cannot
// truncate a file that was opened with O_APPEND.
type osFile struct{ *os.File }

func openForWriting(path string, flags int) (File, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|flags, 0o666)
	if err != nil {
		return nil, err
	}
	if _, err := f.Seek(0, io.SeekEnd); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return osFile{f}, nil
}

func (f osFile) Truncate(size int64) error {
	if err := f.File.Truncate(size); err != nil {
		return err
	}
	_, err := f.Seek(0, io.SeekEnd)
	return err
}

func (osFS) Open(path string) (io.ReadCloser, error) {
	if runtime.GOOS == "windows" {
		// Unlike os.Open, this lets the file be removed while it is read.
		return asReader(os.OpenInRoot(filepath.Dir(path), filepath.Base(path)))
	}
	return asReader(os.Open(path))
}

func asReader(f *os.File, err error) (io.ReadCloser, error) {
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (osFS) ReadDir(path string) ([]string, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}

func (osFS) Stat(path string) (Info, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Info{}, err
	}
	return Info{Size: info.Size(), IsDir: info.IsDir()}, nil
}

func (o osFS) MkdirAll(path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o777); err != nil {
		return err
	}
	// An earlier process may have made some of these directories and died before
	// syncing them. It cannot have made an entry in one that refuses a sync.
	for parent := filepath.Dir(path); parent != path; path, parent = parent, filepath.Dir(parent) {
		if err := o.SyncDir(parent); err != nil && !cannotSync(err) {
			return err
		}
	}
	return nil
}

func cannotSync(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) ||
		errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS)
}

func (osFS) SyncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // a directory opened for reading cannot be flushed there
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func (osFS) Lock(path string) (io.Closer, error) {
	lock := flock.New(path, flock.SetPermissions(0o666))
	held, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !held {
		return nil, &fs.PathError{Op: "lock", Path: path, Err: ErrLocked}
	}
	return lock, nil
}
