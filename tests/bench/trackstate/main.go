// Command trackstate is trackstate as a peer of the kit. With PEERS_PROFILE set
// to a file name, it also writes a CPU profile there.
package main

import (
	"log"
	"os"
	"path/filepath"
	"runtime/debug"
	"runtime/pprof"

	"github.com/trackstate/trackstate/tests/bench/job"
	"github.com/trackstate/trackstate/tests/bench/kit"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	args, err := kit.ParseArgs()
	if err != nil {
		return err
	}
	if name := os.Getenv("PEERS_PROFILE"); name != "" {
		profile, err := os.Create(name)
		if err != nil {
			return err
		}
		defer profile.Close()
		if err := pprof.StartCPUProfile(profile); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	dir := filepath.Join(args.Scratch, "checkpoint")
	report, err := job.Run(args.Workload, dir)
	if err != nil {
		return err
	}
	if args.Workload.Bigstate {
		debug.FreeOSMemory() // restore into fresh memory, as a new process would
		took, err := job.Restore(args.Workload, dir)
		if err != nil {
			return err
		}
		report.RestoreSeconds = new(kit.Round(took.Seconds()))
	}
	return args.Print(report)
}
