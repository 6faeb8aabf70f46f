package scheduler

import (
	"context"
	"log/slog"
	"time"

	"github.com/trackstate/trackstate/checkpoint"
)

// Input is the half of a source that decides what each batch reads. Its
// methods are called one at a time: Open, Plan once a batch, then Close.
type Input interface {
	// Open prepares to go on from info.Position. A mistake that the user has
	// to mend, such as a missing file, is reported here. ctx lasts until the
	// job is asked to stop.
	Open(ctx context.Context, info SourceInfo) error
	// Bounded reports whether the input has an end. While all inputs do,
	// batches run back to back instead of once a tick.
	Bounded() bool
	// Plan claims the input that follows the last range, up to limit, but at
	// least one record if one is there. A live input does not wait for more.
	// When ctx is cancelled, Plan returns what it has.
	Plan(ctx context.Context, limit Limit) (Range, error)
	// Close releases what Open took.
	Close() error
}

// SourceInfo tells an input where it stands.
type SourceInfo struct {
	// JobID is new with each fresh checkpoint.
	JobID string
	// Name is the input's name within the job.
	Name string
	// Position is the Next of the last journaled range, or nil in a new job.
	Position []byte
	// Durable is set when ranges are journaled or sent to other processes, so
	// that a split has to make sense outside this one.
	Durable bool
	// ReadOnly is set on a cluster's workers, which read splits and never plan.
	ReadOnly bool
	// Inbox is the input's own log, for records that it has to make safe before
	// a batch takes them. It is nil without a checkpoint, and when ReadOnly.
	Inbox *checkpoint.Inbox
	// Interval is the batch interval.
	Interval time.Duration
	// Clock is the job's clock.
	Clock Clock
	// Logger is never nil.
	Logger *slog.Logger
}

// Limit caps one input's share of a batch. Both fields are positive.
type Limit struct {
	Records int
	Bytes   int64
}

// Range is what one input contributes to one batch. It is journaled before the
// batch has any output, and recovery reads its splits again.
type Range struct {
	// Splits are read in parallel and take effect in this order. How a range
	// is split must not depend on the number of cores.
	Splits []Split
	// Next is the position that follows the range. Nil keeps the last one.
	Next []byte
	// Backlog reports that the limit left input behind.
	Backlog bool
	// End reports that a bounded input has nothing after this range.
	End bool
	// Done and Total are a bounded input's progress, in any one unit. Total
	// is 0 if it is not known.
	Done, Total int64
}

// Split is the input of one task.
type Split struct {
	// Label, followed by a record's offset, tells a person where the record
	// is: "access.log line", "topic clicks partition 3 offset".
	Label string
	// Lane names the ordered part of the input that the split is from, such as
	// a broker partition. A watermark is the least over all lanes.
	Lane string
	// Data is enough to read the same records again, in another process too,
	// or to tell that they have changed. An input that cannot go back puts the
	// records themselves here, which makes the journal its write-ahead log.
	Data []byte
}
