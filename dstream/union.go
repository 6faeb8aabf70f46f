package dstream

import "github.com/trackstate/trackstate/scheduler"

// Union returns the stream of the records of all its streams, which have one
// context and one slide. Its partitions are theirs, in the order given.
//
// Spark equivalent: DStream.union and StreamingContext.union.
func Union[T any](first Stream[T], others ...Stream[T]) *DStream[T] {
	inputs, parents := []*DStream[T]{first.stream()}, []*vertex{first.stream().vertex}
	for _, other := range others {
		inputs, parents = append(inputs, other.stream()), append(parents, other.stream().vertex)
	}
	out := newStream[T](inputs[0].vertex.ssc.newVertex("union", parents...))
	out.vertex.fused = true
	out.parts = func(plan *scheduler.Plan) (n int) {
		for _, in := range inputs {
			n += in.parts(plan)
		}
		return n
	}
	out.read = func(t *task, p int, emit func(T)) {
		for _, in := range inputs {
			n := in.parts(t.Plan)
			if p < n {
				in.read(t, p, emit)
				return
			}
			p -= n
		}
	}
	return out
}
