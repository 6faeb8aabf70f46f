package dstream

import (
	"fmt"
	"reflect"
	"sync"

	"github.com/trackstate/trackstate/internal/cluster"
	"github.com/trackstate/trackstate/internal/wire"
)

// wiredGrid is an exchange on a cluster. A worker meets other rows in every
// batch, so their memory is pooled instead of staying with the row.
type wiredGrid struct {
	*grid
	codec   wire.Wire
	labels  sync.Mutex
	spare   sync.Pool // of [][]T, for rows
	columns sync.Pool // of *[]T
	buffers sync.Pool // of *[]byte
}

// wired returns g as a cluster uses it. The error says why its records could
// not leave the process.
func (g *grid) wired() (_ cluster.Exchange, err error) {
	x := &wiredGrid{grid: g}
	x.columns.New = func() any { return reflect.New(g.cells.Elem()).Interface() }
	x.buffers.New = func() any { return new([]byte) }
	if g.wire != nil {
		x.codec, err = g.wire()
	} else {
		x.codec, err = wire.For(g.cells.Elem().Elem())
	}
	return x, err
}

func (r *row) width() int { return reflect.ValueOf(r.cells).Len() }

func (r *row) cell(i int) reflect.Value { return reflect.ValueOf(r.cells).Index(i) }

func (x *wiredGrid) Lend(row int) {
	if cells := x.spare.Get(); cells != nil && reflect.ValueOf(cells).Len() == x.rows[row].width() {
		x.rows[row].cells = cells
	}
}

func (x *wiredGrid) Reclaim(row int) {
	r := &x.rows[row]
	cells := r.cells
	r.cells = x.newCells(r.width()).Interface()
	x.spare.Put(cells)
}

func (x *wiredGrid) Encode(row int, send func(cell int, data []byte)) (err error) {
	r, buf := &x.rows[row], x.buffers.Get().(*[]byte)
	defer x.buffers.Put(buf)
	for i := range r.width() {
		if r.cell(i).Len() == 0 {
			continue
		}
		*buf = appendWireText(appendWireText((*buf)[:0], r.label), r.lane)
		if *buf, err = x.codec.Append(*buf, r.cell(i)); err != nil {
			return fmt.Errorf("a record cannot be sent to another process: %w", err)
		}
		send(i, *buf)
	}
	return nil
}

func (x *wiredGrid) Decode(cell int, rows map[int][]byte) (release func(), err error) {
	column := x.columns.Get()
	all, ends := reflect.ValueOf(column).Elem(), make([]int, len(x.rows))
	for i := range x.rows {
		if data, ok := rows[i]; ok {
			if err = x.decodeRow(all, i, data); err != nil {
				return nil, fmt.Errorf("a record from another process cannot be read: %w", err)
			}
		}
		ends[i] = all.Len()
	}
	filled, start := x.rows, 0
	for i, end := range ends {
		filled[i].cell(cell).Set(all.Slice3(start, end, end))
		start = end
	}
	return func() {
		for i := range filled {
			filled[i].cell(cell).SetZero()
		}
		all.Clear()
		all.SetLen(0)
		x.columns.Put(column)
	}, nil
}

func (x *wiredGrid) decodeRow(dst reflect.Value, row int, data []byte) error {
	label, data, err := cutWireText(data)
	if err != nil {
		return err
	}
	lane, data, err := cutWireText(data)
	if err != nil {
		return err
	}
	x.labels.Lock()
	// All cells of a row bring the same, so none is written once it is in use.
	if r := &x.rows[row]; r.label != label || r.lane != lane {
		r.label, r.lane = label, lane
	}
	x.labels.Unlock()
	return x.codec.Decode(dst, data)
}

func appendWireText(dst []byte, s string) []byte {
	return wire.CloseField(append(append(dst, 0), s...), len(dst))
}

func cutWireText(data []byte) (s string, rest []byte, err error) {
	start, end, err := wire.Field(data)
	return string(data[start:end]), data[end:], err
}
