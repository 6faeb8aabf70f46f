package dstream

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
)

// lineStore is a destination that takes each batch as text.
type lineStore interface {
	destination
	Kind() string
	// commit stores what write produces as a batch, unless it has that batch. A
	// nil write stands for a batch with no records.
	commit(batch Batch, write func(io.Writer) error) error
}

// lineSink is the sink of a lineStore.
type lineSink[T any] struct {
	lineStore
	write func(context.Context, RDD[T], Batch) error
}

func (s lineSink[T]) Write(ctx context.Context, rdd RDD[T], batch Batch) error {
	return s.write(ctx, rdd, batch)
}

const linePieceBytes = 256 << 10

// writeLines returns a function that commits batches to a store, with a line for
// each record, a piece at a time.
func writeLines[T any](to lineStore, encode func(dst []byte, record T) ([]byte, error)) func(context.Context, RDD[T], Batch) error {
	var piece []byte
	return func(_ context.Context, rdd RDD[T], batch Batch) error {
		if rdd.IsEmpty() {
			return to.commit(batch, nil)
		}
		return to.commit(batch, func(w io.Writer) (err error) {
			count := 0
			piece = piece[:0]
			rdd.All()(func(record T) bool {
				count++
				if piece, err = encode(piece, record); err != nil {
					err = Permanent(fmt.Errorf("encode record %d of the batch: %w", count, err))
				} else if piece = append(piece, '\n'); len(piece) >= linePieceBytes {
					_, err = w.Write(piece)
					piece = piece[:0]
				}
				return err == nil
			})
			if err == nil && len(piece) > 0 {
				_, err = w.Write(piece)
			}
			return err
		})
	}
}

// jsonLineEncoder returns an encoder for one goroutine at a time. Unlike
// json.Marshal it leaves <, > and & as they are.
func jsonLineEncoder[T any]() func(dst []byte, record T) ([]byte, error) {
	var (
		line bytes.Buffer
		held T // encoded by address, so that methods on *T count
	)
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	return func(dst []byte, record T) ([]byte, error) {
		line.Reset()
		held = record
		if err := encoder.Encode(&held); err != nil {
			return dst, err
		}
		return append(dst, line.Bytes()[:line.Len()-1]...), nil
	}
}
