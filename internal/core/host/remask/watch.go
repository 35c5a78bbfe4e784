package remask

import (
	"errors"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Credentials says where credential files are watched for, and how they are judged.
type Credentials struct {
	// Folders returns the real paths of the folders to watch, parents first. Those that come to lie in them are watched
	// too, unless Skips says otherwise.
	Folders func() []string
	Skips   func(dir string) bool
	// IsCandidate goes by a file's path alone.
	IsCandidate func(name string) bool
	// Disguise returns what to show of a file, unless the file itself may be seen.
	Disguise func(name string) (shown []byte, isSecret bool)
	// Guarded means that no file which a command has written is secret. Otherwise a new file may be anyone's.
	Guarded bool
	// IsWritten is true for a command's own file. One can stand at a masked path once the folder there has moved.
	IsWritten func(name string) bool
	// Lock keeps guarded commands from moving anything. It may give up.
	Lock func() (unlock func(), isLocked bool)
	// Exposed is told of a new secret file that stays readable.
	Exposed func(name string)
	// Covered is told of a file that has a mask, and had none in the plan.
	Covered func(name string)
}

func (c Credentials) isSecret(name string) bool {
	_, isSecret := c.Disguise(name)
	return isSecret
}

const (
	// tick is how often all that has no event is looked at.
	tick = 50 * time.Millisecond
	// A build makes thousands of events that are of no interest. After calmReads of them in one tick, they are read in
	// batches.
	calmReads  = 50
	batchPause = 2 * time.Millisecond
)

// watcher masks the credential files that appear while the sandbox runs.
type watcher struct {
	Credentials
	masks *Masks
	lost  func(name string, err error)

	mu    sync.Mutex // guards files, and is held for a whole check
	files map[string]*candidate

	// The rest belongs to run.
	folders *folders
	// idleReads counts the reads since the last tick or candidate.
	idleReads      int
	isIndexChanged bool
}

func (m *Masks) newWatcher(c Credentials, lost func(string, error)) *watcher {
	return &watcher{Credentials: c, masks: m, lost: lost, files: map[string]*candidate{}}
}

func (w *watcher) run() {
	w.folders = newFolders(newNotifier(w.masks.ctx), w.Skips, w.found)
	defer w.folders.notifier.close()
	for _, dir := range w.Folders() {
		w.folders.add(dir)
	}
	for due := time.Now().Add(tick); w.masks.ctx.Err() == nil; {
		patience := max(time.Until(due), 0)
		switch {
		case len(w.folders.queue) > 0:
			patience = 0
			w.folders.listNext()
		case w.idleReads > calmReads:
			time.Sleep(batchPause)
		default:
			w.idleReads++
		}
		w.folders.notifier.read(patience, w.folders.take)
		if start := time.Now(); start.After(due) {
			w.tick()
			due = time.Now().Add(max(tick, 20*time.Since(start)))
		}
	}
}

func (w *watcher) found(name string, isEvent bool) {
	if isEvent && strings.HasSuffix(name, "/index") {
		w.isIndexChanged = true
	}
	if !w.follows(name) {
		return
	}
	w.idleReads = 0
	w.mu.Lock()
	defer w.mu.Unlock()
	w.check(name, isEvent)
}

// follows reports whether a path is one that may need a copy. The plan's empty masks never do.
func (w *watcher) follows(name string) bool {
	planned, isPlanned := w.masks.walls.Masks[name]
	return (!isPlanned || planned != "") && w.IsCandidate(name)
}

// refresh checks a file now. isChecked is false if that could not be finished, and is worth another try.
func (w *watcher) refresh(name string) (isCurrent, isChecked bool) {
	if !w.follows(name) {
		return false, true
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	file := w.files[name]
	if file == nil {
		file = new(candidate)
		w.files[name] = file
	}
	// Unlike check, this never calls lost: the caller is told instead.
	file.isUnchecked = true // the next tick brings the rest of file up to date
	file.isHarmless = false
	err := w.judge(name, file)
	if errors.Is(err, hostfs.ErrLocked) {
		return false, false
	}
	mask, _ := w.masks.maskAt(name)
	return err == nil && !file.isHarmless && mask != "" && mask != emptyMask, true
}

func (w *watcher) tick() {
	w.idleReads = 0
	w.folders.poll()
	w.mu.Lock()
	defer w.mu.Unlock()
	for name, file := range w.files {
		switch {
		case file.isUnchecked || w.folders.isPolled(path.Dir(name)):
			w.check(name, file.isUnchecked)
		case w.isIndexChanged && file.isCovered: // a checkout writes its files before the index that tracks them
			w.check(name, true)
		}
		if file.isHarmless && w.files[name] == file {
			w.release(name, file)
		}
	}
	w.isIndexChanged = false
}
