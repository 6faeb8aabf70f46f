package dstream

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/trackstate/trackstate/internal/cluster"
	"github.com/trackstate/trackstate/staterdd"
)

// wiredExchange is an exchange on a cluster. A worker meets other rows in every
// batch, so their memory is pooled instead of staying with the row.
type wiredExchange[T any] struct {
	*exchange[T]
	wire    staterdd.Wire[T]
	labels  sync.Mutex
	spare   sync.Pool // of *[][]T, for rows
	columns sync.Pool // of *[]T
	buffers sync.Pool // of *[]byte
}

// wired returns x as a cluster uses it. The error says why its records could
// not leave the process.
func (x *exchange[T]) wired() (cluster.Exchange, error) {
	wire, err := staterdd.NewWire[T]()
	return &wiredExchange[T]{exchange: x, wire: wire}, err
}

func pooled[T any](pool *sync.Pool) *T {
	if spare, ok := pool.Get().(*T); ok {
		return spare
	}
	return new(T)
}

func (x *wiredExchange[T]) Lend(row int) {
	if cells := *pooled[[][]T](&x.spare); len(cells) == len(x.rows[row].cells) {
		x.rows[row].cells = cells
	}
}

func (x *wiredExchange[T]) Reclaim(row int) {
	cells := x.rows[row].cells
	x.rows[row].cells = make([][]T, len(cells))
	x.spare.Put(&cells)
}

func (x *wiredExchange[T]) Encode(row int, send func(cell int, data []byte)) (err error) {
	r, buf := &x.rows[row], pooled[[]byte](&x.buffers)
	defer x.buffers.Put(buf)
	for i, records := range r.cells {
		if len(records) == 0 {
			continue
		}
		*buf = appendWireText(appendWireText((*buf)[:0], r.label), r.lane)
		if *buf, err = x.wire.Append(*buf, records); err != nil {
			return fmt.Errorf("a record cannot be sent to another process: %w", err)
		}
		send(i, *buf)
	}
	return nil
}

func (x *wiredExchange[T]) Decode(cell int, rows map[int][]byte) (release func(), err error) {
	all, ends := pooled[[]T](&x.columns), make([]int, len(x.rows))
	for i := range x.rows {
		if data, ok := rows[i]; ok {
			if *all, err = x.decodeRow(*all, i, data); err != nil {
				return nil, fmt.Errorf("a record from another process cannot be read: %w", err)
			}
		}
		ends[i] = len(*all)
	}
	filled, start := x.rows, 0
	for i, end := range ends {
		filled[i].cells[cell], start = (*all)[start:end:end], end
	}
	return func() {
		for i := range filled {
			filled[i].cells[cell] = nil
		}
		clear(*all)
		*all = (*all)[:0]
		x.columns.Put(all)
	}, nil
}

func (x *wiredExchange[T]) decodeRow(dst []T, row int, data []byte) ([]T, error) {
	label, data, labelOK := cutWireText(data)
	lane, data, laneOK := cutWireText(data)
	if !labelOK || !laneOK {
		return dst, errors.New("its label is cut short")
	}
	x.labels.Lock()
	// All cells of a row bring the same, so none is written once it is in use.
	if r := &x.rows[row]; r.label != label || r.lane != lane {
		r.label, r.lane = label, lane
	}
	x.labels.Unlock()
	return x.wire.Decode(dst, data)
}

func appendWireText(dst []byte, s string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...)
}

func cutWireText(data []byte) (s string, rest []byte, ok bool) {
	n, width := binary.Uvarint(data)
	if width <= 0 || n > uint64(len(data)-width) {
		return "", nil, false
	}
	return string(data[width:][:n]), data[width:][n:], true
}
