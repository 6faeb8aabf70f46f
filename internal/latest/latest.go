// Package latest does background work for which only the newest value counts,
// such as trimming a log or reporting a position.
package latest

// Worker calls a function with the values that it is offered, one call at a
// time, and passes over those that a later one has replaced.
type Worker[T any] struct {
	next chan T
	done chan struct{}
}

// Start returns a worker that calls fn on a goroutine of its own.
func Start[T any](fn func(T)) *Worker[T] {
	w := &Worker[T]{next: make(chan T, 1), done: make(chan struct{})}
	go func() {
		defer close(w.done)
		for value := range w.next {
			fn(value)
		}
	}()
	return w
}

// Offer never blocks. Offer and Close are called from one goroutine at a time.
func (w *Worker[T]) Offer(value T) {
	select {
	case <-w.next:
	default:
	}
	w.next <- value
}

// Close waits until the last value that was offered has been dealt with.
func (w *Worker[T]) Close() {
	close(w.next)
	<-w.done
}
