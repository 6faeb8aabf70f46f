package dstream

import (
	"iter"
	"time"

	"github.com/trackstate/trackstate/internal/mapping"
	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
)

// UpdateStateDStream is the stream that has, in each batch, a copy of every
// state that [UpdateStateByKey] keeps. Its setters change it and return it.
//
// Spark equivalent: StateDStream.
type UpdateStateDStream[K comparable, S any] struct {
	*DStream[Pair[K, S]]
	table *table[K, S]
}

// UpdateStateByKey calls update in every batch, for every key that has a state
// or records. update is given the batch's values in order of arrival, which may
// be none, and the state if one exists. It returns the new state, or false to
// remove the key. A batch therefore costs what is stored, where one of
// [MapWithState] costs what arrives. Keys and states have the types that it takes.
//
// Spark equivalent: PairDStreamFunctions.updateStateByKey.
func UpdateStateByKey[K comparable, V, S any](pairs Stream[Pair[K, V]], update func(values []V, state S, exists bool) (S, bool)) *UpdateStateDStream[K, S] {
	out := UpdateStateByKeyWithTime(pairs, func(_ time.Time, _ K, values []V, state S, exists bool) (S, bool) {
		return update(values, state, exists)
	})
	out.needs(update != nil)
	return out
}

// UpdateStateByKeyWithTime is [UpdateStateByKey] for a function that also needs
// the batch time or the key.
//
// Spark equivalent: PairDStreamFunctions.updateStateByKey with a Time.
func UpdateStateByKeyWithTime[K comparable, V, S any](
	pairs Stream[Pair[K, V]], update func(batchTime time.Time, key K, values []V, state S, exists bool) (S, bool),
) *UpdateStateDStream[K, S] {
	in := pairs.stream()
	v := in.vertex.ssc.newVertex("updateStateByKey", in.vertex)
	v.repeats = true
	v.keepState()
	u := &stateUpdater[K, V, S]{states: newTable[K, S](v, ""), update: update}
	u.records = shuffle(v, viewOf(in), u.states.placement())
	return &UpdateStateDStream[K, S]{produce(v, v.partitions, u.run).needs(update != nil), u.states}
}

type stateUpdater[K comparable, V, S any] struct {
	states  *table[K, S]
	records exchange[staterdd.Record[K, V]]
	update  func(time.Time, K, []V, S, bool) (S, bool)
}

// run updates one partition: the stored keys in order, and then the new ones.
func (u *stateUpdater[K, V, S]) run(t *task, out []Pair[K, S]) []Pair[K, S] {
	arrived, stored := u.group(t), u.states.Partition(t.Index)
	at, hand, clone := time.UnixMilli(t.Plan.Time).UTC(), watchKeys[K](t), clonerOf(u.states)
	apply := func(encoded []byte, key K, values []V, old staterdd.Entry[S]) {
		hand.take(key)
		if state, keep := u.update(at, key, values, old.State, old.Exists); keep {
			stored.Put(encoded, staterdd.Entry[S]{State: state, Exists: true, Time: staterdd.NoTime})
			if u.states.owner.readers > 0 {
				out = append(out, Pair[K, S]{Key: key, Value: clone(state)})
			}
		} else {
			stored.Remove(encoded)
		}
		hand.drop()
	}
	for encoded, entry := range stored.Sorted() {
		key, err := u.states.Keys.Decode(encoded)
		t.Check(err)
		var values []V
		if i, ok := arrived.index[key]; ok {
			values, arrived.pairs[i].Value = arrived.pairs[i].Value, nil
		}
		apply(encoded, key, values, entry)
	}
	for _, group := range arrived.pairs {
		if group.Value != nil {
			encoded, err := u.states.Keys.Append(nil, group.Key)
			t.Check(err)
			apply(encoded, group.Key, group.Value, staterdd.Entry[S]{})
		}
	}
	return out
}

func (u *stateUpdater[K, V, S]) group(t *task) (arrived keyedList[K, []V]) {
	var count int64
	eachShuffled(t, u.records, func(key K, value V) {
		values, _ := arrived.at(key)
		*values = append(*values, value)
		count++
	})
	u.states.owner.note(t, scheduler.Note{Records: count})
	return arrived
}

// InitialState gives the states that the operator starts from if it has none
// stored. They are copied at Start, and are updated in the first batch.
//
// Spark equivalent: the initialRDD of updateStateByKey.
func (d *UpdateStateDStream[K, S]) InitialState(states map[K]S) *UpdateStateDStream[K, S] {
	return d.InitialStateFrom(func(yield func(Pair[K, S], error) bool) {
		for key, state := range states {
			if !yield(Pair[K, S]{Key: key, Value: state}, nil) {
				return
			}
		}
	})
}

// InitialStateFrom is InitialState for states from an iterator, such as another
// job's [StateReader.All]. An error fails Start. Of two states for one key the
// first counts, as in Spark, and unlike for [MapWithState].
func (d *UpdateStateDStream[K, S]) InitialStateFrom(states iter.Seq2[Pair[K, S], error]) *UpdateStateDStream[K, S] {
	d.vertex.ssc.mustBeBuilding("InitialState")
	d.needs(states != nil)
	d.vertex.operator.Seed = func() error {
		router := d.table.Router()
		return seed(d.table, func(yield func(mapping.Initial[K, S], error) bool) {
			for pair, err := range states {
				if key, p, bad := router.Place(pair.Key); err == nil && bad == nil {
					if _, taken := d.table.Partition(p).Get(key); taken {
						continue
					}
				}
				if !yield(mapping.Initial[K, S]{Key: pair.Key, State: pair.Value}, err) {
					return
				}
			}
		})
	}
	return d
}

// NumPartitions sets the operator's partition count, which may change between
// runs. The default is the context's.
//
// Spark equivalent: the numPartitions of updateStateByKey.
func (d *UpdateStateDStream[K, S]) NumPartitions(n int) *UpdateStateDStream[K, S] {
	d.vertex.ssc.mustBeBuilding("NumPartitions")
	partitionBy(d.table, &n, nil)
	return d
}

// Name names the operator's state; see [DStream.Name].
func (d *UpdateStateDStream[K, S]) Name(name string) *UpdateStateDStream[K, S] {
	d.vertex.rename(name)
	return d
}

// Checkpoint sets how often the operator asks for a checkpoint. The interval is
// a multiple of the slide; the default is the slide times the context's
// multiplier, 10.
//
// Spark equivalent: DStream.checkpoint.
func (d *UpdateStateDStream[K, S]) Checkpoint(interval time.Duration) *UpdateStateDStream[K, S] {
	d.vertex.checkpointEvery(interval)
	return d
}

// State returns a reader of the operator's state.
func (d *UpdateStateDStream[K, S]) State() StateReader[K, S] { return readerOf(d.table) }
