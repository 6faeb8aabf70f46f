package dstream

import (
	"reflect"

	"github.com/trackstate/trackstate/internal/wire"
	"github.com/trackstate/trackstate/scheduler"
)

// grid is the memory of an exchange: a row for each task that wrote records,
// and in it a cell for each partition that they are for. The cells are reused,
// so a steady stream allocates nothing for its records here.
//
// It goes by reflection, once for each cell, because Go compiles a generic type
// anew for every record type of every stream, which made builds twice as slow.
type grid struct {
	cells     reflect.Type // [][]T
	rows      []row
	collected bool // all rows are read together; see collect
	// wire is set if the records need other treatment on a cluster than states do.
	wire func() (wire.Wire, error)
}

type row struct {
	label, lane string // of the split that the records are from
	cells       any    // [][]T
}

func (g *grid) height(*scheduler.Plan) int { return len(g.rows) }

func (g *grid) prepare(tasks, cells int) {
	rows := make([]row, tasks)
	copy(rows, g.rows)
	for i, r := range rows {
		if r.cells == nil || reflect.ValueOf(r.cells).Len() != cells {
			rows[i].cells = g.newCells(cells).Interface()
		}
	}
	g.rows = rows
}

// newCells leaves room that keeps two tasks' slice headers out of one cache line.
func (g *grid) newCells(n int) reflect.Value { return reflect.MakeSlice(g.cells, n, n+3) }

// emptied returns cells with no records that share a row's memory.
func (g *grid) emptied(row int) any {
	old := reflect.ValueOf(g.rows[row].cells)
	cells := g.newCells(old.Len())
	for i := range reflect.Copy(cells, old) {
		cells.Index(i).SetLen(0)
	}
	return cells.Interface()
}

// filled makes written the task's row, and lets go of the last batch's records
// and of memory that is mostly unused.
func (g *grid) filled(t *task, written any) {
	old, cells := reflect.ValueOf(g.rows[t.Index].cells), reflect.ValueOf(written)
	for i := range cells.Len() {
		before, cell := old.Index(i), cells.Index(i)
		if n := cell.Len(); cell.Cap() > 4*n+256 {
			cell.Set(reflect.AppendSlice(reflect.Zero(cell.Type()), cell))
		} else if n < before.Len() {
			before.Slice(n, before.Len()).Clear()
		}
	}
	g.rows[t.Index] = row{t.Label, t.Lane, written}
}
