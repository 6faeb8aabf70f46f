package scheduler

import "time"

const (
	// firstLiveLimit keeps a run's first live batch small however much input
	// has piled up. Later ones grow from it.
	firstLiveLimit = 1 << 16
	leastLiveLimit = 100
	// targetLoad is the part of the interval that a full batch should take.
	targetLoad = 0.8
)

// rateControl sizes one input's live batches so that they fit the interval.
type rateControl struct {
	most     Limit
	records  int
	interval time.Duration
}

func newRateControl(most Limit, interval time.Duration) rateControl {
	return rateControl{most: most, records: min(most.Records, firstLiveLimit), interval: interval}
}

// limit returns the cap for the next batch. Bounded input has no pace to keep.
func (r *rateControl) limit(live bool) Limit {
	if !live {
		return r.most
	}
	return Limit{Records: r.records, Bytes: r.most.Bytes}
}

// observe learns from a live batch that left input behind or overran.
func (r *rateControl) observe(backlog bool, took time.Duration) {
	if !backlog && took <= r.interval {
		return
	}
	factor := max(0.5, min(4, targetLoad*float64(r.interval)/float64(max(took, 1))))
	r.records = int(min(float64(r.most.Records), max(leastLiveLimit, factor*float64(r.records))))
}
