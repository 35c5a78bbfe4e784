package journal

import (
	"errors"
	"os"
	"path"
)

// Incoming is the folder of the changes that a sandbox has sent back. The run is pending for as long as that is there.
func (r Run) Incoming() string { return r.Dir() + "/incoming" }

// Aside is the folder for what a run may not leave in the workspace.
func (r Run) Aside() string { return r.Dir() + "/quarantine" }

// ExpectIncoming makes the Incoming folder, so that a later run finds it even after a loss of power.
func (r Run) ExpectIncoming() error {
	if r.RecordsDir == "" {
		return errors.New("the run has no record")
	}
	err := errors.Join(r.addPending((*os.File).Sync), os.MkdirAll(r.Incoming(), 0o700))
	for _, name := range []string{path.Dir(r.pendingFile()), r.Dir(), r.RecordsDir} {
		if dir, err := open(name, os.O_RDONLY); err == nil {
			_, _ = dir.Sync(), dir.Close()
		}
	}
	return err
}
