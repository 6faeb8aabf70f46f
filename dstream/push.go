package dstream

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/trackstate/trackstate/checkpoint"
)

// ErrNotStarted is for sending to a job before its Start or Run has been called.
var ErrNotStarted = errors.New("the job has not been started")

const (
	pushMaxRecord     = 16 << 20
	pushDefaultBuffer = 16 << 20
)

// PushDStream is a stream whose records the program sends in itself.
type PushDStream[T any] struct {
	*DStream[T]
	source  pushSource[T]
	watched sync.Once
}

// PushStream returns a stream with a [PushDStream.Send] method, which gives
// request handlers crash-safe state with no broker. T has to be a type that a
// state could have.
//
// Spark equivalent: a reliable Receiver, with the write-ahead log turned on.
func PushStream[T any](ssc *Context) *PushDStream[T] {
	codec, err := checkpoint.NewCodec[T]()
	source := pushSource[T]{newPushLog(pushDefaultBuffer), codec}
	d := &PushDStream[T]{DStream: FromSource[T](ssc, source), source: source}
	if err != nil {
		d.vertex.refuse(fmt.Errorf("its records have to be logged: %w", err))
	}
	return d
}

// Name is [DStream.Name]. The log of what has been sent is kept under the name.
func (d *PushDStream[T]) Name(name string) *PushDStream[T] {
	d.vertex.rename(name)
	return d
}

// Buffer sets how many bytes of encoded records may wait for their batch before
// Send waits too. The default is 16 MiB. A larger Send goes in once it is alone.
// Call Buffer while the pipeline is being built.
func (d *PushDStream[T]) Buffer(bytes int) *PushDStream[T] {
	d.vertex.require(bytes > 0, "the buffer is %d bytes; want at least 1", bytes)
	d.source.capacity = bytes
	return d
}

// Send copies records into the job, all of them or none, and returns nil once
// they are synced to the checkpoint. They are then processed exactly once, in
// the order of sending, by this run if it stops cleanly and by the next if it
// does not. Without a checkpoint they are held in memory, and a crash loses them.
//
// Send is safe for concurrent use, and concurrent calls share one sync. It waits
// while the buffer is full, so do not call it from the job's functions or sinks.
//
// The records have not been taken if the error is [ErrNotStarted]; [ErrClosed],
// once the job is stopping or has ended; [ErrRecordTooLarge], for one of over
// 16 MiB; or ctx's. So that this holds, a write that has begun is waited for
// whatever becomes of ctx. If that write fails, the job stops, and the next run
// may or may not find the records.
func (d *PushDStream[T]) Send(ctx context.Context, records ...T) error {
	if err := d.awaitOpen(ctx); err != nil {
		return err
	}
	call := &pushCall{count: uint64(len(records)), done: make(chan error, 1)}
	var encoded []byte
	for i := range records {
		var err error
		if encoded, err = d.source.codec.Append(encoded[:0], &records[i]); err != nil {
			return fmt.Errorf("send: record %d: %w", i+1, err)
		}
		if len(encoded) > pushMaxRecord {
			return fmt.Errorf("send: record %d: %w: it takes %d bytes; want at most %d", i+1, ErrRecordTooLarge, len(encoded), pushMaxRecord)
		}
		call.frames = append(binary.AppendUvarint(call.frames, uint64(len(encoded))), encoded...)
	}
	return d.source.send(ctx, call)
}

// awaitOpen waits until a job that is starting has opened the log, or has ended.
func (d *PushDStream[T]) awaitOpen(ctx context.Context) error {
	select {
	case <-d.source.opened:
		return nil
	default:
	}
	job, err := d.vertex.ssc.running()
	if errors.Is(err, errNotStarted) {
		return fmt.Errorf("send: %w; call Start first, which returns once the job is ready", ErrNotStarted)
	} else if err != nil {
		return fmt.Errorf("send: %w: the job did not start: %w", ErrClosed, err)
	}
	d.watched.Do(func() {
		go func() {
			if job.Recovered() != nil {
				close(d.source.failed)
			}
		}()
	})
	select {
	case <-d.source.opened:
		return nil
	case <-d.source.failed:
		return fmt.Errorf("send: %w: the job did not start", ErrClosed)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close ends the input: Send returns [ErrClosed] from now on, and the job ends
// once it has processed what was sent, unless it has other input. The next run
// takes records again.
func (d *PushDStream[T]) Close() { d.source.Seal() }

type pushSource[T any] struct {
	*pushLog
	codec *checkpoint.Codec[T]
}

func (pushSource[T]) Kind() string { return "push" }

func (s pushSource[T]) Read(_ context.Context, split Split, out *Collector[T]) error {
	number, frames, ok := cutPushNumber(split.Data)
	var record T
	for ok && len(frames) > 0 {
		var encoded []byte
		if encoded, frames, ok = cutPushFrame(frames); !ok {
			break
		}
		number++
		if err := s.codec.Decode(encoded, &record); err != nil {
			out.Reject(int64(number), encoded, err)
		} else {
			out.Emit(int64(number), record)
		}
	}
	if !ok {
		return errPushDamaged
	}
	return nil
}

var errPushDamaged = fmt.Errorf("the log of pushed records is %w", checkpoint.ErrDamaged)

func cutPushNumber(data []byte) (number uint64, rest []byte, ok bool) {
	number, n := binary.Uvarint(data)
	return number, data[max(n, 0):], n > 0
}

func cutPushFrame(frames []byte) (record, rest []byte, ok bool) {
	size, rest, ok := cutPushNumber(frames)
	if !ok || size > uint64(len(rest)) {
		return nil, nil, false
	}
	return rest[:size], rest[size:], true
}
