package scheduler

import (
	"encoding/json"
	"fmt"
	"sync"

	"github.com/trackstate/trackstate/checkpoint"
)

// progress is all that the scheduler keeps between batches. A manifest holds it
// as JSON, under progressKey.
type progress struct {
	Batch     uint64                      `json:"-"`
	Time      int64                       `json:"-"`
	Hold      Hold                        `json:"hold"`
	Sources   map[string]sourceProgress   `json:"sources"`
	Operators map[string]operatorProgress `json:"operators"`
	// Drained is set from a draining batch until more input is read, so that a
	// run which finds none does not drain again.
	Drained bool `json:"drained,omitempty"`
}

const progressKey = "progress"

type sourceProgress struct {
	Identity
	Position []byte `json:"position,omitempty"`
}

type operatorProgress struct {
	Identity
	Layout  string `json:"layout,omitempty"`
	Batches int64  `json:"batches"`
	Origin  int64  `json:"origin"`
	Planner []byte `json:"planner,omitempty"`
}

func readProgress(m checkpoint.Manifest) (progress, error) {
	var p progress
	if data, ok := m.Meta[progressKey]; ok {
		if err := json.Unmarshal(data, &p); err != nil {
			return p, fmt.Errorf("manifest of batch %d: %w: %w", m.Batch, checkpoint.ErrDamaged, err)
		}
	}
	p.Batch, p.Time = m.Batch, m.Time
	if p.Sources == nil {
		p.Sources = map[string]sourceProgress{}
	}
	if p.Operators == nil {
		p.Operators = map[string]operatorProgress{}
	}
	return p, nil
}

// advance records a batch whose stages have run.
func (j *Job) advance(run *Run) error {
	plan, p := run.Plan, &j.progress
	p.Batch, p.Time, p.Hold = plan.Number, plan.Time, plan.Hold
	p.Drained = p.Drained || plan.Drain
	for name, share := range plan.Inputs {
		p.Drained = p.Drained && len(share.Splits) == 0
		if s, ok := p.Sources[name]; ok {
			s.Position = share.Position
			p.Sources[name] = s
		}
	}
	for _, op := range j.graph.Operators {
		if !plan.Includes(op.Slide) {
			continue
		}
		step, past := plan.Steps[op.Name], p.Operators[op.Name]
		past.Batches, past.Origin = past.Batches+1, step.Origin
		p.Operators[op.Name] = past
		if op.Planner == nil {
			continue
		}
		if err := op.Planner.Observe(plan, step, run.notesFor(op.Name)); err != nil {
			return fmt.Errorf("operator %q: %w", op.Name, err)
		}
	}
	return nil
}

func (r *Run) notesFor(operator string) [][]byte {
	var notes [][]byte
	for _, report := range r.Reports {
		for _, note := range report.Notes {
			if note.Operator == operator && len(note.Data) > 0 {
				notes = append(notes, note.Data)
			}
		}
	}
	return notes
}

var planCodec = sync.OnceValues(checkpoint.NewCodec[Plan])

func (j *Job) journal(plan *Plan) error {
	if j.store == nil {
		return nil
	}
	codec, err := planCodec()
	if err != nil {
		return err
	}
	entry, err := codec.Append(nil, plan)
	if err != nil {
		return err
	}
	return j.store.Append(j.work, plan.Number, entry)
}

func (j *Job) journaled(batch uint64) (*Plan, error) {
	entry, err := j.store.Entry(j.work, batch)
	if err != nil {
		return nil, err
	}
	codec, err := planCodec()
	if err != nil {
		return nil, err
	}
	plan := new(Plan)
	if err := codec.Decode(entry, plan); err != nil {
		return nil, fmt.Errorf("journal entry of batch %d: %w: %w", batch, checkpoint.ErrDamaged, err)
	}
	return plan, nil
}

// checkpoint serializes the state between two batches, and returns the bytes
// encoded. The writing goes on in the background.
func (j *Job) checkpoint() (int64, error) {
	var w *checkpoint.Writer
	if j.store != nil {
		var err error
		if w, err = j.store.Begin(j.work); err != nil {
			return 0, err
		}
	}
	encoded, meta, err := j.serialize(w)
	switch {
	case err != nil && w != nil:
		w.Abort()
	case w != nil:
		w.Commit(j.progress.Batch, j.progress.Time, map[string][]byte{progressKey: meta})
		go j.stopIfSaveFails()
	}
	if err != nil {
		return 0, fmt.Errorf("checkpoint after batch %d: %w", j.progress.Batch, err)
	}
	j.saved = j.progress.Batch
	return encoded, nil
}

func (j *Job) serialize(w *checkpoint.Writer) (encoded int64, meta []byte, err error) {
	// Evicting markers moves slots, so readers have to stay out.
	if !j.gate.held {
		if err := j.gate.shut(j.work); err != nil {
			return 0, nil, err
		}
		defer j.gate.open()
	}
	if encoded, err = j.cfg.Executor.Serialize(j.work, w); err != nil {
		return 0, nil, err
	}
	for _, op := range j.graph.Operators {
		if op.Planner != nil {
			p := j.progress.Operators[op.Name]
			p.Planner = op.Planner.Save()
			j.progress.Operators[op.Name] = p
		}
	}
	meta, err = json.Marshal(j.progress)
	return encoded, meta, err
}
