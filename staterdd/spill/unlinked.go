package spill

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

const filePrefix, fileSuffix = "trackstate-", ".spill"

// deleteOnClose is Windows's FILE_FLAG_DELETE_ON_CLOSE, which os.OpenFile passes on.
const deleteOnClose = 0x04000000

// createUnlinked returns a new file that is gone once it is closed.
func createUnlinked(dir string) (*os.File, error) {
	name, flags := filepath.Join(dir, filePrefix+rand.Text()+fileSuffix), os.O_RDWR|os.O_CREATE|os.O_EXCL
	if runtime.GOOS == "windows" {
		return os.OpenFile(name, flags|deleteOnClose, 0o600)
	}
	f, err := os.OpenFile(name, flags, 0o600)
	if err != nil {
		return nil, err
	}
	// Another job that starts in this directory may have been quicker.
	if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
