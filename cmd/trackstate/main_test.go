package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trackstate/trackstate/checkpoint"
)

const (
	fixture = "../../checkpoint/testdata/format1"
	totals  = `{"table":"totals","key":"-x","value":-1}
{"table":"totals","key":"<b>","value":7}
{"table":"totals","key":"a","value":2}
{"table":"totals","key":"the","value":5}
`
	visits = `{"table":"visits/open","key":{"Host":"a.example","Port":80},"time":"2023-11-14T22:13:21Z","value":{"Pages":["/index.html","/index.html","/index.html","/index.html"],"Bytes":9223372036854775809}}
{"table":"visits/open","key":{"Host":"a.example","Port":80},"sub":"01ff","time":"2023-11-14T22:13:21.5Z"}
`
)

func invoke(t *testing.T, wantStatus int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	require.Equal(t, wantStatus, run(t.Context(), args, &out, &errs), "%q: %s", args, &errs)
	return out.String(), errs.String()
}

func copyOfFixture(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(fixture)))
	return dir
}

func TestDumpAndGet(t *testing.T) {
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"dump", fixture}, totals + visits},
		{[]string{"dump", fixture, "--table", "totals"}, totals},
		{[]string{"dump", "--table=visits", fixture}, visits},
		{[]string{"get", fixture, "the"}, `{"table":"totals","key":"the","value":5}` + "\n"},
		{[]string{"get", fixture, "--", "-x"}, `{"table":"totals","key":"-x","value":-1}` + "\n"},
		{[]string{"get", fixture, `{"Port":80, "Host":"a.example"}`}, visits},
	} {
		stdout, stderr := invoke(t, exitOK, c.args...)
		require.Equal(t, c.want, stdout, c.args)
		require.Contains(t, stderr, "state after batch 5; the journal goes on to batch 6")
	}
}

func TestInfo(t *testing.T) {
	stdout, _ := invoke(t, exitOK, "info", fixture)
	text := strings.Join(strings.Fields(stdout), " ")
	require.Contains(t, text, "checkpoint batch 5 at 2023-11-14T22:13:25Z journal batch 6 to replay inbox")
	require.Contains(t, text, "totals state 2 7 95 B string int64")
	stdout, _ = invoke(t, exitOK, "info", "--json", fixture)
	require.Contains(t, stdout, `"batch":5,"time":"2023-11-14T22:13:25Z","last_batch":6,"committed":true`)
}

func TestMistakesGetAStatusAndAHint(t *testing.T) {
	for _, c := range []struct {
		status int
		args   []string
		want   string
	}{
		{exitUsage, nil, "expected a command"},
		{exitUsage, []string{"list"}, `unknown command "list"`},
		{exitUsage, []string{"get", fixture}, "trackstate get DIR KEY"},
		{exitUsage, []string{"get", fixture, "-x"}, "put -- before"},
		{exitUsage, []string{"info", ""}, "location is empty"},
		{exitUsage, []string{"info", "gs://bucket"}, "cannot open a gs:// URL"},
		{exitUsage, []string{"dump", fixture, "--table", "total"}, `["totals" "visits/open"]`},
		{exitUsage, []string{"get", fixture, "--table", "visits", "the"}, "struct{Host string; Port uint16}"},
		{exitFailed, []string{"get", fixture, "gone"}, `key "gone" is not in the checkpoint`},
		{exitFailed, []string{"verify", t.TempDir()}, "no checkpoint found"},
		{exitFailed, []string{"info", filepath.Join(fixture, "job")}, "job"},
		{exitFailed, []string{"backup", fixture, fixture}, "back up to an empty place"},
	} {
		stdout, stderr := invoke(t, c.status, c.args...)
		require.Empty(t, stdout)
		require.Contains(t, stderr, c.want)
	}
}

func TestHelpNamesEveryCommand(t *testing.T) {
	all, _ := invoke(t, exitOK, "--help")
	for _, c := range commands {
		one, _ := invoke(t, exitOK, c.name, "-h")
		require.Contains(t, one, "trackstate "+c.name+" DIR")
		require.Contains(t, all, "trackstate "+c.name+" DIR")
	}
}

func TestVerifyNamesDamageAndSaysWhatItMeans(t *testing.T) {
	stdout, _ := invoke(t, exitOK, "verify", fixture)
	require.Equal(t, "ok: 12 files, 2.1 KiB\n", stdout)
	for name, verdict := range map[string]string{
		"manifest-00000001-00000005-00000005":          "can start from it with nothing lost",
		"segment-00000001-00000000-290820639699471544": "cannot start",
	} {
		dir := copyOfFixture(t)
		require.NoError(t, os.Truncate(filepath.Join(dir, name), 30))
		stdout, stderr := invoke(t, exitFailed, "verify", dir)
		require.Contains(t, stdout, name+" is damaged")
		require.Contains(t, stderr, verdict)
	}
}

func TestBackupOfARunningJob(t *testing.T) {
	dir, dest := copyOfFixture(t), filepath.Join(t.TempDir(), "new", "copy")
	job, err := checkpoint.Open(t.Context(), checkpoint.Dir(dir), checkpoint.Options{})
	require.NoError(t, err)
	defer job.Close()
	stdout, _ := invoke(t, exitOK, "backup", dir, dest)
	require.Contains(t, stdout, "up to batch 6")
	invoke(t, exitOK, "verify", dest)
	stdout, _ = invoke(t, exitOK, "dump", dest)
	require.Equal(t, totals+visits, stdout)
	require.NoError(t, job.Append(t.Context(), 7, nil), "the tool must not disturb the job")
}
