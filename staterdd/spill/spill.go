// Package spill lets a job keep more state than its memory limit, in a Pebble
// store on local disk. Only programs that import it link Pebble.
//
//	ssc := dstream.NewContext(time.Second,
//		dstream.WithMemoryLimit(256<<20),
//		dstream.WithSpill(spill.Dir("/var/tmp/myjob")))
//
// What spills is scratch. It is never synced and never read by a later run,
// which restores from the checkpoint.
//
// Spark has no equivalent: its state has to fit in the executors' memory.
package spill

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/trackstate/trackstate/staterdd"
)

// Dir spills to a directory, which is created if need be and may be shared with
// anything else. The empty path stands for [os.TempDir]. Use a real disk: files
// on tmpfs take memory.
//
// The files are unlinked as soon as they are open, so the system takes their
// space back however the process ends. They count in df, but du does not see
// them; the SpilledBytes of an operator's figures have their size.
func Dir(path string) staterdd.Spill { return dir(path) }

type dir string

func (d dir) Open(memory int64) (staterdd.Store, error) {
	path, err := filepath.Abs(cmp.Or(string(d), os.TempDir()))
	if err == nil {
		err = prepare(path)
	}
	if err != nil {
		return nil, fmt.Errorf("directory %s: %w; name one that can be written to", path, err)
	}
	return newStore(path, memory, func() (scratchFile, error) { return createUnlinked(path) }), nil
}

// prepare makes sure that files can be made in a directory, and removes any
// that a process died too soon to unlink.
func prepare(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	entries, _ := os.ReadDir(path) // it need not be readable
	for _, entry := range entries {
		if ours, _ := filepath.Match(filePrefix+"*"+fileSuffix, entry.Name()); ours && entry.Type().IsRegular() {
			_ = os.Remove(filepath.Join(path, entry.Name())) // it may be another user's
		}
	}
	f, err := createUnlinked(path)
	if err != nil {
		return err
	}
	return f.Close()
}
