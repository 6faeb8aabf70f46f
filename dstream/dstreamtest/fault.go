package dstreamtest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/trackstate/trackstate/internal/vfs"
)

type faultKind string

const (
	kill        faultKind = "a kill"
	loseAll     faultKind = "a power loss"
	losePart    faultKind = "a power loss that spared some unsynced writes"
	failOnce    faultKind = "one failure"
	failForGood faultKind = "a lasting failure"
)

var crashKinds = []faultKind{kill, loseAll, losePart}

var errDisk = errors.New("dstreamtest: the disk has failed")

// fault is what happens to one life of a job.
type fault struct {
	kind faultKind
	// at counts operations from 1. A crash counts only those that change something.
	at int
	// inRecovery calls the fault off once the job has recovered.
	inRecovery bool
}

func (f fault) isCrash() bool { return f.kind != failOnce && f.kind != failForGood }

// aftermath returns the disk that the next life finds.
func (f fault) aftermath(disk *vfs.Mem) *vfs.Mem {
	switch f.kind {
	case loseAll:
		return disk.Crash(nil)
	case losePart:
		return disk.Crash(rand.New(rand.NewPCG(uint64(f.at), 0)))
	default:
		return disk
	}
}

// injector is a disk's hook. A crash is a disk that fails from then on: what
// the job does on its way out changes nothing that is stored.
type injector struct {
	fault

	mu        sync.Mutex
	seen      int
	calledOff bool
	struck    string // where, once it has
}

func (i *injector) before(op vfs.Op) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	switch {
	case i.struck != "" && i.kind != failOnce:
		return errDisk
	case i.calledOff || i.isCrash() && !op.Mutates:
		return nil
	}
	if i.seen++; i.seen != i.at {
		return nil
	}
	i.struck = fmt.Sprintf("%s at operation %d (%s %s)", i.kind, i.at, op.Kind, op.Path)
	return errDisk
}

func (i *injector) recovered() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.calledOff = i.inRecovery
}
