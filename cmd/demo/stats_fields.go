package main

import (
	"sync/atomic"

	"github.com/trackstate/trackstate/dstream"
)

// fieldWatch warns of a field that no message has had. A broker's messages have no
// head to check a name against, so a misspelt one would only count as missing.
type fieldWatch struct {
	name   string
	seen   atomic.Bool
	sample atomic.Pointer[[]string] // the fields of a message without it
}

func (w *fieldWatch) see(row dstream.Row) dstream.Row {
	switch {
	case w.seen.Load():
	case row.Cell(w.name).String() != "":
		w.seen.Store(true)
	case w.sample.Load() == nil:
		w.sample.Store(new(row.Columns()))
	}
	return row
}

func (w *fieldWatch) listener(j *job) dstream.Option {
	return dstream.WithListener(dstream.Listener{OnBatch: func(dstream.BatchInfo) {
		if fields := w.sample.Load(); fields != nil && !w.seen.Swap(true) {
			j.say("warning: no message so far has a value for %q; one has the fields %q. If that is expected, use --sparse", w.name, *fields)
		}
	}})
}
