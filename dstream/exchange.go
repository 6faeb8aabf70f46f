package dstream

import (
	"reflect"

	"github.com/trackstate/trackstate/internal/keys"
	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
	"github.com/trackstate/trackstate/statespec"
)

// exchange holds records of type T between two stages. It is a grid, which the
// functions below read and write with their type.
type exchange[T any] struct{ grid *grid }

//go:noinline
func newExchange[T any]() exchange[T] {
	return exchange[T]{&grid{cells: reflect.TypeFor[[][]T]()}}
}

// fill has write append a task's records to its emptied cells.
func fill[T any](x exchange[T], t *task, write func(cells [][]T)) {
	cells := x.grid.emptied(t.Index)
	write(cells.([][]T))
	x.grid.filled(t, cells)
}

// firstCell returns what a task wrote, if it had one cell to write to.
//
//go:noinline
func firstCell[T any](x exchange[T], row int) []T { return x.grid.rows[row].cells.([][]T)[0] }

// rddOf returns the first cell of each row.
func rddOf[T any](x exchange[T]) RDD[T] {
	partitions := make([][]T, len(x.grid.rows))
	for i := range partitions {
		partitions[i] = firstCell(x, i)
	}
	return staterdd.NewRDD(partitions...)
}

// eachCell gives fn the records for the task's partition, in the order of the
// tasks that wrote them.
func eachCell[T any](x exchange[T], t *task, fn func(records []T)) {
	for i := range x.grid.rows {
		r := &x.grid.rows[i]
		if records := r.cells.([][]T)[t.Index]; len(records) > 0 {
			t.Label, t.Lane = r.label, r.lane
			fn(records)
		}
	}
	t.Label, t.Lane = "", ""
}

// placement is how a shuffle spreads keys.
type placement[K comparable] struct {
	codec  *keys.Codec[K]
	custom statespec.Partitioner[K] // nil to go by hash
	count  func(*scheduler.Plan) int
}

// byHash is the placement of shuffles that keep no state. It records a mistake
// in v if K cannot be a key.
func byHash[K comparable](v *vertex) placement[K] {
	codec, err := keys.For[K]()
	v.refuse(err)
	return placement[K]{codec: codec, count: func(plan *scheduler.Plan) int { return plan.Partitions }}
}

// shuffle adds to v a stage that computes in and sorts it by partition, for a
// later stage of v to read with eachCell.
func shuffle[K comparable, V any](v *vertex, in view[Pair[K, V]], to placement[K]) exchange[staterdd.Record[K, V]] {
	x := newExchange[staterdd.Record[K, V]]()
	x.grid.wire = staterdd.RecordWire[K, V]
	v.addStage(&stage{
		tasks:   in.parts,
		outputs: []outlet{{x.grid, to.count}}, reads: []*vertex{in.vertex},
		run: func(t *task) {
			fill(x, t, func(cells [][]staterdd.Record[K, V]) {
				router := staterdd.NewRouter(to.codec, to.custom, len(cells))
				in.read(t, t.Index, func(pair Pair[K, V]) {
					t.Check(staterdd.Route(router, cells, pair.Key, pair.Value, t.Offset))
				})
				noteSkew(t, v, cells)
			})
		},
	})
	return x
}
