package dstream

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/trackstate/trackstate/internal/keys"
	"github.com/trackstate/trackstate/internal/pack"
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
	plain, err := newMigration(fn)
	// These fail only for types that no window or map could have stored.
	queues, _ := newMigration(forPaneQueues(fn))
	elements, _ := newMigration(forMapElements(fn))
	return withMigrations(name, fn != nil, err, plain, queues, elements)
}

// withMigrations adds those forms of one migration that are not nil.
func withMigrations(name string, given bool, err error, forms ...*migration) Option {
	return func(c *config) {
		c.require(err == nil, "the migration for %q: %w", name, err)
		c.require(given, "the migration for %q is nil", name)
		c.require(err != nil || !forms[0].from.equal(forms[0].to), "the migration for %q would never run: it takes and returns types that are stored alike, "+
			"so converted state could not be told from old; rename or add a field in the new type", name)
		c.migrations[name] = append(c.migrations[name], slices.DeleteFunc(slices.Clone(forms), func(m *migration) bool { return m == nil })...)
	}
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
			if t, ok := t.(interface{ partName() string }); ok && migrationName(v, t.partName()) != "" {
				known[migrationName(v, t.partName())] = true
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

// migration is a user's function made to work on encoded keys and states.
type migration struct {
	from, to tableTypes
	// convert gives the function a zero state if state is empty.
	convert func(key, state []byte) (newKey, newState []byte, err error)
	// oldText shows a key of the stored type, and newText one of the new type.
	oldText, newText func(key []byte) string
}

//go:noinline
func newMigration[OldK, K comparable, OldS, S any](fn func(OldK, OldS) (K, S, error)) (*migration, error) {
	oldKeys, oldKeyErr := keys.For[OldK]()
	newKeys, keyErr := keys.For[K]()
	oldStates, oldStateErr := pack.NewUntyped(reflect.TypeFor[OldS]())
	newStates, stateErr := pack.NewUntyped(reflect.TypeFor[S]())
	if err := errors.Join(oldKeyErr, oldStateErr, keyErr, stateErr); err != nil {
		return nil, err
	}
	return &migration{
		from:    tableTypes{key: oldKeys.Type(), state: oldStates.Type()},
		to:      tableTypes{newKeys.Type(), newStates.Type(), reflect.TypeFor[K](), reflect.TypeFor[S]()},
		oldText: textOfKeys(oldKeys), newText: textOfKeys(newKeys),
		convert: func(encodedKey, encodedState []byte) (newKey, newState []byte, err error) {
			var oldState OldS
			oldKey, err := oldKeys.Decode(encodedKey)
			if err == nil && len(encodedState) > 0 {
				err = oldStates.Decode(encodedState, reflect.ValueOf(&oldState).Elem())
			}
			if err != nil {
				return nil, nil, err
			}
			key, state, err := fn(oldKey, oldState)
			if err == nil {
				newKey, err = newKeys.Append(nil, key)
			}
			if err == nil && len(encodedState) > 0 {
				newState, err = newStates.Append(nil, reflect.ValueOf(&state).Elem())
			}
			return newKey, newState, err
		},
	}, nil
}

//go:noinline
func textOfKeys[K comparable](codec *keys.Codec[K]) func([]byte) string {
	return func(encoded []byte) string {
		if key, err := codec.Decode(encoded); err == nil {
			return keyText(key)
		}
		return fmt.Sprintf("%q", encoded)
	}
}
