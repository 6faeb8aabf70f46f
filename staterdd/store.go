package staterdd

// Spill is a place for state that does not fit in memory. Package
// staterdd/spill has the one that programs use.
type Spill interface {
	// Open returns an empty store that takes about this many bytes of memory,
	// and none until it is first written to.
	Open(memory int64) (Store, error)
}

// Store is scratch space for rows in key order. It is safe for concurrent use.
// Once it has lost anything, every call fails.
type Store interface {
	// NewBatch returns an empty batch.
	NewBatch() Batch
	// Rows returns a cursor over the rows from one key up to but not including
	// another, as they are now.
	Rows(from, to []byte) (Cursor, error)
	// Size returns the bytes of disk in use.
	Size() int64
	// Suspend gives up memory and goroutines until the store is next used.
	Suspend()
	// Close discards the rows. Like Suspend, it takes effect once no call is in
	// progress and no cursor is open.
	Close()
}

// Batch collects changes to a [Store]. It copies its arguments.
type Batch interface {
	Set(key, value []byte)
	Delete(key []byte)
	// DeleteRange deletes from one key up to but not including another.
	DeleteRange(from, to []byte)
	// Len returns the bytes collected.
	Len() int
	// Commit applies the changes in order, and ends the batch.
	Commit() error
}

// Cursor reads a [Store], with Next or with Find but not both. What it returns
// is valid until its next call.
type Cursor interface {
	// Next returns the following row, or a nil key after the last.
	Next() (key, value []byte, err error)
	// Find returns a key's value, or nil if it has no row. It is fastest when
	// the keys rise.
	Find(key []byte) (value []byte, err error)
	Close()
}

// Fault is what a [Map] panics with when it cannot go on: its memory limit is
// reached, or its store has failed. The scheduler ends the run with Err.
type Fault struct{ Err error }

// Error returns the text of Err.
func (f Fault) Error() string { return f.Err.Error() }

// Catch calls fn and returns its error, or that of a [Fault] in it. Other
// panics pass.
func Catch(fn func() error) (err error) {
	defer func() {
		switch value := recover().(type) {
		case nil:
		case Fault:
			err = value.Err
		default:
			panic(value)
		}
	}()
	return fn()
}
