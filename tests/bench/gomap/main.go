// Command gomap is the floor: the workloads on two built-in maps, with no
// durability and no framework. In each batch two goroutines make half of the
// records each and route them by hash; then each applies those that it owns.
//
// Arguments: peer, workload, scale, input file.
package main

import (
	"hash/maphash"
	"log"
	"sync"

	"github.com/trackstate/trackstate/tests/bench/kit"
)

const workers = 2

type record struct {
	key   string
	value int64
}

type session struct {
	count, sum  int64
	first, last int32
}

// State is held by pointer so that an update takes one lookup, not two.
type worker struct {
	_        [128]byte // keeps what a worker writes off the cache lines that the other uses
	outbox   [workers][]record
	totals   map[string]*int64
	sessions map[string]*session
	outputs  int64
	checksum uint64
}

type engine struct {
	*kit.Workload
	seed    maphash.Seed
	workers [workers]worker
}

func (e *engine) parallel(f func(id int, w *worker)) {
	var wg sync.WaitGroup
	for id := range e.workers {
		wg.Add(1)
		go func() {
			defer wg.Done()
			f(id, &e.workers[id])
		}()
	}
	wg.Wait()
}

func (e *engine) step(batch int64) {
	e.parallel(func(id int, w *worker) {
		for to := range w.outbox {
			w.outbox[to] = w.outbox[to][:0]
		}
		check(e.Records(batch, int64(id), workers, func(key string, value int64) {
			to := maphash.String(e.seed, key) % workers
			w.outbox[to] = append(w.outbox[to], record{key, value})
		}))
	})
	e.parallel(func(id int, w *worker) {
		for from := range e.workers {
			if inbox := e.workers[from].outbox[id]; e.Sessions {
				w.sessionize(inbox, int32(batch))
			} else {
				w.sum(inbox, batch != kit.Preload)
			}
		}
		if e.Sessions && batch%kit.CheckpointEvery == 0 {
			w.expire(int32(batch))
		}
	})
}

func (w *worker) sum(inbox []record, output bool) {
	for _, r := range inbox {
		total := w.totals[r.key]
		if total == nil {
			total = new(int64)
			w.totals[r.key] = total
		}
		*total += r.value
		if output {
			w.outputs++
			w.checksum += kit.Digest(r.key, *total)
		}
	}
}

func (w *worker) sessionize(inbox []record, batch int32) {
	for _, r := range inbox {
		s := w.sessions[r.key]
		if s == nil {
			s = &session{first: batch}
			w.sessions[r.key] = s
		}
		s.count++
		s.sum += r.value
		s.last = batch
	}
}

func (w *worker) expire(batch int32) {
	for key, s := range w.sessions {
		if s.last < batch-kit.Timeout {
			w.outputs++
			w.checksum += kit.Digest(key, s.count, s.sum, int64(s.first), int64(s.last))
			delete(w.sessions, key)
		}
	}
}

func (e *engine) result() (outputs int64, checksum uint64) {
	for i := range e.workers {
		outputs += e.workers[i].outputs
		checksum += e.workers[i].checksum
	}
	return outputs, checksum
}

func main() {
	args, err := kit.ParseArgs()
	check(err)
	e := &engine{Workload: args.Workload, seed: maphash.MakeSeed()}
	for i := range e.workers {
		e.workers[i].totals = map[string]*int64{}
		e.workers[i].sessions = map[string]*session{}
	}

	meter := kit.NewMeter(e.Workload)
	if e.Bigstate {
		e.step(kit.Preload)
		for i := range e.workers {
			clear(e.workers[i].outbox[:]) // The preload's buffers are not state.
		}
	}
	meter.Loaded()
	for batch := int64(1); batch <= e.LastBatch(); batch++ {
		e.step(batch)
		outputs, _ := e.result()
		meter.BatchDone(batch, outputs)
		if batch == kit.Batches {
			meter.Stop()
		}
	}
	check(args.Print(meter.Report(e.result())))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
