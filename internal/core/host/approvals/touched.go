package approvals

import (
	"os"
	"path"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// The rules that the user adds in an agent's dialog need no approval. Those that a command wrote to the same file do.
// So a file of rules that a command may have changed is marked until it is next approved. Any workspace's command can
// do that, so the mark goes by the file's real path.

func (s Store) touchedMark(name string) string {
	return path.Join(s.stateDir, storeDir, "touched", Digest([]byte(name)))
}

// NoteTouched marks the file at a real path.
func (s Store) NoteTouched(name string) error {
	if s.dir == "" || s.IsTouched(name) {
		return nil
	}
	return hostfs.WriteState(s.touchedMark(name), nil)
}

// IsTouched reports whether a command may have changed the file at a real path since it was last approved.
func (s Store) IsTouched(name string) bool { return hostfs.Lstat(s.touchedMark(name)).Mode != 0 }

func (s Store) forgetTouched(name string) {
	_ = os.Remove(s.touchedMark(name)) //nolint:forbidigo // in the state directory
}
