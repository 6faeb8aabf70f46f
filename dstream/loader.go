package dstream

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/trackstate/trackstate/checkpoint"
	"github.com/trackstate/trackstate/internal/keys"
	"github.com/trackstate/trackstate/internal/schema"
	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
)

// tableTypes is a table's types as they are stored and, if known, as Go has them.
type tableTypes struct {
	key, state     schema.Type
	goKey, goState reflect.Type
}

func storedTypes(stored checkpoint.Table) tableTypes {
	return tableTypes{key: stored.Key, state: stored.Value}
}

func (t tableTypes) equal(other tableTypes) bool {
	return schema.Equal(t.key, other.key) && schema.Equal(t.state, other.state)
}

// canRead returns why these types do not suit a stored table.
func (t tableTypes) canRead(stored checkpoint.Table) error {
	if !schema.Equal(stored.Key, t.key) {
		return fmt.Errorf("the key type is %v, but %v was stored", t.key, stored.Key)
	}
	return schema.Compatible(stored.Value, t.state)
}

// rowTable is the part of a staterdd.Table that takes stored rows.
type rowTable interface {
	NumPartitions() int
	Split(rows []checkpoint.Row, parts [][]*checkpoint.Row) error
	Restore(p int, rows []*checkpoint.Row) error
	Stats(p int) staterdd.Stats
}

// loader brings a stored table into a present one, through a migration if their
// types differ.
type loader struct {
	into   rowTable
	types  tableTypes
	nested bool
	owner  *vertex
	part   string
}

func (l loader) accepts(stored checkpoint.Table) error {
	if l.rekeyingFor(stored) != nil {
		stored.Key = l.types.key
	}
	if m := l.migrationFor(stored); m != nil {
		return l.takes(m)
	}
	switch err := l.types.canRead(stored); {
	case err == nil:
		return nil
	case l.types.goKey == reflect.TypeFor[windowChunkID](), l.types.goKey == reflect.TypeFor[wholeKey]():
		return fmt.Errorf("%w; change that back", err) // no function of a user's can take these keys
	case len(l.migrations()) > 0:
		return fmt.Errorf("%w; no migration for it takes the stored types, so give WithMigration a function that does", err)
	default:
		return fmt.Errorf("%w; convert it with WithMigration", err)
	}
}

func (l loader) takes(m *migration) error {
	if m.to.goKey != l.types.goKey || m.to.goState != l.types.goState {
		return fmt.Errorf("its migration returns %v and %v, which are not its key and state types; make it return those", m.to.goKey, m.to.goState)
	}
	return nil
}

func (l loader) load(from scheduler.Stored) error {
	if m := l.rekeyingFor(from.Table); m != nil {
		from.Key, from.Read = l.types.key, rekeyed(from, m)
	}
	if m := l.migrationFor(from.Table); m != nil {
		return l.migrate(from, m)
	}
	return restore(l.into, from)
}

// restore loads stored rows into t, the partitions side by side.
func restore(t rowTable, from scheduler.Stored) error {
	parts := make([][]*checkpoint.Row, t.NumPartitions())
	return from.Read(func(rows []checkpoint.Row) error {
		if err := t.Split(rows, parts); err != nil {
			return err
		}
		return from.Each(len(parts), func(p int) error { return t.Restore(p, parts[p]) })
	})
}

// migrations returns those that may be meant for the table's states.
func (l loader) migrations() []*migration {
	return l.owner.ssc.cfg.migrations[migrationName(l.owner, l.part)]
}

// migrationName returns what WithMigration calls a table, or "" if it holds
// nothing of the user's.
func migrationName(owner *vertex, part string) string {
	name := owner.id.Name
	if variable, role, ok := strings.Cut(part, "."); ok {
		if name += "/" + variable; role != "list" && role != "map" {
			return ""
		}
	}
	return name
}

// migrationFor picks the migration from exactly the stored types or, if the
// table cannot read those itself, from types that can. It prefers one that
// returns the table's types.
func (l loader) migrationFor(stored checkpoint.Table) (unfit *migration) {
	if l.types.equal(storedTypes(stored)) {
		return nil
	}
	for _, exactly := range []bool{true, false} {
		for _, m := range l.migrations() {
			switch {
			case exactly && !m.from.equal(storedTypes(stored)):
			case !exactly && (m.from.canRead(stored) != nil || l.types.canRead(stored) == nil):
			case l.takes(m) == nil:
				return m
			case unfit == nil:
				unfit = m
			}
		}
	}
	return unfit
}

// rekeyingFor returns the migration by which a nested table that has none of its
// own follows its operator to another key type, or nil.
func (l loader) rekeyingFor(stored checkpoint.Table) *migration {
	if !l.nested || schema.Equal(stored.Key, l.types.key) || l.migrationFor(stored) != nil {
		return nil
	}
	for _, m := range l.owner.ssc.cfg.migrations[l.owner.id.Name] {
		if m.to.goKey == l.types.goKey && schema.Equal(stored.Key, m.from.key) {
			return m
		}
	}
	return nil
}

// rekeyed returns from.Read with the key of each row replaced.
func rekeyed(from scheduler.Stored, m *migration) func(func([]checkpoint.Row) error) error {
	return func(fn func([]checkpoint.Row) error) error {
		became, taken := map[string][]byte{}, map[string]bool{}
		return from.Read(func(rows []checkpoint.Row) (err error) {
			for i := range rows {
				key, known := became[string(rows[i].Key)]
				if !known {
					if key, _, err = m.convert(rows[i].Key, nil); err != nil {
						return fmt.Errorf("migrating key %s: %w", m.oldText(rows[i].Key), err)
					}
					if taken[string(key)] {
						return fmt.Errorf("migrating %q: two keys have become %s", from.Name, m.newText(key))
					}
					became[string(rows[i].Key)], taken[string(key)] = key, true
				}
				rows[i].Key = key
			}
			return fn(rows)
		})
	}
}

// migrate gathers the old table first, because only the last of a key's stored
// rows counts, and then moves its entries over.
func (l loader) migrate(from scheduler.Stored, m *migration) error {
	old, err := l.gather(from)
	if err != nil {
		return err
	}
	// The operator's other tables would keep the old keys.
	sameKeys := len(l.owner.operator.Tables) > 1 && schema.Equal(from.Key, l.types.key)
	parts, moved := make([][]*checkpoint.Row, l.into.NumPartitions()), make([]checkpoint.Row, 1)
	for key, entry := range old.Sorted() {
		row := &moved[0]
		if row.Time = entry.Time; l.nested {
			key, row.Sub = staterdd.SplitSubKey(key)
		}
		if row.Key, row.Value, err = m.convert(key, entry.State); err == nil {
			err = l.into.Split(moved, parts)
		}
		if err == nil {
			err = l.insert(parts, m)
		}
		if err == nil && sameKeys && !bytes.Equal(row.Key, key) {
			err = errors.New("the operator keeps more under this key than the function is given, so the key may change only with its type")
		}
		if err != nil {
			return fmt.Errorf("migrating key %s: %w", m.oldText(key), err)
		}
	}
	old.Reset(0) // gives back its memory and disk
	return nil
}

// gather restores a table without decoding its keys or states.
func (l loader) gather(from scheduler.Stored) (*staterdd.Table[string, []byte], error) {
	old := &staterdd.Table[string, []byte]{Nested: l.nested, Budget: l.owner.ssc.graph.Budget, Owner: l.owner.id.Name}
	old.Keys, _ = keys.For[string]() // a string is its own encoding, and both types are fit
	old.States, _ = checkpoint.NewCodec[[]byte]()
	old.Reset(l.into.NumPartitions())
	read := from.Read
	from.Read = func(fn func([]checkpoint.Row) error) error {
		return read(func(rows []checkpoint.Row) (err error) {
			for i := 0; i < len(rows) && err == nil; i++ {
				if value := &rows[i].Value; len(*value) > 0 {
					*value, err = old.States.Append(nil, value)
				}
			}
			if err != nil {
				return err
			}
			return fn(rows)
		})
	}
	return old, restore(old, from)
}

// insert adds the one row that parts holds, whose key has to be new.
func (l loader) insert(parts [][]*checkpoint.Row, m *migration) error {
	for p, rows := range parts {
		if len(rows) == 0 {
			continue
		}
		before := l.into.Stats(p).Keys
		if err := l.into.Restore(p, rows); err != nil {
			return err
		}
		if l.into.Stats(p).Keys == before {
			return fmt.Errorf("another key has already become %s", m.newText(rows[0].Key))
		}
	}
	return nil
}
