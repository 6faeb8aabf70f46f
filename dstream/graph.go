package dstream

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/trackstate/trackstate/scheduler"
)

// vertex is a source, operator or output with its types erased.
type vertex struct {
	ssc     *Context
	id      scheduler.Identity
	parents []*vertex
	// slide is the milliseconds between the batches of the vertex's stream, or
	// 0 for the batch interval. pace is the same for the batches that it reads.
	slide, pace int64
	// fused is set if the vertex runs inside the tasks that read it.
	fused bool
	// root is set if the vertex runs even when nothing reads it.
	root bool
	// repeats is set if the vertex goes on emitting when nothing arrives.
	repeats bool

	stages   []*stage
	operator *scheduler.Operator
	// checks run at Start, when all names are known. register runs if the
	// vertex is part of the job, and share before it if it has several readers.
	checks          []func() error
	register, share func()
	readers         int
	sharing         *stage // the one that share added, if any
	// checkWorker, if set, runs in each worker of a cluster before its first task.
	checkWorker func(ctx context.Context, jobID string) error
}

// stage is a scheduler.Stage in the making.
type stage struct {
	tasks func(*scheduler.Plan) int
	run   func(*task)
	// reads has the streams that the tasks compute. The first stage with none
	// belongs to its vertex's operator, if any: task i may change partition i.
	reads   []*vertex
	outputs []outlet
}

// outlet is an exchange that a stage fills, with the number of cells that each
// task fills in it. If cells is nil, that is one.
type outlet struct {
	grid  *grid
	cells func(*scheduler.Plan) int
}

// newVertex adds a vertex. Its parents have to agree in context and slide.
func (ssc *Context) newVertex(kind string, parents ...*vertex) *vertex {
	ssc.mustBeBuilding(kind)
	v := &vertex{ssc: ssc, id: scheduler.Identity{Kind: kind}, parents: parents}
	for _, p := range parents {
		first := parents[0]
		v.slide, v.pace = first.slide, first.slide
		v.require(p.ssc == ssc, "its streams belong to different contexts")
		v.require(p.ssc != ssc || p.slide == first.slide, "its streams slide by %d ms and %d ms; window them to the same slide", first.period(), p.period())
	}
	ssc.vertices = append(ssc.vertices, v)
	return v
}

// mustBeBuilding panics after Start, when no call is left to return an error.
func (ssc *Context) mustBeBuilding(what string) {
	if _, err := ssc.running(); !errors.Is(err, errNotStarted) {
		panic(fmt.Errorf("%w: %s was called after Start; build the whole pipeline first", ErrInvalid, what))
	}
}

func (v *vertex) addStage(s *stage) { v.stages = append(v.stages, s) }

// period returns the slide in milliseconds.
func (v *vertex) period() int64 {
	if v.slide == 0 {
		return v.ssc.interval()
	}
	return v.slide
}

// require records a mistake in the vertex unless ok.
func (v *vertex) require(ok bool, format string, args ...any) {
	if !ok {
		v.refuse(fmt.Errorf(format, args...))
	}
}

// refuse records a mistake in the vertex if err is not nil.
func (v *vertex) refuse(err error) {
	if err != nil {
		v.checks = append(v.checks, func() error { return err })
	}
}

var validName = regexp.MustCompile(`^[\pL\pN][\pL\pN _.:-]{0,99}$`)

func (v *vertex) rename(name string) {
	v.ssc.mustBeBuilding("Name")
	v.require(validName.MatchString(name), `a name has 1 to 100 letters, digits, spaces or "-_.:", and starts with a letter or digit`)
	v.id.Name, v.id.Named = name, true
}

// label is how messages refer to the vertex.
func (v *vertex) label() string {
	switch {
	case v.id.Named:
		return fmt.Sprintf("%s %q", v.id.Kind, v.id.Name)
	case v.id.Name != "":
		return v.id.Name
	}
	return v.id.Kind
}

// chain lists the vertices that run, fused, in a task that reads v.
func (v *vertex) chain() string {
	if !v.fused || v.readers > 1 || len(v.parents) != 1 {
		return v.label()
	}
	return v.parents[0].chain() + " > " + v.label()
}

// compile checks the pipeline and turns it into ssc.graph.
func (ssc *Context) compile() error {
	live := ssc.liveVertices()
	ssc.assignNames(live)
	for _, v := range ssc.vertices {
		for _, check := range v.checks {
			if err := check(); err != nil {
				ssc.mistake("%s: %w", v.label(), err)
			}
		}
	}
	ssc.checkMigrations()
	if !ssc.observed {
		ssc.mistake("there is no output operation; add one, such as Print or ForeachRDD, or read the state with State")
	}
	if len(ssc.mistakes) > 0 {
		return fmt.Errorf("%w: %w", ErrInvalid, errors.Join(ssc.mistakes...))
	}
	ssc.addDeadLetter()
	for _, v := range live {
		node := scheduler.Node{Name: v.id.Name, Kind: v.id.Kind}
		for _, p := range v.parents {
			node.Parents = append(node.Parents, slices.Index(live, p))
		}
		ssc.graph.Nodes = append(ssc.graph.Nodes, node)
		v.compile()
	}
	return ssc.wire(live)
}

// liveVertices counts each vertex's readers, and returns those that run.
func (ssc *Context) liveVertices() []*vertex {
	isLive := func(v *vertex) bool { return v.root || v.readers > 0 }
	for _, v := range slices.Backward(ssc.vertices) {
		for _, p := range v.parents {
			if isLive(v) && p.ssc == ssc {
				p.readers++
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(ssc.vertices), func(v *vertex) bool { return !isLive(v) })
}

// assignNames numbers the unnamed vertices of each kind.
func (ssc *Context) assignNames(live []*vertex) {
	taken := map[string]bool{}
	for _, v := range live {
		if v.id.Named {
			v.require(!taken[v.id.Name], "the name is used twice")
			taken[v.id.Name] = true
		}
	}
	for _, v := range live {
		for n := 1; !v.id.Named && v.id.Name == ""; n++ {
			if name := fmt.Sprintf("%s-%d", v.id.Kind, n); !taken[name] {
				v.id.Name, taken[name] = name, true
			}
		}
	}
}

func (v *vertex) compile() {
	graph := &v.ssc.graph
	own := len(v.stages)
	if v.readers > 1 && v.share != nil {
		v.share()
	}
	for i, s := range v.stages {
		compiled := &scheduler.Stage{Name: v.stageName(s), Slide: v.pace, Prepare: s.prepare, Run: s.run}
		if i >= own {
			compiled.Slide = v.slide
		}
		if len(s.reads) == 0 {
			compiled.Operator = v.operator
		}
		graph.Stages = append(graph.Stages, compiled)
	}
	if v.operator != nil {
		v.operator.Identity, v.operator.Slide = v.id, v.pace
		graph.Operators = append(graph.Operators, v.operator)
	}
	if v.register != nil {
		v.register()
	}
}

func (v *vertex) stageName(s *stage) string {
	var chains []string
	for _, read := range s.reads {
		if read == v && v.fused && len(v.parents) == 1 {
			return v.parents[0].chain() + " > " + v.label()
		}
		if read != v {
			chains = append(chains, read.chain())
		}
	}
	if len(chains) == 0 {
		return v.label()
	}
	return strings.Join(chains, " + ") + " > " + v.label()
}

func (s *stage) prepare(plan *scheduler.Plan) int {
	tasks := s.tasks(plan)
	for _, out := range s.outputs {
		cells := 1
		if out.cells != nil {
			cells = out.cells(plan)
		}
		out.grid.prepare(tasks, cells)
	}
	return tasks
}
