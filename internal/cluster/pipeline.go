// Package cluster runs a job's stages in other processes. A [Transport], such as
// Spark, places tasks, moves their frames and tries them again; it understands
// none of the bytes. Every process builds the same pipeline.
//
// The driver's [Executor] turns each batch into one [Job]. Tasks that hand
// records on without a shuffle are joined into a unit, which is what the
// transport runs, so only shuffled records and those for the driver are encoded.
//
// The store holds the truth about state. A unit that changes a partition writes
// a delta under a new name and reports it, and the driver's ledger lists the
// deltas for the next manifest. What a [Worker] has in memory is a cache, named
// by a version that is forgotten before the first change. An attempt that fails,
// comes late or runs twice therefore leaves only files that nothing names.
package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/trackstate/trackstate/checkpoint"
	"github.com/trackstate/trackstate/scheduler"
)

// Pipeline is a graph, with the ways in which records go between its stages.
type Pipeline struct {
	Graph  *scheduler.Graph
	Config scheduler.Config
	// Stages has an entry for each of the graph's.
	Stages []Wiring
	Links  []Link
	// Checks are made by each worker before its first task.
	Checks []func(ctx context.Context, jobID string) error
}

// Wiring says what a stage takes from others and leaves for them.
type Wiring struct {
	// Follows returns what a task reads in place: a split, a task that has to run
	// before it in its process, or nothing. All stages have been prepared.
	Follows func(plan *scheduler.Plan, task int) Place
	// Reads and Writes are indexes into the pipeline's links.
	Reads, Writes []int
	// Changes is the operator whose partition i task i holds, if any.
	Changes *scheduler.Operator
}

// NoStage is the stage of a [Place] that is not a task.
const NoStage = -1

// Place is a task of a stage, a split of a source, or with neither, nothing.
type Place struct {
	Source       string
	Stage, Index int
}

// Link is an exchange, with the way that its cells go.
type Link struct {
	Exchange
	Route Route
}

// Route says who reads a link.
type Route int

// The routes.
const (
	InPlace  Route = iota // the tasks that follow the one that wrote the row
	ByCell                // task i of the reading stage takes cell i
	ToDriver              // a sink takes the one cell
)

// Exchange holds records between stages, in a row for each task that writes.
type Exchange interface {
	// Lend gives a row memory, before its task runs.
	Lend(row int)
	// Encode gives send each cell of a row that has records. The bytes are
	// valid during the call.
	Encode(row int, send func(cell int, data []byte)) error
	// Reclaim empties a row.
	Reclaim(row int)
	// Decode fills one cell of every row from what Encode gave, by row. The
	// records are there until release is called.
	Decode(cell int, rows map[int][]byte) (release func(), err error)
}

// Table is what each of an operator's tables has to be on a cluster.
type Table interface {
	scheduler.Table
	// Clear empties partition p.
	Clear(p int)
	// Load applies those of the stored rows that belong to partition p, and
	// returns how many did not.
	Load(p int, rows []checkpoint.Row) (strays int, err error)
	// Delta encodes what has changed in partition p since the last call, or if
	// full all of it. It evicts no marker.
	Delta(p int, full bool, add func(checkpoint.Row)) error
	// Evict evicts the markers of partition p, which has no other changes.
	Evict(p int) error
}

// Transport is a cluster as the driver sees it.
type Transport interface {
	// Check reports what can be seen to be wrong without starting anything. In
	// a process that the cluster started, it runs worker instead.
	Check(ctx context.Context, worker func(name string) *Worker) error
	// Start returns once there is an executor.
	Start(ctx context.Context, logger *slog.Logger) error
	// Executors names the workers that are there now, in a fixed order.
	Executors() []string
	// Run runs a job and returns the frames of its last wave. If a task's last
	// attempt failed in [Worker.Do], the error includes that text.
	Run(ctx context.Context, job Job) ([][]byte, error)
	// Close ends whatever Start began, also if that failed.
	Close() error
}

// Job is waves of tasks. Each wave starts when the one before it has ended.
type Job struct {
	Name string
	// Shared is given to every task.
	Shared []byte
	Waves  [][]Task
}

// Task is one call of [Worker.Do], for any number of attempts.
type Task struct {
	// Prefer names the executor that should run the task, if one should.
	Prefer string
	Data   []byte
}

// Frame is output of a task, for a task of a later wave. Tasks are numbered from
// 0 through all the waves. The last wave's frames go to the driver.
type Frame struct {
	To   int
	Data []byte
}

// Option is set by package dstream. It returns the dstream.Option that runs a
// job on the transport that open returns.
var Option func(open func() Transport) any

// shape describes what the driver and its workers have to agree on.
func (p *Pipeline) shape() string {
	var parts []string
	for _, stage := range p.Graph.Stages {
		parts = append(parts, stage.Name)
	}
	for _, op := range p.Graph.Operators {
		for _, table := range op.Tables {
			t := table.Describe()
			parts = append(parts, fmt.Sprintf("state %s of %v to %v", t.Name, t.Key, t.Value))
		}
	}
	return strings.Join(parts, "; ")
}
