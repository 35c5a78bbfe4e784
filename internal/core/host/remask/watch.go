package remask

import (
	"path"
	"strings"
	"time"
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

// watcher masks the credential files that appear while the sandbox runs. One goroutine does all of its work.
type watcher struct {
	Credentials
	masks   *Masks
	lost    func(name string, err error)
	folders *folders
	files   map[string]*candidate
	// idleReads counts the reads since the last tick or candidate.
	idleReads      int
	isIndexChanged bool
}

func (m *Masks) newWatcher(c Credentials, lost func(string, error)) *watcher {
	w := &watcher{Credentials: c, masks: m, lost: lost, files: map[string]*candidate{}}
	w.folders = newFolders(newNotifier(m.ctx), c.Skips, w.found)
	for _, dir := range c.Folders() {
		w.folders.add(dir)
	}
	return w
}

func (w *watcher) run() {
	defer w.folders.notifier.close()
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
	if planned, isPlanned := w.masks.walls.Masks[name]; (isPlanned && planned == "") || !w.IsCandidate(name) {
		return
	}
	w.idleReads = 0
	w.check(name, isEvent)
}

func (w *watcher) tick() {
	w.idleReads = 0
	w.folders.poll()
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
