package remask

import (
	"errors"
	"io/fs"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// candidate is a file that has a credential file's name.
type candidate struct {
	// info is its status at the last check, and since is when that was first seen.
	info  hostfs.Info
	since time.Time
	// isCovered means that the watcher has masked it, and the plan has not.
	isCovered bool
	// isHarmless means that it has a mask and needs none.
	isHarmless bool
	// isUnchecked means that the last check could not be finished.
	isUnchecked bool
	isReported  bool
}

// check brings a file's mask up to date. Unless it is forced, it does so only if the file's status has changed.
func (w *watcher) check(name string, isForced bool) {
	file := w.files[name]
	if file == nil {
		file = new(candidate)
		w.files[name] = file
	}
	info, err := regularFile(name)
	if err == nil && info == file.info && !isForced {
		return
	}
	if info != file.info {
		file.info, file.since = info, time.Now()
	}
	file.isHarmless = false
	if err == nil {
		err = w.judge(name, file)
	}
	// No event follows for a file in a polled folder that changes again within its clock's step.
	file.isUnchecked = !isForced && !isSettled(info)
	switch {
	case err == nil, errors.Is(err, errEnded):
	case errors.Is(err, fs.ErrNotExist):
		delete(w.files, name)
	case errors.Is(err, errOutOfReach):
		w.report(name, file)
	case errors.Is(err, unix.EACCES), errors.Is(err, hostfs.ErrLocked): // a command can unlock a folder again
		file.isUnchecked = true
	default:
		w.lost(name, err)
	}
}

func (w *watcher) isPlanned(name string) bool { return w.masks.walls.Masks[name] != "" }

func (w *watcher) judge(name string, file *candidate) error {
	mask, err := w.masks.maskAt(name)
	if err != nil || mask == emptyMask {
		return err
	}
	if mask == "" {
		if !w.needsMask(name, file) {
			return nil
		}
		if !w.Guarded && !w.isPlanned(name) {
			return errOutOfReach
		}
		if err := w.masks.hide(name); err != nil {
			return err
		}
	}
	if !file.isCovered && !w.isPlanned(name) {
		file.isCovered = true
		w.Covered(name)
	}
	// Disguise follows links, so nothing may be swapped for one.
	unlock, isLocked := w.Lock()
	if !isLocked {
		return hostfs.ErrLocked
	}
	defer unlock()
	if _, err := regularFile(name); err != nil {
		return err
	}
	shown, isSecret := w.Disguise(name)
	if !isSecret {
		file.isHarmless = true
		return nil
	}
	return w.masks.Show(name, shown)
}

// needsMask does not wait for the content of a file that can only be the user's.
func (w *watcher) needsMask(name string, file *candidate) bool {
	if w.isPlanned(name) {
		return !w.IsWritten(name)
	}
	if file.isCovered {
		return true
	}
	// The guard names a command's credential file once it is written. In git's folders it writes others in place.
	if w.Guarded && file.info.Size == 0 && paths.CredentialFormat(name) != paths.NoFormat &&
		!strings.Contains(name, "/.git/") && hostfs.HasWriter(name) {
		return true
	}
	return w.isSecret(name)
}

// report tells of a file that gets no mask, once. Keep tells of the plan's files.
func (w *watcher) report(name string, file *candidate) {
	if !file.isReported && !w.isPlanned(name) && w.isSecret(name) {
		file.isReported = true
		w.Exposed(name)
	}
}

// release shows a masked file that has stayed harmless for a tick. It waits because a file is empty for a moment when
// it is rewritten. A mask of the plan's stays, as the guard counts on it, and shows the file's content.
func (w *watcher) release(name string, file *candidate) {
	if time.Since(file.since) < tick || hostfs.HasWriter(name) {
		return
	}
	unlock, isLocked := w.Lock()
	if !isLocked {
		return
	}
	defer unlock()
	var content []byte
	readErr := hostfs.At(name, func(entry hostfs.Entry) (err error) {
		content, err = entry.Read(paths.MaxCredentialFile)
		return err
	})
	isSecret := w.isSecret(name)
	file.isHarmless = false
	if info, _ := regularFile(name); isSecret || info != file.info {
		file.isUnchecked = true
		return
	}
	if file.isCovered && w.masks.uncover(name) {
		file.isCovered = false
	} else if readErr == nil {
		_ = w.masks.Show(name, content) // the copy then stays as it was, which hides no less
	}
}
