package vfs

import (
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
)

func contents(t *testing.T, fsys FS, dir string) map[string]string {
	t.Helper()
	names, err := fsys.ReadDir(dir)
	require.NoError(t, err)
	files := map[string]string{}
	for _, name := range names {
		data, err := ReadFile(fsys, filepath.Join(dir, name))
		require.NoError(t, err)
		files[name] = string(data)
	}
	return files
}

func write(t *testing.T, f File, text string) {
	t.Helper()
	_, err := io.WriteString(f, text)
	require.NoError(t, err)
}

func TestMemBehavesLikeTheOS(t *testing.T) {
	for name, fsys := range map[string]FS{"os": OS, "mem": NewMem()} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "x", "y")
			a, b := filepath.Join(dir, "a"), filepath.Join(dir, "b")
			require.ErrorIs(t, WriteNew(fsys, a, strings.NewReader("")), fs.ErrNotExist)
			require.NoError(t, fsys.MkdirAll(dir))
			require.NoError(t, WriteNew(fsys, a, strings.NewReader("first")))
			require.ErrorIs(t, WriteNew(fsys, a, strings.NewReader("second")), fs.ErrExist)
			require.ErrorIs(t, WriteNew(fsys, b, iotest.ErrReader(fs.ErrInvalid)), fs.ErrInvalid)
			require.Equal(t, map[string]string{"a": "first"}, contents(t, fsys, dir))

			f, err := fsys.Append(a)
			require.NoError(t, err)
			write(t, f, "!!")
			require.NoError(t, f.Truncate(6))
			write(t, f, "?")
			require.NoError(t, f.Close())
			require.NoError(t, fsys.Rename(a, b))
			info, err := fsys.Stat(b)
			require.NoError(t, err)
			require.Equal(t, Info{Size: 7}, info)
			require.Error(t, fsys.Remove(dir))

			r, err := fsys.Open(b)
			require.NoError(t, err)
			require.NoError(t, fsys.Remove(b))
			data, err := io.ReadAll(r)
			require.NoError(t, errors.Join(err, r.Close()))
			require.Equal(t, "first!?", string(data))
			require.ErrorIs(t, fsys.Remove(b), fs.ErrNotExist)

			for range 2 {
				lock, err := fsys.Lock(a)
				require.NoError(t, err)
				_, err = fsys.Lock(a)
				require.ErrorIs(t, err, ErrLocked)
				require.NoError(t, lock.Close())
			}
		})
	}
}

func TestCrashKeepsWhatWasSyncedAndAnyPartOfTheRest(t *testing.T) {
	m := NewMem()
	f, err := m.Create("a")
	require.NoError(t, err)
	write(t, f, "1")
	require.NoError(t, f.Sync())
	require.Empty(t, contents(t, m.Crash(nil), "."))
	require.NoError(t, m.SyncDir("."))
	write(t, f, "23")
	require.NoError(t, m.Rename("a", "b"))
	require.Equal(t, map[string]string{"a": "1"}, contents(t, m.Crash(nil), "."))

	keep, seen := rand.New(rand.NewPCG(1, 1)), map[string]bool{}
	for range 100 {
		files := contents(t, m.Crash(keep), ".")
		require.Len(t, files, 1)
		for name, data := range files {
			seen[name+data] = true
		}
	}
	require.Equal(t, map[string]bool{"a1": true, "a12": true, "a123": true, "b1": true, "b12": true, "b123": true}, seen)
}

func TestCrashCloneIsIndependentAndUnlocked(t *testing.T) {
	m := NewMem()
	require.NoError(t, WriteNew(m, "a", strings.NewReader("1")))
	_, err := m.Lock("a")
	require.NoError(t, err)
	clone := m.Crash(nil)
	_, err = clone.Lock("a")
	require.NoError(t, err)
	for text, fsys := range map[string]FS{"m": m, "c": clone} {
		f, err := fsys.Append("a")
		require.NoError(t, err)
		write(t, f, text)
	}
	require.Equal(t, []string{"1m", "1c"}, []string{contents(t, m, "/")["a"], contents(t, clone, "/")["a"]})
}

func TestIgnoredSyncLosesData(t *testing.T) {
	for kind, want := range map[Kind]map[string]string{"": {"a": "1"}, OpSync: {"a": ""}, OpSyncDir: {}} {
		m := NewMem()
		m.IgnoreSync(kind)
		require.NoError(t, WriteNew(m, "a", strings.NewReader("1")))
		require.Equal(t, want, contents(t, m.Crash(nil), "."))
	}
}

func TestHookSeesAndFailsOperations(t *testing.T) {
	m := NewMem()
	var kinds []Kind
	m.SetHook(func(op Op) error {
		if kinds = append(kinds, op.Kind); op.Kind == OpCreate {
			target, ok := TempTarget(op.Path)
			require.Equal(t, []any{"a", true, true}, []any{target, ok, op.Mutates})
		}
		if op.Kind == OpLink {
			return fs.ErrPermission
		}
		return nil
	})
	require.ErrorIs(t, WriteNew(From(With(t.Context(), m)), "a", strings.NewReader("1")), fs.ErrPermission)
	require.Equal(t, []Kind{OpCreate, OpWrite, OpSync, OpLink, OpRemove}, kinds)
	require.Empty(t, contents(t, m, "."))
	require.Equal(t, OS, From(t.Context()))
}
