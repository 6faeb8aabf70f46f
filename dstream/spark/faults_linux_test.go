package spark_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/checkpoint"
)

// TestOnSparkOutputIsExactThroughKillsAndAFreeze strikes while a task has changed
// part of its state. The checkpoint is begun and finished by embedded runs.
func TestOnSparkOutputIsExactThroughKillsAndAFreeze(t *testing.T) {
	master, embedded := needCluster(t), newProgram(t, 26)
	onSpark := embedded
	onSpark.Master, onSpark.Conf = master, map[string]string{
		"spark.cores.max":                              "3",
		"spark.executor.heartbeatInterval":             "1s",
		"spark.storage.blockManagerHeartbeatTimeoutMs": "12s",
		"spark.network.timeoutInterval":                "1s",
		"spark.shuffle.io.connectionTimeout":           "12s",
		"spark.shuffle.io.maxRetries":                  "0",
	}

	first := start(t, embedded)
	first.await(inTaskOf(5))
	send(t, syscall.SIGKILL, first.cmd.Process.Pid)
	require.Equal(t, -1, first.finish())

	sparkWorker := addSparkWorker(t, master)
	driver := start(t, onSpark)
	driver.awaitExecutors(3)

	t.Log("kill a Spark worker")
	driver.await(func(e event) bool { return e.Msg == "in a task" && e.Batch >= 7 && parentOf(e.Parent) == sparkWorker })
	send(t, syscall.SIGKILL, sparkWorker)

	t.Log("kill a Go worker")
	send(t, syscall.SIGKILL, driver.await(inTaskOf(10)).Pid)

	t.Log("kill an executor")
	send(t, syscall.SIGKILL, driver.await(inTaskOf(12)).Parent)

	t.Log("freeze an executor")
	frozen, before := driver.await(inTaskOf(14)), slices.Clone(driver.executors)
	thaw := func(pid int) { _ = syscall.Kill(pid, syscall.SIGCONT) } // Spark may have killed it by then
	send(t, syscall.SIGSTOP, frozen.Parent)
	send(t, syscall.SIGSTOP, frozen.Pid)
	func() {
		defer thaw(frozen.Parent)
		defer thaw(frozen.Pid)
		driver.await(func(event) bool {
			return slices.ContainsFunc(before, func(name string) bool { return !slices.Contains(driver.executors, name) })
		}).release()
		// Its attempt now goes on beside the one that replaces it.
		thaw(frozen.Pid)
		frozen.release()
		driver.await(committed(14)).release()
	}()

	t.Log("start a second driver, and kill the first")
	driver.await(inTaskOf(17))
	rival := start(t, onSpark)
	require.Equal(t, 1, rival.finish())
	require.Contains(t, rival.stderr.String(), checkpoint.ErrLocked.Error())
	send(t, syscall.SIGKILL, driver.cmd.Process.Pid)
	require.Equal(t, -1, driver.finish())

	t.Log("resume, and stop cleanly")
	onSpark.Conf = map[string]string{"spark.cores.max": "1"}
	driver = start(t, onSpark)
	driver.await(committed(18)).release()
	driver.cached, driver.loaded = 0, 0
	held := driver.await(inTaskOf(21))
	send(t, syscall.SIGTERM, driver.cmd.Process.Pid)
	held.release()
	require.Equal(t, 0, driver.finish())
	require.Len(t, driver.helpers, 3, "a Go worker, its executor and spark-submit")
	require.Positive(t, driver.cached)
	require.Zero(t, driver.loaded)

	last := start(t, embedded)
	last.await(inTaskOf(26)).release()
	require.Equal(t, 0, last.finish())
	embedded.requireExactOutput(t)
}

// TestOnSparkTheNewerOfTwoDriversWinsOnS3 lets the older one go on, in mid-batch,
// once the newer is in the middle of that batch too.
func TestOnSparkTheNewerOfTwoDriversWinsOnS3(t *testing.T) {
	master, endpoint := needCluster(t), os.Getenv("TRACKSTATE_S3_ENDPOINT")
	if endpoint == "" {
		t.Skip("TRACKSTATE_S3_ENDPOINT is not set; source .ci/s3")
	}
	p := newProgram(t, 14)
	p.Master, p.OwnSink, p.Conf = master, true, map[string]string{"spark.cores.max": "1"}
	p.Checkpoint = fmt.Sprintf("s3://trackstate/spark/%s?endpoint=%s", rand.Text(), endpoint)
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION", "AWS_EC2_METADATA_DISABLED"} {
		p.Conf["spark.executorEnv."+name] = os.Getenv(name)
	}

	older := start(t, p)
	olderTask := older.await(inTaskOf(5))
	newer := start(t, p)
	newerTask := newer.await(inTaskOf(5))
	olderTask.release()
	require.Equal(t, 1, older.finish())
	require.Contains(t, older.stderr.String(), checkpoint.ErrFenced.Error())
	newerTask.release()

	send(t, syscall.SIGKILL, newer.await(inTaskOf(9)).Pid)
	require.Equal(t, 0, newer.finish())
	require.Positive(t, newer.loaded, "the new Go worker reads its state from S3")
	p.requireExactOutput(t)
}
