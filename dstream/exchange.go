package dstream

import (
	"github.com/trackstate/trackstate/internal/cluster"
	"github.com/trackstate/trackstate/internal/keys"
	"github.com/trackstate/trackstate/scheduler"
	"github.com/trackstate/trackstate/staterdd"
	"github.com/trackstate/trackstate/statespec"
)

// exchange holds records between two stages: a row for each task that wrote
// them, and in it a cell for each partition that they are for. The cells are
// reused, so a steady stream allocates nothing here.
type exchange[T any] struct {
	rows      []row[T]
	collected bool // all rows are read together; see collect
}

// anyExchange is an exchange with its type erased.
type anyExchange interface {
	prepare(tasks, cells int)
	isCollected() bool
	wired() (cluster.Exchange, error)
}

func (x *exchange[T]) isCollected() bool { return x.collected }

type row[T any] struct {
	label, lane string // of the split that the records are from
	cells       [][]T
}

func (x *exchange[T]) prepare(tasks, cells int) {
	rows := make([]row[T], tasks)
	copy(rows, x.rows)
	for i := range rows {
		if len(rows[i].cells) != cells {
			rows[i].cells = make([][]T, cells)
		}
	}
	x.rows = rows
}

// fill has write append a task's records to its emptied cells.
func (x *exchange[T]) fill(t *task, write func(cells [][]T)) {
	r := &x.rows[t.Index]
	// The padding keeps two tasks' slice headers out of one cache line.
	cells := make([][]T, len(r.cells), len(r.cells)+3)
	for i, cell := range r.cells {
		cells[i] = cell[:0]
	}
	write(cells)
	for i, cell := range cells {
		if len(cell) < len(r.cells[i]) {
			clear(r.cells[i][len(cell):]) // let go of the last batch's records
		}
		if cap(cell) > 4*len(cell)+256 {
			cell = append([]T(nil), cell...)
		}
		r.cells[i] = cell
	}
	r.label, r.lane = t.Label, t.Lane
}

// rdd returns the first cell of each row.
func (x *exchange[T]) rdd() RDD[T] {
	partitions := make([][]T, len(x.rows))
	for i := range x.rows {
		partitions[i] = x.rows[i].cells[0]
	}
	return staterdd.NewRDD(partitions...)
}

// each gives fn the records for the task's partition, in the order of the tasks
// that wrote them.
func (x *exchange[T]) each(t *task, fn func(records []T)) {
	for i := range x.rows {
		if r := &x.rows[i]; len(r.cells[t.Index]) > 0 {
			t.Label, t.Lane = r.label, r.lane
			fn(r.cells[t.Index])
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
// later stage of v to read with each.
func shuffle[K comparable, V any](v *vertex, in *DStream[Pair[K, V]], to placement[K]) *exchange[staterdd.Record[K, V]] {
	x := new(exchange[staterdd.Record[K, V]])
	v.addStage(&stage{
		tasks:   func(plan *scheduler.Plan) int { return in.parts(plan) },
		outputs: []outlet{{x, to.count}}, reads: []*vertex{in.vertex},
		run: func(t *task) {
			x.fill(t, func(cells [][]staterdd.Record[K, V]) {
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
