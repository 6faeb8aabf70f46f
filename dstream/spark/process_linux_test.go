package spark_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// event is a log record of a driver or a worker, which waits until it is released.
type event struct {
	Msg            string
	Batch          int
	Pid, Parent    int // of a task's Go process, and its executor
	Cached, Loaded int
	Executors      json.RawMessage
	Line           string

	conn net.Conn
}

func (e event) release() { _ = e.conn.Close() }

func inTaskOf(batch int) func(event) bool {
	return func(e event) bool { return e.Msg == "in a task" && e.Batch == batch }
}

func committed(batch int) func(event) bool {
	return func(e event) bool { return e.Msg == "batch committed" && e.Batch >= batch }
}

// process is a run of the program that the test steps through.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	stderr bytes.Buffer
	events chan event
	ended  chan struct{}

	// These follow the events that await has seen.
	log            []string
	executors      []string
	helpers        map[int]bool // the processes that Spark has run the job in
	cached, loaded int
}

func start(t *testing.T, p program) *process {
	dir, err := os.MkdirTemp("", "gate") //nolint:usetesting // a socket needs a short path
	require.NoError(t, err)
	p.Gate = filepath.Join(dir, "socket")
	gate, err := net.Listen("unix", p.Gate)
	require.NoError(t, err)
	self, err := os.Executable()
	require.NoError(t, err)
	r := &process{t: t, cmd: exec.Command(self, p.args()...), events: make(chan event), ended: make(chan struct{}), helpers: map[int]bool{}}
	r.cmd.Stderr = &r.stderr
	require.NoError(t, r.cmd.Start())
	go r.accept(gate)
	go func() {
		defer close(r.ended)
		_ = r.cmd.Wait() // ProcessState has the outcome
	}()
	t.Cleanup(func() {
		_ = r.cmd.Process.Kill()
		<-r.ended
		_ = gate.Close()
		_ = os.RemoveAll(dir)
		if t.Failed() {
			t.Logf("process %d:\n%s\n%s", r.cmd.Process.Pid, strings.Join(r.log, "\n"), &r.stderr)
		}
	})
	return r
}

func (r *process) accept(gate net.Listener) {
	for {
		conn, err := gate.Accept()
		if err != nil {
			return
		}
		go func() {
			if e := (event{conn: conn}); json.NewDecoder(conn).Decode(&e) == nil {
				select {
				case r.events <- e:
					return
				case <-r.ended:
				}
			}
			_ = conn.Close()
		}()
	}
}

// next releases events until one is wanted. It returns false if the process ends first.
func (r *process) next(wanted func(event) bool) (event, bool) {
	r.t.Helper()
	for timeout := time.After(patience); ; {
		select {
		case e := <-r.events:
			if r.note(e); wanted(e) {
				return e, true
			}
			e.release()
		case <-r.ended:
			return event{}, false
		case <-timeout:
			r.t.Fatal("the job does not get on")
		}
	}
}

func (r *process) note(e event) {
	switch e.Msg {
	case "in a task":
		if e.Pid != r.cmd.Process.Pid {
			r.helpers[e.Pid], r.helpers[e.Parent] = true, true
		}
		return
	case "Spark's executors have changed":
		require.NoError(r.t, json.Unmarshal(e.Executors, &r.executors))
	case "job started":
		for _, pid := range childrenOf(r.cmd.Process.Pid) {
			r.helpers[pid] = true
		}
	}
	r.cached, r.loaded = r.cached+e.Cached, r.loaded+e.Loaded
	r.log = append(r.log, fmt.Sprintf("%s %s %d %s %.300s", time.Now().Format(time.TimeOnly), e.Msg, e.Batch, e.Executors, e.Line))
}

// await is next for an event that has to come.
func (r *process) await(wanted func(event) bool) event {
	r.t.Helper()
	e, ok := r.next(wanted)
	require.True(r.t, ok, "the process has ended")
	return e
}

// awaitExecutors holds the job up at its start until it has n executors.
func (r *process) awaitExecutors(n int) {
	r.t.Helper()
	defer r.await(func(e event) bool { return e.Msg == "job started" }).release()
	if len(r.executors) < n {
		r.await(func(event) bool { return len(r.executors) >= n }).release()
	}
}

// finish lets the process end, makes sure that it leaves no other behind, and
// returns its exit status, or -1 if it was killed.
func (r *process) finish() int {
	r.t.Helper()
	r.next(func(event) bool { return false })
	for pid := range r.helpers {
		require.Eventually(r.t, func() bool { return parentOf(pid) < 0 }, patience, 20*time.Millisecond, "process %d is still there", pid)
	}
	return r.cmd.ProcessState.ExitCode()
}

func send(t *testing.T, signal syscall.Signal, pid int) {
	t.Helper()
	require.Greater(t, pid, 1)
	require.NoError(t, syscall.Kill(pid, signal))
}

// parentOf returns -1 for a process that has ended.
func parentOf(pid int) int {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 2 || fields[0] == "Z" {
		return -1
	}
	parent, _ := strconv.Atoi(fields[1])
	return parent
}

func childrenOf(parent int) (children []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && parentOf(pid) == parent {
			children = append(children, pid)
		}
	}
	return children
}

// addSparkWorker gives the cluster a worker that the test may kill, and returns its ID.
func addSparkWorker(t *testing.T, master string) int {
	cmd := exec.Command(filepath.Join(os.Getenv("SPARK_HOME"), "bin", "spark-class"), "org.apache.spark.deploy.worker.Worker",
		"--host", "127.0.0.1", "--webui-port", "0", "--cores", "1", "--memory", "1g", "--work-dir", t.TempDir(), master)
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	var log strings.Builder
	for lines := bufio.NewScanner(stderr); !strings.Contains(log.String(), "Successfully registered"); fmt.Fprintln(&log, lines.Text()) {
		require.True(t, lines.Scan(), "the worker has ended:\n%s", &log)
	}
	go func() { _, _ = io.Copy(io.Discard, stderr) }()
	return cmd.Process.Pid
}
