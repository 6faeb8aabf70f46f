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

// readerOf returns the reader of a table. Having one is reason to run the job.
func readerOf[K comparable, S any](t *table[K, S]) StateReader[K, S] {
	ssc := t.owner.ssc
	ssc.mu.Lock()
	defer ssc.mu.Unlock()
	ssc.observed = true
	return StateReader[K, S]{t}
}

// Lookup returns a key's state, or false if it has none.
func (r StateReader[K, S]) Lookup(ctx context.Context, key K) (state S, ok bool, err error) {
	return lookup(ctx, r.table, key)
}

func lookup[K comparable, S any](ctx context.Context, t *table[K, S], key K) (state S, ok bool, err error) {
	err = readTable(ctx, t, false, func() error {
		encoded, p, err := t.Router().Place(key)
		if err == nil {
			err = t.fetch(ctx, p)
		}
		if err != nil {
			return err
		}
		if entry, _ := t.Partition(p).Peek(encoded); entry.Exists {
			state, err = t.clone(entry.State)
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
		err := readTable(ctx, r.table, true, func() error {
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
				if pair, err := pairOf(r.table, key, entry.State); err != nil || !yield(pair, nil) {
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

func readTable[K comparable, S any](ctx context.Context, t *table[K, S], scan bool, fn func() error) error {
	if t == nil {
		return fmt.Errorf("%w: the reader is not from a stream's State", ErrNoState)
	}
	job, err := t.owner.ssc.running()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoState, err)
	}
	defer runtime.KeepAlive(t.owner.ssc) // and with it what has spilled
	return job.Read(ctx, scan, func() error { return staterdd.Catch(fn) })
}
