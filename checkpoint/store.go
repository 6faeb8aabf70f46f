// Package checkpoint keeps a job's state: a journal of its batches, segments of
// rows, and manifests that say which segments make up the state at a batch.
//
// Most programs need only a [Store] to hand to their streaming context. [Inspect]
// reads a checkpoint without the job's code, and [Backup] copies one. [Job] is
// the engine's side. The bytes are described in docs/format.md.
package checkpoint

import (
	"context"
	"errors"
	"io"
)

var (
	// ErrLocked comes from Open when another process has the directory.
	ErrLocked = errors.New("in use by another process")
	// ErrFenced comes from a write after a newer run has taken the store over.
	ErrFenced = errors.New("taken over by a newer run")
	// ErrDamaged means that an object is missing, cut short or altered.
	ErrDamaged = errors.New("damaged")
	// ErrUnknownFormat means that a newer trackstate wrote the checkpoint.
	ErrUnknownFormat = errors.New("unknown format")
	// ErrNoJob comes from Inspect, Verify and Backup where no job has ever run.
	ErrNoJob = errors.New("no checkpoint found")
)

// Store holds immutable objects under names that have no slash. Every call must
// see the effect of all calls that returned before it, from any process. A Store
// is safe for concurrent use.
type Store interface {
	// Create stores all of r under a new name, atomically and durably. If the name
	// is taken, the error matches fs.ErrExist. After another error the object is
	// either absent or complete.
	Create(ctx context.Context, name string, r io.Reader) error
	// Open reads an object. If there is none, the error matches fs.ErrNotExist.
	Open(ctx context.Context, name string) (io.ReadCloser, error)
	// List returns the objects whose names start with prefix, sorted by name.
	List(ctx context.Context, prefix string) ([]Object, error)
	// Delete removes an object. A missing one is no error. The object may come
	// back after a power loss.
	Delete(ctx context.Context, name string) error
	// String gives the location for messages. It holds no credentials.
	String() string
}

// Object is one result of Store.List.
type Object struct {
	Name string
	Size int64
}
