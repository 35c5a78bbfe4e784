package undo

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/feature/undo/derived"
)

// Act says what is about to be done to a path.
type Act uint8

// The acts.
const (
	// Write makes the path, or opens it for writing.
	Write Act = iota
	// Remove takes the name away from its file: the file is deleted, or another file is renamed over it.
	Remove
	// Move renames the file.
	Move
	// Adjust changes its mode, owner or attributes, or gives it one more name.
	Adjust
	// Touch sets its times.
	Touch
)

// Saver saves paths before they change. It creates nothing on disk until the first change. It is not safe for
// concurrent use.
type Saver struct {
	// Mounts has, for a Saver inside a sandbox, a descriptor on each root as the host has it mounted.
	// A hard link cannot be made from one mount to another.
	Mounts map[string]int
	// Disguised is nil outside a sandbox. It has the files that were masked at the start.
	Disguised map[string]bool
	// Started is when the run began, by the clock that gives files their times.
	Started int64
	// OnLarge, if set, is called once the log has very many paths. See SpareMemory.
	OnLarge func()

	*changeLog
	Scope
	finder derived.Finder

	// file is the open log.
	file *os.File
	// unwritten has the lines that could not be written to the log yet.
	unwritten []byte
	// slots is the open folder of saved files.
	slots *os.File
	// isInMemory keeps new lines out of the log's file. It is set when the log will be rewritten, or only read.
	isInMemory bool
	// isReadOnly also stops the Saver from saving more files.
	isReadOnly bool
	// until is the time after which a change is not the run's. It is 0 while the run is in progress.
	until int64

	// originals tracks the files that are not saved yet, or that may still change under another name.
	originals map[inode]*original
	// otherNames has the settled paths of each file that has several hard links.
	otherNames map[inode][]string
	// unsettled has the paths whose result is not logged yet. The value is false if that must wait for Close.
	unsettled map[string]bool
	// acts has the paths of the change that is under way, between Before and After.
	acts    []pendingAct
	watches repoWatches
}

type pendingAct struct {
	name string
	act  Act
	// linked is set if the file was saved by a hard link for this act.
	linked *original
}

// NewSaver returns a Saver for a run. A run with no records folder counts as one whose record found no room on the
// disk, so every attempt to save fails with ENOSPC.
func NewSaver(run journal.Run, scope Scope) *Saver {
	return &Saver{
		Started:    time.Now().UnixNano(),
		changeLog:  newChangeLog(run),
		Scope:      scope,
		originals:  map[inode]*original{},
		otherNames: map[inode][]string{},
		unsettled:  map[string]bool{},
		watches:    repoWatches{},
	}
}

// Before saves as much of a path as an act would destroy. info is the zero value for a path that is absent.
// If Before fails, the act must not be done. Either way, the caller must call After.
func (s *Saver) Before(name string, info hostfs.Info, act Act) error {
	info = s.unmasked(name, info)
	// Even in a derived folder, a hard link may lead to one of the user's files.
	writesSharedFile := act == Write && info.Kind() == unix.S_IFREG && info.Links > 1
	if writesSharedFile || s.last(name) != nil {
		return s.saveBefore(name, info, act, "")
	}
	return s.saveBefore(name, info, act, s.derivedFolder(name))
}

// BeforeMove is Before for a file or a folder that is about to be renamed. Changes in derived folders are not saved,
// so it takes care at their borders. A large file that enters such a folder is saved as if it were deleted. A file
// that is older than the run is saved as it leaves one.
func (s *Saver) BeforeMove(name, to string, info hostfs.Info) error {
	info = s.unmasked(name, info)
	isEntering := s.derivedFolder(to) != ""
	switch {
	case isEntering && info.Size > MaxRewritten:
		return s.Before(name, info, Remove)
	case !isEntering && info.Changed < s.Started:
		return s.saveBefore(name, info, Move, "")
	}
	return s.Before(name, info, Move)
}

// derivedFolder returns the derived folder around a path, or "" if changes to the path are to be saved.
func (s *Saver) derivedFolder(name string) string {
	if s.All {
		return ""
	}
	folder := s.finder.Around(s.rootOf(name), name)
	if folder != "" && len(s.newGitDirs(nil, folder)) > 0 {
		return "" // this is a branch in a bare repository, which only has a derived folder's name
	}
	return folder
}

// saveBefore does the work of Before. folder is the derived folder around the path, or "" to save the path.
func (s *Saver) saveBefore(name string, info hostfs.Info, act Act, folder string) error {
	if s.skips(name) {
		return nil
	}
	err := s.openLog()
	if folder != "" {
		if err == nil {
			s.logUnsaved(folder, info, act)
		}
		// The file may have been moved here from outside the folder, or have a hard link there.
		return s.saveIfTracked(name, info, act)
	}
	if err != nil {
		return err
	}
	if err := s.findRepos(name); err != nil {
		return err
	}
	if act == Touch && s.isObject(name) {
		return nil // git touches an object to mark it as in use
	}
	if err := s.beforeGit(name, info, act); err != nil {
		return err
	}
	s.acts = append(s.acts, pendingAct{name: name, act: act})
	last := s.last(name)
	// A path that differs from the run's last result has had an outside edit, which must be saved too.
	isEdited := last != nil && last.ended && !last.after.isUntouched(info)
	if isEdited && inodeOf(last.after.Info) == inodeOf(info) {
		delete(s.originals, inodeOf(info))
	}
	// A reftable that the run made is saved too, as a tables.list that the user's git wrote may name it.
	isOwnTable := last != nil && last.ended && act == Remove && info.Mode != 0 && s.isTable(name)
	if last == nil || isEdited || isOwnTable {
		err = s.beginSpan(name, info, act)
	} else {
		err = errors.Join(s.saveIfTracked(name, info, act), s.reopen(name))
	}
	if err == nil {
		s.unsettled[name] = true
	}
	return err
}

// logUnsaved logs that a derived folder has unsaved changes, and whether a file that is older than the run was
// lost there. It cannot fail, so that even a full disk does not stop a build.
func (s *Saver) logUnsaved(folder string, info hostfs.Info, act Act) {
	isLost := info.Kind() == unix.S_IFREG && info.Changed < s.Started && (act == Write || act == Remove)
	if wasLost, isNoted := s.folders[folder]; !isNoted || (isLost && !wasLost) {
		s.logAfter(folderLine(folder, isLost))
	}
}

// beginSpan saves a path's present state, and logs it as the start of a span.
func (s *Saver) beginSpan(name string, info hostfs.Info, act Act) error {
	before := state{Info: info}
	if known := s.originals[inodeOf(info)]; known != nil && before.isFile() {
		before = known.before // it may have changed since, under another name
	} else if before.hasContent() {
		before.slot = s.newSlot()
	}
	var err error
	if before.isFile() {
		if s.originals[inodeOf(info)] == nil {
			s.originals[inodeOf(info)] = &original{before: before}
		}
		err = s.saveIfTracked(name, info, act)
	} else if before.hasContent() {
		err = s.saveTarget(name, before.slot)
	}
	if err != nil {
		return err
	}
	return s.logBefore(s.now(), line{before.format("before", before.slot), name})
}

// now returns the line that gives the time to the next lines. For a run that is over, it repeats the log's last time.
func (s *Saver) now() line {
	if s.until != 0 {
		return atLine(s.at)
	}
	return atLine(time.Now().UnixNano())
}

// reopen logs that the run is changing a path again, after the path was settled.
func (s *Saver) reopen(name string) error {
	if last := s.last(name); last != nil && last.ended {
		if err := s.logBefore(s.now(), line{"again", name}); err != nil {
			return err
		}
		s.unsettled[name] = true
	}
	return nil
}

// After ends the change that Before announced. failed says that the change did not happen.
func (s *Saver) After(failed bool) {
	for _, done := range s.acts {
		if done.linked != nil && failed {
			s.unlinkIfStill(done.name, done.linked)
		}
		// Settle refs and the index at once. The user's next git command may follow immediately, and its changes
		// must not be taken for the run's.
		_, isOpen := s.unsettled[done.name]
		role := s.roleAt(done.name)
		if isOpen && (role == refFile || role == indexFile) && done.act != Write {
			s.settle([]string{done.name})
		}
	}
	s.acts = s.acts[:0]
}
