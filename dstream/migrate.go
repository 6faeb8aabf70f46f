package dstream

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/trackstate/trackstate/checkpoint"
	"github.com/trackstate/trackstate/internal/keys"
	"github.com/trackstate/trackstate/internal/schema"
	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
)

// WithMigration converts the stored state of the named operator, once, if it
// was stored with the key and state types that fn takes. fn returns the
// operator's present types. Each entry keeps its timeout. If fn fails, or gives
// two entries one key, Start fails and the checkpoint stays as it was.
//
// Adding, removing or widening a field needs no migration. State that already
// has the present types is left alone, so the option may stay in the code, and
// an operator may have one for each of its earlier types.
func WithMigration[OldK, K comparable, OldS, S any](name string, fn func(key OldK, state OldS) (K, S, error)) Option {
	return func(c *config) {
		m := &conversion[OldK, K, OldS, S]{fn: fn}
		var keyErr, stateErr error
		m.old.Keys, keyErr = keys.For[OldK]()
		m.old.States, stateErr = checkpoint.NewCodec[OldS]()
		err := errors.Join(keyErr, stateErr)
		c.require(err == nil, "the migration for %q: %w", name, err)
		c.require(fn != nil, "the migration for %q is nil", name)
		c.migrations[name] = append(c.migrations[name], m)
	}
}

// migration is a conversion with its types erased. into is a *staterdd.Table.
type migration interface {
	reads(stored checkpoint.Table, exactly bool) bool
	leadsTo(into any) error
	run(from scheduler.Stored, into any) error
}

// migrationFor picks the migration from exactly the stored types or, if the
// table cannot read those itself, from types that can.
func (t *table[K, S]) migrationFor(stored checkpoint.Table) migration {
	if hasTypes(&t.Table, stored) {
		return nil
	}
	for _, exactly := range []bool{true, false} {
		for _, m := range t.owner.ssc.cfg.migrations[t.name()] {
			if m.reads(stored, exactly) && (exactly || canRead(&t.Table, stored) != nil) {
				return m
			}
		}
	}
	return nil
}

func hasTypes[K comparable, S any](t *staterdd.Table[K, S], stored checkpoint.Table) bool {
	return schema.Equal(stored.Key, t.Keys.Type()) && schema.Equal(stored.Value, t.States.Type())
}

type conversion[OldK, K comparable, OldS, S any] struct {
	old staterdd.Table[OldK, OldS]
	fn  func(OldK, OldS) (K, S, error)
}

func (c *conversion[OldK, K, OldS, S]) reads(stored checkpoint.Table, exactly bool) bool {
	return hasTypes(&c.old, stored) || !exactly && canRead(&c.old, stored) == nil
}

func (c *conversion[OldK, K, OldS, S]) leadsTo(into any) error {
	if _, ok := into.(*staterdd.Table[K, S]); !ok {
		return fmt.Errorf("its migration returns %v and %v, which are not its key and state types", reflect.TypeFor[K](), reflect.TypeFor[S]())
	}
	return nil
}

// run restores the old table first, because only the last of a key's stored
// rows counts, and then moves its entries over.
func (c *conversion[OldK, K, OldS, S]) run(from scheduler.Stored, into any) error {
	table, old := into.(*staterdd.Table[K, S]), c.old
	old.Nested, old.Budget, old.Owner = table.Nested, table.Budget, table.Owner
	old.Reset(table.NumPartitions())
	if err := restore(&old, from); err != nil {
		return err
	}
	router := table.Router()
	for stored, entry := range old.Sorted() {
		var sub []byte
		if old.Nested {
			stored, sub = staterdd.SplitSubKey(stored)
		}
		key, err := old.Keys.Decode(stored)
		if err != nil {
			return err
		}
		if err := c.move(table, router, key, sub, entry); err != nil {
			return fmt.Errorf("migrating key %s: %w", keyText(key), err)
		}
	}
	old.Reset(0) // gives back its memory and disk
	return nil
}

func (c *conversion[OldK, K, OldS, S]) move(table *staterdd.Table[K, S], router *staterdd.Router[K], oldKey OldK, sub []byte, old staterdd.Entry[OldS]) error {
	key, state, err := c.fn(oldKey, old.State)
	if err != nil {
		return err
	}
	encoded, p, err := router.Place(key)
	if err != nil {
		return err
	}
	if table.Nested {
		encoded = staterdd.AppendSubKey(nil, encoded, sub)
	}
	if _, taken := table.Partition(p).Get(encoded); taken {
		return fmt.Errorf("another key has already become %s", keyText(key))
	}
	entry := staterdd.Entry[S]{Exists: old.Exists, Time: old.Time}
	if old.Exists {
		entry.State = state
	}
	table.Partition(p).Put(encoded, entry)
	return nil
}
