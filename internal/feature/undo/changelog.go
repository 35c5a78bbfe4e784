package undo

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/feature/runlog"
)

const formatVersion = 2

func savedDir(run journal.Run) string { return run.Dir() + "/saved" }

// span is a stretch of time in which only the run changed a path. An outside edit starts a new span.
type span struct {
	before, after state
	// at is when the span began. It puts the changes of overlapping runs in order.
	at int64
	// ended says that after is known.
	ended bool
	// restoring says that an undo has begun on the path, and may have stopped halfway.
	restoring bool
}

// changeLog is a run's log, in memory. Reading and writing both fill it through apply, so it always matches the file.
type changeLog struct {
	run     journal.Run
	version int
	// paths has the spans of each changed path, oldest first.
	paths map[string][]*span
	// folders has the derived folders with unsaved changes. The value is true if a file older than the run was lost.
	folders map[string]bool
	// rewritten has the slots of large files that were opened for writing with no copy.
	rewritten map[string]bool
	// objects has the slot of each of git's objects that is saved, by the object's path.
	objects map[string]string
	repos   map[string]*repoChanges
	// scope is set if a checkpoint found the changes. A checkpoint cannot tell the run's changes from outside edits.
	scope    *Scope
	lastSlot int
	// at is the time of the lines that follow. latest is the time of the last change.
	at, latest int64
	sealed     bool
	// lastAlive is about when the run was last known to be in progress.
	lastAlive int64
}

func newChangeLog(run journal.Run) *changeLog {
	return &changeLog{
		run:       run,
		version:   1, // which has no line that says so
		at:        run.Started().UnixNano(),
		paths:     map[string][]*span{},
		folders:   map[string]bool{},
		rewritten: map[string]bool{},
		objects:   map[string]string{},
		repos:     map[string]*repoChanges{},
	}
}

// readLog reads a run's log. It returns nil if the run has none.
func readLog(run journal.Run) (*changeLog, error) {
	c := newChangeLog(run)
	err := journal.ReadLines(runlog.LogFile(run), func(head, text string) {
		c.apply(head, strings.Clone(text)) // or the whole line stays in memory
	})
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if c.version > formatVersion {
		return nil, fmt.Errorf("run %s was saved by a later Cordon; use that one", run.ID)
	}
	if c.lastAlive == 0 {
		c.lastAlive = hostfs.Lstat(runlog.LogFile(run)).Modified
	}
	return c, nil
}

// line is a line of a log or a manifest.
type line struct{ head, text string }

// began returns when the run first changed a path.
func (c *changeLog) began() int64 {
	first := c.latest
	for _, spans := range c.paths {
		first = min(first, spans[0].at)
	}
	return first
}

// last returns a path's latest span, or nil.
func (c *changeLog) last(name string) *span {
	if spans := c.paths[name]; len(spans) > 0 {
		return spans[len(spans)-1]
	}
	return nil
}

// apply adds one line's meaning to the log. It ignores a line that it does not understand.
func (c *changeLog) apply(head, text string) {
	word, fields, _ := strings.Cut(head, " ")
	switch word {
	case "version":
		c.version, _ = strconv.Atoi(text)
	case "at":
		c.at, _ = strconv.ParseInt(text, 10, 64)
		c.latest = max(c.latest, c.at)
	case "before":
		if s, slot, ok := parseState(fields); ok {
			s.slot = c.noteSlot(slot)
			c.paths[text] = append(c.paths[text], &span{before: s, at: c.at})
			noteSize(len(c.paths))
		}
	case "after", "result", "again", "restoring", "drop":
		c.applyToSpan(word, fields, text)
	case "folder":
		c.folders[text] = c.folders[text] || fields == "lost"
	case "rewritten":
		c.rewritten[text] = true
	case "intact":
		delete(c.rewritten, text)
	case "object":
		c.objects[text] = c.noteSlot(fields)
	case "repo", "was", "now":
		c.applyToRepo(word, fields, text)
	case "root", "skip", "all":
		c.applyToScope(word, text)
	case "alive":
		c.lastAlive, _ = strconv.ParseInt(text, 10, 64)
	case "sealed":
		c.sealed = true
	}
}

// noteSlot marks a slot as used, and returns a copy of its name that does not keep the whole line in memory.
func (c *changeLog) noteSlot(slot string) string {
	if number, err := strconv.Atoi(slot); err == nil {
		c.lastSlot = max(c.lastSlot, number)
	}
	return strings.Clone(slot)
}

func (c *changeLog) applyToSpan(word, fields, name string) {
	last := c.last(name)
	if last == nil {
		return
	}
	switch word {
	case "after":
		if s, digest, ok := parseState(fields); ok {
			s.digest = strings.Clone(digest)
			last.after, last.ended = s, true
		}
	case "result":
		last.after.slot = c.noteSlot(fields)
	case "again":
		last.ended = false
	case "restoring":
		last.restoring = true
	case "drop":
		c.setSpans(name, c.paths[name][:len(c.paths[name])-1])
	}
}

func (c *changeLog) setSpans(name string, spans []*span) {
	if len(spans) == 0 {
		delete(c.paths, name)
	} else {
		c.paths[name] = spans
	}
}

func (c *changeLog) applyToScope(word, text string) {
	if c.scope == nil {
		c.scope = new(Scope)
	}
	switch word {
	case "root":
		c.scope.Roots = append(c.scope.Roots, text)
	case "skip":
		c.scope.Skip = append(c.scope.Skip, text)
	case "all":
		c.scope.All = true
	}
}

func sortedKeys[T any](table map[string]T) []string { return slices.Sorted(maps.Keys(table)) }

func atLine(when int64) line { return line{"at", strconv.FormatInt(when, 10)} }

func folderLine(folder string, isLost bool) line {
	if isLost {
		return line{"folder lost", folder}
	}
	return line{"folder", folder}
}

// eachLine emits the fewest lines that describe the same log.
func (c *changeLog) eachLine(emit func(line)) {
	emit(line{"version", strconv.Itoa(formatVersion)})
	if c.scope != nil {
		c.scope.eachLine(emit)
	}
	for _, name := range sortedKeys(c.paths) {
		for _, s := range c.paths[name] {
			emit(atLine(s.at))
			emit(line{s.before.format("before", s.before.slot), name})
			if s.ended {
				emit(line{s.after.format("after", s.after.digest), name})
			}
			if s.after.slot != "" {
				emit(line{"result " + s.after.slot, name})
			}
			if s.restoring {
				emit(line{"restoring", name})
			}
		}
	}
	for folder, isLost := range c.folders {
		emit(folderLine(folder, isLost))
	}
	for slot := range c.rewritten {
		emit(line{"rewritten", slot})
	}
	for name, slot := range c.objects {
		emit(line{"object " + slot, name})
	}
	for _, repo := range c.repos {
		repo.eachLine(emit)
	}
	emit(atLine(max(c.latest, c.at)))
	emit(line{"alive", strconv.FormatInt(c.lastAlive, 10)})
	if c.sealed {
		emit(line{"sealed", ""})
	}
}

// savedFile returns the path of a slot's content. The file exists only if the content was saved.
func (c *changeLog) savedFile(slot string) string {
	name := savedDir(c.run) + "/" + slot
	if isDigest(slot) && hostfs.Lstat(name).Mode == 0 {
		return contentsDir(c.run.RecordsDir) + "/" + slot // the checkpoint is not sealed, so only the cache has it
	}
	return name
}

// isDigest reports whether a slot is named by its content's digest, as a checkpoint's are, and not by a number.
func isDigest(slot string) bool { return len(slot) == 64 }

// saved returns a logged state as a version. That has a source only if the saved content exists, and is intact.
func (c *changeLog) saved(name string, s state) *version {
	v := &version{state: s, name: name}
	if s.slot == "" {
		return v
	}
	file := c.savedFile(s.slot)
	info := hostfs.Lstat(file)
	isWhole := s.Size == unknownSize || info.Size == s.Size
	// A file that was saved by a link can still be written, through an open descriptor or another name.
	isLinked := inodeOf(info) == inodeOf(s.Info)
	isSpoilt := isLinked && s.Size != unknownSize && info.Modified != s.Modified && !c.isObject(name)
	if info.Mode != 0 && isWhole && !isSpoilt {
		v.source, v.isSaved = file, true
	}
	if isDigest(s.slot) && !isIndexName(name) {
		v.digest = s.slot
	}
	return v
}
