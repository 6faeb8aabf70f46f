package dstream

import (
	"context"
	"fmt"
	"iter"
	"runtime"

	"github.com/trackstate/trackstate/staterdd"
)

// StateReader reads an operator's state from any goroutine, while the job runs
// and after it has ended. It gives deep copies as of the last committed batch,
// so a call made during a batch waits for that batch's output.
//
// A sink may use it with the context that the sink was given, and then sees the
// state that its own batch has left. An operator's function must not use it.
// Before Start, or once a batch has failed, it returns [ErrNoState].
//
// Spark has no equivalent.
type StateReader[K comparable, S any] struct{ table *table[K, S] }

// reader returns the reader of a table. Having one is reason to run the job.
func (t *table[K, S]) reader() StateReader[K, S] {
	ssc := t.owner.ssc
	ssc.mu.Lock()
	defer ssc.mu.Unlock()
	ssc.observed = true
	return StateReader[K, S]{t}
}

// Lookup returns a key's state, or false if it has none.
//
//go:noinline
func (r StateReader[K, S]) Lookup(ctx context.Context, key K) (state S, ok bool, err error) {
	err = r.read(ctx, false, func() error {
		encoded, p, err := r.table.Router().Place(key)
		if err == nil {
			err = r.table.fetch(ctx, p)
		}
		if err != nil {
			return err
		}
		if entry, _ := r.table.Partition(p).Peek(encoded); entry.Exists {
			state, err = r.table.clone(entry.State)
			ok = err == nil
		}
		return err
	})
	return state, ok, err
}

// All yields every key with its state, in the order of the keys. The next batch
// waits until the loop ends. If an error is yielded, it is the last item.
//
//go:noinline
func (r StateReader[K, S]) All(ctx context.Context) iter.Seq2[Pair[K, S], error] {
	return func(yield func(Pair[K, S], error) bool) {
		err := r.read(ctx, true, func() error {
			if err := r.table.fetch(ctx, -1); err != nil {
				return err
			}
			for key, entry := range r.table.Sorted() {
				if err := ctx.Err(); err != nil {
					return err
				}
				if !entry.Exists {
					continue
				}
				if pair, err := r.table.pair(key, entry.State); err != nil || !yield(pair, nil) {
					return err
				}
			}
			return nil
		})
		if err != nil {
			yield(Pair[K, S]{}, err)
		}
	}
}

func (r StateReader[K, S]) read(ctx context.Context, scan bool, fn func() error) error {
	if r.table == nil {
		return fmt.Errorf("%w: the reader is not from a stream's State", ErrNoState)
	}
	job, err := r.table.owner.ssc.running()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoState, err)
	}
	defer runtime.KeepAlive(r.table.owner.ssc) // and with it what has spilled
	return job.Read(ctx, scan, func() error { return staterdd.Catch(fn) })
}
