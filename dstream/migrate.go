package dstream

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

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
// For a keyed window that reduces, fn is given each partial result. A list or
// map of [TransformWithState] is named "operator/list", and fn is given each
// element. Timers, lists and maps follow their operator to another key type: fn
// is called for their keys with a zero state, as for a key with only a timeout.
//
// Adding, removing or widening a field needs no migration. State that already
// has the present types is left alone, so the option may stay in the code, and
// an operator may have one for each of its earlier types. Types are told apart
// by their fields, not their names, so Start refuses an fn that returns what it
// takes: to convert a unit, rename the field too.
func WithMigration[OldK, K comparable, OldS, S any](name string, fn func(key OldK, state OldS) (K, S, error)) Option {
	return func(c *config) {
		plain, err := newConversion(fn)
		c.require(err == nil, "the migration for %q: %w", name, err)
		c.require(fn != nil, "the migration for %q is nil", name)
		c.require(err != nil || !keepsTypes(fn), "the migration for %q would never run: it takes and returns types that are stored alike, "+
			"so converted state could not be told from old; rename or add a field in the new type", name)
		c.migrations[name] = append(c.migrations[name], plain)
		// These fail only for types that no window or map could have stored.
		if queues, err := newConversion(forPaneQueues(fn)); err == nil {
			c.migrations[name] = append(c.migrations[name], queues)
		}
		if elements, err := newConversion(forMapElements(fn)); err == nil {
			c.migrations[name] = append(c.migrations[name], elements)
		}
	}
}

// keepsTypes reports whether fn's results are stored as its arguments are. The
// arguments have to be of types that can be stored.
func keepsTypes[OldK, K comparable, OldS, S any](func(OldK, OldS) (K, S, error)) bool {
	oldKeys, _ := keys.For[OldK]()
	oldStates, _ := checkpoint.NewCodec[OldS]()
	newKeys, keyErr := keys.For[K]()
	newStates, stateErr := checkpoint.NewCodec[S]()
	return keyErr == nil && stateErr == nil &&
		schema.Equal(oldKeys.Type(), newKeys.Type()) && schema.Equal(oldStates.Type(), newStates.Type())
}

// checkMigrations records a mistake for each migration whose name no state has.
// A misspelt one would otherwise be passed over when the change is compatible.
func (ssc *Context) checkMigrations() {
	known := map[string]bool{}
	for _, v := range ssc.vertices {
		if v.operator == nil {
			continue
		}
		for _, t := range v.operator.Tables {
			if t, ok := t.(interface{ migrationName() string }); ok && t.migrationName() != "" {
				known[t.migrationName()] = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(ssc.cfg.migrations)) {
		if !known[name] {
			ssc.mistake("the migration for %q names no state; the pipeline has %q", name, slices.Sorted(maps.Keys(known)))
		}
	}
}

// forPaneQueues applies a migration to the partial results that a queue holds.
func forPaneQueues[OldK, K, OldS, S any](fn func(OldK, OldS) (K, S, error)) func(OldK, paneQueue[OldS]) (K, paneQueue[S], error) {
	return func(oldKey OldK, old paneQueue[OldS]) (key K, q paneQueue[S], err error) {
		q = paneQueue[S]{First: old.First, Turn: old.Turn, Next: old.Next, FirstUntil: old.FirstUntil, OpenUntil: old.OpenUntil}
		if old.OpenUntil != 0 {
			key, q.Open, err = fn(oldKey, old.Open)
		}
		if err == nil && (old.OpenUntil == 0 || old.Turn < old.Next) {
			key, q.Back, err = fn(oldKey, old.Back)
		}
		return key, q, err
	}
}

// forMapElements applies a migration to the value of a map's element.
func forMapElements[OldK, K, OldS, S any](fn func(OldK, OldS) (K, S, error)) func(OldK, mapElement[OldS]) (K, mapElement[S], error) {
	return func(oldKey OldK, old mapElement[OldS]) (K, mapElement[S], error) {
		key, value, err := fn(oldKey, old.Value)
		return key, mapElement[S]{old.At, value}, err
	}
}

// migration is a conversion with its types erased. into is a *staterdd.Table.
type migration interface {
	reads(stored checkpoint.Table, exactly bool) bool
	leadsTo(into any) error
	// run fails if sameKeys is set and the function changes a key.
	run(from scheduler.Stored, into any, sameKeys bool) error
	// rekeying returns what the function makes of encoded keys, or nil unless it
	// takes keys of the stored type and returns those of into, a *keys.Codec.
	rekeying(stored checkpoint.Table, into any) func([]byte) ([]byte, error)
}

func (t *table[K, S]) Accepts(stored checkpoint.Table) error {
	if t.rekeyingFor(stored) != nil {
		stored.Key = t.Keys.Type()
	}
	if m := t.migrationFor(stored); m != nil {
		return m.leadsTo(&t.Table)
	}
	err := canRead(&t.Table, stored)
	if err == nil {
		return nil
	}
	switch any(*new(K)).(type) {
	case windowChunkID, wholeKey: // no function of a user's can take these keys
		return fmt.Errorf("%w; change that back", err)
	}
	if len(t.migrations()) > 0 {
		return fmt.Errorf("%w; no migration for it takes the stored types, so give WithMigration a function that does", err)
	}
	return fmt.Errorf("%w; convert it with WithMigration", err)
}

func (t *table[K, S]) Restore(from scheduler.Stored) error {
	if rekey := t.rekeyingFor(from.Table); rekey != nil {
		from.Key, from.Read = t.Keys.Type(), t.rekeyed(from.Read, rekey)
	}
	m := t.migrationFor(from.Table)
	if m == nil {
		return restore(&t.Table, from)
	}
	// The operator's other tables would keep the old keys.
	sameKeys := len(t.owner.operator.Tables) > 1 && schema.Equal(from.Key, t.Keys.Type())
	return m.run(from, &t.Table, sameKeys)
}

// migrations returns those that may be meant for the table's states.
func (t *table[K, S]) migrations() []migration {
	return t.owner.ssc.cfg.migrations[t.migrationName()]
}

// migrationName returns what WithMigration calls the table, or "" if it holds
// nothing of the user's.
func (t *table[K, S]) migrationName() string {
	name := t.owner.id.Name
	if variable, role, ok := strings.Cut(t.part, "."); ok {
		if name += "/" + variable; role != "list" && role != "map" {
			return ""
		}
	}
	return name
}

// migrationFor picks the migration from exactly the stored types or, if the
// table cannot read those itself, from types that can. It prefers one that
// returns the table's types.
func (t *table[K, S]) migrationFor(stored checkpoint.Table) (unfit migration) {
	if hasTypes(&t.Table, stored) {
		return nil
	}
	for _, exactly := range []bool{true, false} {
		for _, m := range t.migrations() {
			switch {
			case !m.reads(stored, exactly) || !exactly && canRead(&t.Table, stored) == nil:
			case m.leadsTo(&t.Table) == nil:
				return m
			case unfit == nil:
				unfit = m
			}
		}
	}
	return unfit
}

// rekeyingFor returns how a nested table that has no migration of its own
// follows its operator to another key type, or nil.
func (t *table[K, S]) rekeyingFor(stored checkpoint.Table) func([]byte) ([]byte, error) {
	if !t.Nested || schema.Equal(stored.Key, t.Keys.Type()) || t.migrationFor(stored) != nil {
		return nil
	}
	for _, m := range t.owner.ssc.cfg.migrations[t.owner.id.Name] {
		if rekey := m.rekeying(stored, t.Keys); rekey != nil {
			return rekey
		}
	}
	return nil
}

type rowReader = func(func([]checkpoint.Row) error) error

// rekeyed returns read with the key of each row replaced.
func (t *table[K, S]) rekeyed(read rowReader, rekey func([]byte) ([]byte, error)) rowReader {
	return func(fn func([]checkpoint.Row) error) error {
		became, taken := map[string][]byte{}, map[string]bool{}
		return read(func(rows []checkpoint.Row) error {
			for i := range rows {
				key, known := became[string(rows[i].Key)]
				if !known {
					var err error
					if key, err = rekey(rows[i].Key); err != nil {
						return err
					}
					if taken[string(key)] {
						both, _ := t.Keys.Decode(key) // it has just been encoded
						return fmt.Errorf("migrating %q: two keys have become %s", t.name(), keyText(both))
					}
					became[string(rows[i].Key)], taken[string(key)] = key, true
				}
				rows[i].Key = key
			}
			return fn(rows)
		})
	}
}

func hasTypes[K comparable, S any](t *staterdd.Table[K, S], stored checkpoint.Table) bool {
	return schema.Equal(stored.Key, t.Keys.Type()) && schema.Equal(stored.Value, t.States.Type())
}

type conversion[OldK, K comparable, OldS, S any] struct {
	old staterdd.Table[OldK, OldS]
	fn  func(OldK, OldS) (K, S, error)
}

func newConversion[OldK, K comparable, OldS, S any](fn func(OldK, OldS) (K, S, error)) (migration, error) {
	c := &conversion[OldK, K, OldS, S]{fn: fn}
	var keyErr, stateErr error
	c.old.Keys, keyErr = keys.For[OldK]()
	c.old.States, stateErr = checkpoint.NewCodec[OldS]()
	return c, errors.Join(keyErr, stateErr)
}

func (c *conversion[OldK, K, OldS, S]) rekeying(stored checkpoint.Table, into any) func([]byte) ([]byte, error) {
	codec, ok := into.(*keys.Codec[K])
	if !ok || !schema.Equal(stored.Key, c.old.Keys.Type()) {
		return nil
	}
	return func(encoded []byte) ([]byte, error) {
		oldKey, err := c.old.Keys.Decode(encoded)
		if err != nil {
			return nil, err
		}
		key, _, err := c.fn(oldKey, *new(OldS))
		if err != nil {
			return nil, fmt.Errorf("migrating key %s: %w", keyText(oldKey), err)
		}
		return codec.Append(nil, key)
	}
}

func (c *conversion[OldK, K, OldS, S]) reads(stored checkpoint.Table, exactly bool) bool {
	return hasTypes(&c.old, stored) || !exactly && canRead(&c.old, stored) == nil
}

func (c *conversion[OldK, K, OldS, S]) leadsTo(into any) error {
	if _, ok := into.(*staterdd.Table[K, S]); !ok {
		return fmt.Errorf("its migration returns %v and %v, which are not its key and state types; make it return those", reflect.TypeFor[K](), reflect.TypeFor[S]())
	}
	return nil
}

// run restores the old table first, because only the last of a key's stored
// rows counts, and then moves its entries over.
func (c *conversion[OldK, K, OldS, S]) run(from scheduler.Stored, into any, sameKeys bool) error {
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
		moved, err := c.move(table, router, key, sub, entry)
		if err == nil && sameKeys && !bytes.Equal(moved, stored) {
			err = errors.New("the operator keeps more under this key than the function is given, so the key may change only with its type")
		}
		if err != nil {
			return fmt.Errorf("migrating key %s: %w", keyText(key), err)
		}
	}
	old.Reset(0) // gives back its memory and disk
	return nil
}

// move converts one entry, and returns the encoding of its new key.
func (c *conversion[OldK, K, OldS, S]) move(table *staterdd.Table[K, S], router *staterdd.Router[K], oldKey OldK, sub []byte, old staterdd.Entry[OldS]) ([]byte, error) {
	key, state, err := c.fn(oldKey, old.State)
	if err != nil {
		return nil, err
	}
	moved, p, err := router.Place(key)
	if err != nil {
		return nil, err
	}
	encoded := moved
	if table.Nested {
		encoded = staterdd.AppendSubKey(nil, encoded, sub)
	}
	if _, taken := table.Partition(p).Get(encoded); taken {
		return nil, fmt.Errorf("another key has already become %s", keyText(key))
	}
	entry := staterdd.Entry[S]{Exists: old.Exists, Time: old.Time}
	if old.Exists {
		entry.State = state
	}
	table.Partition(p).Put(encoded, entry)
	return moved, nil
}
