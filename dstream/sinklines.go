package dstream

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
)

// lineWriter writes records a line each, a piece at a time.
type lineWriter[T any] struct {
	encode func(dst []byte, record T) ([]byte, error)
	buffer []byte
}

const linePieceBytes = 256 << 10

func (l *lineWriter[T]) write(w io.Writer, rdd RDD[T]) (err error) {
	piece, count := l.buffer[:0], 0
	for record := range rdd.All() {
		count++
		if piece, err = l.encode(piece, record); err != nil {
			return Permanent(fmt.Errorf("encode record %d of the batch: %w", count, err))
		}
		if piece = append(piece, '\n'); len(piece) >= linePieceBytes {
			if _, err := w.Write(piece); err != nil {
				return err
			}
			piece = piece[:0]
		}
	}
	if l.buffer = piece; len(piece) > 0 {
		_, err = w.Write(piece)
	}
	return err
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
