package spark_test

import (
	"archive/zip"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const staleJar = "the jar is out of date; run go generate ./dstream/spark"

// digests returns the hash of each file that matches a pattern, by its base name.
func digests(t *testing.T, fsys fs.FS, pattern string) map[string]string {
	names, err := fs.Glob(fsys, pattern)
	require.NoError(t, err)
	require.NotEmpty(t, names)
	all := map[string]string{}
	for _, name := range names {
		data, err := fs.ReadFile(fsys, name)
		require.NoError(t, err)
		all[filepath.Base(name)] = fmt.Sprintf("%x", sha256.Sum256(data))
	}
	return all
}

func openJar(t *testing.T, path string) fs.FS {
	jar, err := zip.OpenReader(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = jar.Close() })
	return jar
}

func TestTheJarHoldsThePresentSource(t *testing.T) {
	require.Equal(t, digests(t, os.DirFS("glue"), "*.java"), digests(t, openJar(t, "glue/glue.jar"), "*/*.java"), staleJar)
}

func TestOnSparkTheSourceCompilesToTheJar(t *testing.T) {
	needCluster(t)
	version, err := exec.Command("javac", "-version").Output()
	require.NoError(t, err)
	if !strings.HasPrefix(string(version), "javac 17") {
		t.Skipf("the jar is built by JDK 17, and this is %s", version)
	}
	built := filepath.Join(t.TempDir(), "glue.jar")
	log, err := exec.Command("glue/build", built).CombinedOutput()
	require.NoError(t, err, "%s", log)
	require.Equal(t, digests(t, openJar(t, built), "*/*"), digests(t, openJar(t, "glue/glue.jar"), "*/*"), staleJar)
}
