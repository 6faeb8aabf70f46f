//go:build unix

package spark

import (
	"os"
	"syscall"
)

const submitExtension = ""

// ownGroup keeps Ctrl-C from reaching Spark, which has a batch to finish first.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func killGroup(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGKILL) }
