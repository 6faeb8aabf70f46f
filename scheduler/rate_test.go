package scheduler

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// costModel is a job with endless input and a one-second interval.
type costModel struct {
	fixed, perRecord time.Duration
	sources          int     // 0 for one
	byteCap          int     // the records that fit in a batch's bytes, or 0
	noise            float64 // each time is off by up to this part
}

// play runs 60 batches, and returns the mean size and time of the last 40.
func (c costModel) play(r *rateControl) (records int, seconds float64) {
	random := rand.New(rand.NewPCG(1, 2))
	for batch := range 60 {
		n := r.limit(true).Records
		if c.byteCap > 0 {
			n = min(n, c.byteCap)
		}
		n *= max(c.sources, 1)
		took := float64(c.fixed+time.Duration(n)*c.perRecord) * (1 + c.noise*(2*random.Float64()-1))
		r.observe(int64(n), true, time.Duration(took))
		if batch >= 20 {
			records, seconds = records+n, seconds+time.Duration(took).Seconds()
		}
	}
	return records / 40, seconds / 40
}

func newTestRate() *rateControl {
	return new(newRateControl(Limit{Records: 1 << 20, Bytes: 1}, time.Second))
}

func TestRateFillsButFitsTheInterval(t *testing.T) {
	for name, c := range map[string]costModel{
		"fast records":  {perRecord: 2 * time.Microsecond},
		"slow records":  {perRecord: 50 * time.Millisecond},
		"a fixed cost":  {fixed: 600 * time.Millisecond, perRecord: time.Millisecond},
		"large records": {perRecord: 10 * time.Millisecond, byteCap: 300},
		"three sources": {perRecord: time.Millisecond, sources: 3},
		"noise":         {fixed: 100 * time.Millisecond, perRecord: 10 * time.Microsecond, noise: 0.15},
	} {
		_, seconds := c.play(newTestRate())
		assert.InDelta(t, 0.85, seconds, 0.15, name)
	}
}

func TestFixedCostAboveTheIntervalDoesNotStarve(t *testing.T) {
	for _, fixed := range []time.Duration{900 * time.Millisecond, 1200 * time.Millisecond, 5 * time.Second} {
		for _, noise := range []float64{0, 0.1, 0.3} {
			c := costModel{fixed: fixed, perRecord: 100 * time.Microsecond, noise: noise}
			records, seconds := c.play(newTestRate())
			assert.Greater(t, float64(records)/seconds, 3000.0, "records a second, of at most 10,000, with %+v", c)
			assert.Less(t, seconds, 6*fixed.Seconds(), "%+v", c)
		}
	}
}

func TestRateFollowsASinkThatSlowsAndRecovers(t *testing.T) {
	r, healthy := newTestRate(), costModel{perRecord: 10 * time.Microsecond}
	before, _ := healthy.play(r)
	slow, _ := costModel{fixed: 3 * time.Second, perRecord: healthy.perRecord}.play(r)
	after, seconds := healthy.play(r)
	assert.Greater(t, slow, before)
	assert.InEpsilon(t, before, after, 0.1)
	assert.Less(t, seconds, 1.0)
}

func TestRateRecoversFromASingleRecord(t *testing.T) {
	r := newTestRate()
	records, _ := costModel{perRecord: 2 * time.Second}.play(r)
	assert.LessOrEqual(t, records, 2)
	records, _ = costModel{fixed: 2 * time.Second}.play(r)
	assert.Equal(t, 1<<20, records)
}

func TestQuietBatchesLeaveTheCapAlone(t *testing.T) {
	r := newTestRate()
	r.observe(3, false, 900*time.Millisecond)
	r.observe(0, false, time.Minute)
	assert.Equal(t, firstLiveLimit, r.limit(true).Records)
	assert.Equal(t, 1<<20, r.limit(false).Records)
}
