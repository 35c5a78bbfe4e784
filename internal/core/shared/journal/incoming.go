package journal

import (
	"errors"
	"os"
	"path"
)

// IncomingDir is the folder for changes that a remote sandbox has sent back. While it exists, the run is pending, so
// that the next run finishes applying them after a crash.
func (r Run) IncomingDir() string { return r.Dir() + "/incoming" }

// ExpectIncoming makes IncomingDir durably, so that a later run finds it even after a loss of power.
//
//nolint:forbidigo // in the state directory
func (r Run) ExpectIncoming() error {
	if r.RecordsDir == "" {
		return errors.New("the run has no record")
	}
	err := errors.Join(r.addPending((*os.File).Sync), os.MkdirAll(r.IncomingDir(), 0o700))
	for _, name := range []string{path.Dir(r.pendingFile()), r.Dir(), r.RecordsDir} {
		if dir, err := open(name, os.O_RDONLY); err == nil {
			_ = dir.Sync()
			_ = dir.Close()
		}
	}
	return err
}
