package protect

import (
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

// A credential file is no secret if git's index has its very content. So a command could put a guess at that content in
// an index, and see whether the file comes into view. Once it may have done so, the index no longer counts for it.

// doubtTracking must succeed before a write that may bring a hidden file under another entry or another index.
func (r *Rules) doubtTracking(w *Write) error {
	if w.Act == Carry && w.Kind == unix.S_IFREG && r.IsDisguised(w.From) {
		return r.memory.Doubt(w.From)
	}
	isNewName := w.Act == Create || w.Act == Install
	if !isNewName || !isDotGit(path.Base(w.Path)) {
		return nil
	}
	for name := range r.hidden {
		if paths.Within(name, parent(w.Path)) {
			if err := r.memory.Doubt(name); err != nil {
				return err
			}
		}
	}
	return nil
}
