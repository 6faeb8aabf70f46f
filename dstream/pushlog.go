package dstream

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/trackstate/trackstate/checkpoint"
	"github.com/trackstate/trackstate/internal/latest"
)

const (
	pushSplitBytes = 256 << 10
	// pushTrimGrace is how long the end of a run waits for the log to be trimmed.
	// The next run trims what is left.
	pushTrimGrace = 2 * time.Second
)

// pushLog numbers pushed records from 1, and takes them through three stages:
//
//  1. A call waits in line, and can still be withdrawn.
//  2. The writer appends as many calls as fit to the inbox, as one entry under
//     the number of its last record, and then answers them.
//  3. Plan copies records into splits. Once those are journaled and their batch
//     is committed, the inbox is trimmed.
//
// An entry or a split is the number of the record before its first, and then a
// frame for each record: its length and its bytes. Numbers are uvarints.
type pushLog struct {
	capacity       int
	opened, failed chan struct{}
	inbox          *checkpoint.Inbox // nil without a checkpoint
	cancel         context.CancelFunc
	trimmer        *latest.Worker[uint64]
	writer         sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond
	line    []*pushCall
	writing bool
	safe    [][]byte // frames that no batch has yet
	held    int      // their size
	planned uint64   // the last record that a batch has
	logged  uint64   // the last one that is safe
	sealed  bool
	err     error // why the inbox takes no more
}

type pushCall struct {
	frames []byte
	count  uint64
	done   chan error
}

func newPushLog(capacity int) *pushLog {
	l := &pushLog{capacity: capacity, opened: make(chan struct{}), failed: make(chan struct{})}
	l.changed = sync.NewCond(&l.mu)
	return l
}

func (l *pushLog) Open(ctx context.Context, info SourceInfo) error {
	if info.ReadOnly {
		l.Seal()
		return nil
	}
	if info.Position != nil {
		var ok bool
		if l.planned, _, ok = cutPushNumber(info.Position); !ok {
			return errPushDamaged
		}
	}
	l.logged, l.inbox = l.planned, info.Inbox
	ctx = context.WithoutCancel(ctx) // a clean stop still needs the inbox
	if l.inbox != nil {
		if err := l.inbox.Read(ctx, l.planned, l.reload); err != nil {
			return err
		}
	}
	ctx, l.cancel = context.WithCancel(ctx)
	l.trimmer = latest.Start(func(upTo uint64) {
		if err := l.inbox.Trim(ctx, upTo); err != nil && ctx.Err() == nil {
			info.Logger.Warn("could not trim the log of pushed records; trying again after the next batch", "error", err)
		}
	})
	l.writer.Go(func() { l.write(ctx) })
	close(l.opened)
	return nil
}

// reload takes up the part of an earlier run's entry that is not in the journal.
func (l *pushLog) reload(last uint64, entry []byte) error {
	number, frames, ok := cutPushNumber(entry)
	for ; ok && number < l.logged; number++ {
		_, frames, ok = cutPushFrame(frames)
	}
	if !ok || number != l.logged {
		return fmt.Errorf("%w: record %d is missing", errPushDamaged, l.logged+1)
	}
	l.safe, l.held, l.logged = append(l.safe, frames), l.held+len(frames), last
	return nil
}

func (l *pushLog) send(ctx context.Context, call *pushCall) error {
	l.mu.Lock()
	if err := cmp.Or(ctx.Err(), l.refusal()); err != nil || call.count == 0 {
		l.mu.Unlock()
		return err
	}
	l.line = append(l.line, call)
	l.changed.Broadcast()
	l.mu.Unlock()
	select {
	case err := <-call.done:
		return err
	case <-ctx.Done():
		l.withdraw(call, ctx.Err())
		return <-call.done
	}
}

// withdraw answers a call with err, unless the writer has taken it.
func (l *pushLog) withdraw(call *pushCall, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.line, call); i >= 0 {
		l.line = slices.Delete(l.line, i, i+1)
		call.done <- err
		l.changed.Broadcast()
	}
}

func (l *pushLog) refusal() error {
	if l.sealed {
		return fmt.Errorf("send: %w: the job takes no more records", ErrClosed)
	}
	return nil
}

func (l *pushLog) write(ctx context.Context) {
	for {
		group, before := l.nextGroup()
		if group == nil {
			return
		}
		entry, last := binary.AppendUvarint(nil, before), before
		head := len(entry)
		for _, call := range group {
			entry, last = append(entry, call.frames...), last+call.count
		}
		var err error
		if l.inbox != nil {
			err = l.inbox.Append(ctx, last, entry)
		}
		if err != nil {
			// Not wrapped, lest it be taken for an error that rules the records out.
			err = fmt.Errorf("pushed records %d to %d may or may not have been stored: %s", before+1, last, err.Error())
			l.settle(nil, 0, err)
		} else {
			l.settle(entry[head:], last, nil)
		}
		for _, call := range group {
			call.done <- err
		}
	}
}

// nextGroup waits for calls that fit the buffer, and returns them with the number
// of the record before theirs. It returns nil once the log is sealed.
func (l *pushLog) nextGroup() (group []*pushCall, before uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ; !l.sealed; l.changed.Wait() {
		n, size := 0, l.held
		for ; n < len(l.line) && (size == 0 || size+len(l.line[n].frames) <= l.capacity); n++ {
			size += len(l.line[n].frames)
		}
		if n > 0 {
			group, l.writing = slices.Clone(l.line[:n]), true
			l.line = slices.Delete(l.line, 0, n)
			return group, l.logged
		}
	}
	return nil, 0
}

// settle records how a write went.
func (l *pushLog) settle(frames []byte, last uint64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writing, l.err = false, err; err != nil {
		l.seal()
		return
	}
	l.safe, l.held, l.logged = append(l.safe, frames), l.held+len(frames), last
	l.changed.Broadcast()
}

func (l *pushLog) Seal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seal()
}

func (l *pushLog) seal() {
	l.sealed = true
	for _, call := range l.line {
		call.done <- l.refusal()
	}
	l.line = nil
	l.changed.Broadcast()
}

func (l *pushLog) Bounded() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sealed
}

func (l *pushLog) Plan(ctx context.Context, limit Limit) (Range, error) {
	defer context.AfterFunc(ctx, l.wake)()
	l.mu.Lock()
	defer l.mu.Unlock()
	// The write in progress at the seal is still going to be acknowledged.
	for l.sealed && l.writing && ctx.Err() == nil {
		l.changed.Wait()
	}
	if l.err != nil {
		return Range{}, l.err
	}
	splits, err := l.take(limit)
	l.changed.Broadcast()
	return Range{
		Splits: splits, Next: binary.AppendUvarint(nil, l.planned),
		Backlog: l.held > 0, End: l.sealed && !l.writing && l.held == 0,
		Done: int64(l.planned), Total: int64(l.logged),
	}, err
}

func (l *pushLog) wake() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.changed.Broadcast()
}

func (l *pushLog) take(limit Limit) (splits []Split, err error) {
	for records, bytes := 0, int64(0); len(l.safe) > 0 && records < limit.Records; records++ {
		_, rest, ok := cutPushFrame(l.safe[0])
		if !ok {
			return nil, errPushDamaged
		}
		frame := l.safe[0][:len(l.safe[0])-len(rest)]
		if bytes += int64(len(frame)); bytes > limit.Bytes && records > 0 {
			break
		}
		if len(splits) == 0 || len(splits[len(splits)-1].Data) >= pushSplitBytes {
			splits = append(splits, Split{Label: "pushed record", Data: binary.AppendUvarint(nil, l.planned)})
		}
		split := &splits[len(splits)-1]
		split.Data = append(split.Data, frame...)
		l.planned, l.held = l.planned+1, l.held-len(frame)
		if l.safe[0] = rest; len(rest) == 0 {
			l.safe[0], l.safe = nil, l.safe[1:]
		}
	}
	return splits, nil
}

func (l *pushLog) Committed(position []byte) {
	if upTo, _, ok := cutPushNumber(position); ok && l.inbox != nil {
		l.trimmer.Offer(upTo)
	}
}

func (l *pushLog) Close() error {
	l.Seal()
	if l.cancel != nil {
		defer l.cancel()
		defer time.AfterFunc(pushTrimGrace, l.cancel).Stop()
		l.writer.Wait()
		l.trimmer.Close()
	}
	return nil
}
