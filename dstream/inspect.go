package dstream

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/trackstate/trackstate/internal/keys"
	"github.com/trackstate/trackstate/internal/pack"
	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
)

// LookupText is a reader's Lookup, from a key in text to a state in JSON.
func (t *table[K, S]) LookupText(ctx context.Context, text string) (json.RawMessage, bool, error) {
	encoded, err := keys.Parse(t.Keys.Type(), text)
	if err != nil {
		return nil, false, fmt.Errorf("%w: %w", scheduler.ErrKeySyntax, err)
	}
	key, err := t.Keys.Decode(encoded)
	if err != nil {
		return nil, false, fmt.Errorf("%w: %w", scheduler.ErrKeySyntax, err)
	}
	state, ok, err := lookup(ctx, t, key)
	if !ok {
		return nil, false, err
	}
	if encoded, err = t.States.Append(nil, &state); err != nil {
		return nil, false, err
	}
	value, err := pack.JSON(t.States.Type(), encoded)
	return value, err == nil, err
}

// noteSkew tells v's operator, if it has one, how a task's records were spread.
// If a partition got a large share, a sample of it shows whether one key did.
func noteSkew[K comparable, V any](t *task, v *vertex, cells [][]staterdd.Record[K, V]) {
	if v.operator == nil {
		return
	}
	found := scheduler.Findings{Routed: make([]int64, len(cells))}
	var largest []staterdd.Record[K, V]
	total := 0
	for p, cell := range cells {
		if found.Routed[p], total = int64(len(cell)), total+len(cell); len(cell) > len(largest) {
			largest = cell
		}
	}
	const samples, largeShare = 64, 4
	if len(largest) >= samples && largeShare*len(largest) >= total {
		counts, hot := make(map[K]int, samples), largest[0].Key
		for i := range samples {
			key := largest[i*len(largest)/samples].Key
			if counts[key]++; counts[key] > counts[hot] {
				hot = key
			}
		}
		if records := counts[hot] * len(largest) / samples; largeShare*records >= total {
			found.HotKey, found.HotRecords = keyText(hot), int64(records)
		}
	}
	v.note(t, scheduler.Note{Findings: found})
}

// noteNextTimeout tells v's operator of a time before which nothing in the
// task's partition times out.
func noteNextTimeout(t *task, v *vertex, at int64, inEventTime bool) {
	if at < staterdd.NoTime {
		v.note(t, scheduler.Note{Findings: scheduler.Findings{NextTimeout: &at, InEventTime: inEventTime}})
	}
}

// HeldBy returns the lane that is furthest behind, if it has fallen quiet while
// another has moved on.
func (w *watermarkPlanner) HeldBy() (name string, quiet time.Duration) {
	least, greatest := watermarkLane{Greatest: staterdd.NoTime}, int64(scheduler.Never)
	for _, lane := range slices.Sorted(maps.Keys(w.seen.Lanes)) {
		l := w.seen.Lanes[lane]
		if greatest = max(greatest, l.Greatest); w.holdsBack(l) && l.Greatest < least.Greatest {
			name, least = lane, l
		}
	}
	if least.Quiet == 0 || least.Greatest >= greatest {
		return "", 0
	}
	return strings.TrimSuffix(name, "/"), time.Duration(least.Quiet) * time.Millisecond
}
