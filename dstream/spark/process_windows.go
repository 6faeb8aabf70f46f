package spark

import (
	"os"
	"syscall"
)

const submitExtension = ".cmd"

// ownGroup keeps Ctrl-C from reaching Spark, which has a batch to finish first.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

func killGroup(p *os.Process) { _ = p.Kill() }
