package mapping

import (
	"iter"
	"time"
)

// Spec hides its settings behind an unexported field, so that a type defined
// from it in another package shows none.
type Spec[K comparable, S, E, F any] struct{ settings Settings[K, S, E, F] }

// Settings are what a spec's setters set. F is the mapping function's type.
type Settings[K comparable, S, E, F any] struct {
	Function    F
	Name        string
	Timeout     *time.Duration
	Prompt      bool
	OnTimeout   func(K, S, time.Time) (E, bool)
	Initial     iter.Seq2[Initial[K, S], error]
	Partitions  *int
	Partitioner Partitioner[K]
}

// Settings gives access to the settings.
func (s *Spec[K, S, E, F]) Settings() *Settings[K, S, E, F] { return &s.settings }

// Initial is statespec.Initial.
type Initial[K comparable, S any] struct {
	Key   K
	State S
	Age   time.Duration
}

// Partitioner is statespec.Partitioner.
type Partitioner[K comparable] interface {
	NumPartitions() int
	Partition(key K) int
}
