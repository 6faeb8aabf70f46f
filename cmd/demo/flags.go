package main

import (
	"strings"
	"time"

	"github.com/spf13/pflag"
	"github.com/trackstate/trackstate/dstream"
)

// batching has the flags that size batches.
type batching struct {
	interval            time.Duration
	records, partitions int
}

func (b *batching) register(fs *pflag.FlagSet) {
	interval := time.Second
	if fs.Name() == "demo" {
		interval = clickInterval
	}
	fs.DurationVar(&b.interval, "batch-interval", interval, "time between batches; bounded input is read without waiting")
	fs.IntVar(&b.records, "max-batch-records", 0, "most input records in a batch (default 1048576)")
	fs.IntVar(&b.partitions, "partitions", 16, "partitions of the state")
}

func (b *batching) apply(j *job) error {
	j.interval = b.interval
	j.options = append(j.options, dstream.WithPartitions(b.partitions))
	if j.flags.Changed("max-batch-records") {
		j.options = append(j.options, dstream.WithMaxBatchRecords(b.records))
	}
	return nil
}

// checkpointing has the flags that make a job durable.
type checkpointing struct {
	dir        string
	multiplier int
}

func (c *checkpointing) register(fs *pflag.FlagSet) {
	fs.StringVar(&c.dir, "checkpoint-dir", "", "keep the state in `DIR` or at s3://BUCKET/PREFIX, and resume from there")
	fs.IntVar(&c.multiplier, "checkpoint-multiplier", 10, "take a checkpoint every `N` batches")
}

func (c *checkpointing) apply(j *job) error {
	j.options = append(j.options, dstream.WithCheckpointMultiplier(c.multiplier))
	j.durable = j.flags.Changed("checkpoint-dir")
	switch scheme, _, isURL := strings.Cut(c.dir, "://"); {
	case !j.durable:
	case isURL:
		return usagef("--checkpoint-dir: unknown scheme %q; want a directory or an s3:// URL", scheme)
	default:
		j.options = append(j.options, dstream.WithCheckpointDir(c.dir))
	}
	return nil
}
