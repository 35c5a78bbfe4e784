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
	// Remove takes the name from its file: it is deleted, or another file is renamed to it.
	Remove
	// Move gives the file another name instead.
	Move
	// Adjust changes its mode, owner or attributes, or gives it one more name.
	Adjust
	// Touch sets its times.
	Touch
)

// Saver saves paths before they change. It touches the disk only once one does. It is not safe for concurrent use.
type Saver struct {
	// Mounts has, for a Saver inside a sandbox, a descriptor on each root as the host has it mounted.
	// A hard link cannot be made from one mount to another.
	Mounts map[string]int
	// Started is when the run began, by the clock that gives files their times.
	Started int64
	// OnLarge, if set, is called once the log has very many paths. See SpareMemory.
	OnLarge func()

	*changes
	Scope
	finder derived.Finder

	file *os.File
	// unwritten is what the file lacks so far.
	unwritten []byte
	// slots is the open folder of saved files.
	slots *os.File
	// isOffline keeps lines in memory, where the log is about to be written anew, or only read.
	isOffline bool
	// isReadOnly also saves nothing more.
	isReadOnly bool
	// until, unless it is 0, is the time after which a change is not the run's.
	until int64

	// contents has the files that may yet change under another name, or that are not saved so far.
	contents map[inode]*content
	// peers has the known names of files with several.
	peers map[inode][]string
	// open has the paths whose result is yet to be noted: true for those that Settle should try.
	open map[string]bool
	// acts has the paths of the change that is under way.
	acts    []pendingAct
	watches repoWatches
}

type pendingAct struct {
	name string
	act  Act
	// linked is set if the act has had the file saved by a link.
	linked *content
}

// NewSaver takes a run with no records folder as one whose record found no room.
func NewSaver(run journal.Run, scope Scope) *Saver {
	return &Saver{
		changes: newChanges(run), Scope: scope, Started: time.Now().UnixNano(),
		contents: map[inode]*content{}, peers: map[inode][]string{}, open: map[string]bool{}, watches: repoWatches{},
	}
}

// Before saves a path as far as an act needs. info is the zero value for one that is absent.
// If it fails, the act must not be done. After must follow, either way.
func (s *Saver) Before(name string, info hostfs.Info, act Act) error {
	// A file that has another name may be one of the user's, wherever this name lies.
	if (act == Write && info.Kind() == unix.S_IFREG && info.Links > 1) || s.last(name) != nil {
		return s.before(name, info, act, "")
	}
	return s.before(name, info, act, s.derivedFolder(name))
}

// BeforeMove is Before for a file or a folder that is about to have another path. What was
// in a derived folder before the run is saved as it leaves, and what enters one is saved as if it were deleted.
func (s *Saver) BeforeMove(name, to string, info hostfs.Info) error {
	switch isEntering := s.derivedFolder(to) != ""; {
	case isEntering && info.Size > MaxRewritten:
		return s.Before(name, info, Remove)
	case !isEntering && info.Changed < s.Started:
		return s.before(name, info, Move, "")
	}
	return s.Before(name, info, Move)
}

func (s *Saver) derivedFolder(name string) string {
	if s.All {
		return ""
	}
	folder := s.finder.Around(s.rootOf(name), name)
	if folder != "" && len(s.newGitDirs(nil, folder)) > 0 {
		return "" // a bare repository's branch has that name
	}
	return folder
}

func (s *Saver) before(name string, info hostfs.Info, act Act, folder string) error {
	if s.skips(name) {
		return nil
	}
	err := s.openLog()
	if folder != "" {
		if err == nil {
			s.noteUnsaved(folder, info, act)
		}
		// Such a file may have come from outside the folder, or have a name there too.
		return s.secureKnown(name, info, act)
	} else if err != nil {
		return err
	}
	if err := s.findRepos(name); err != nil {
		return err
	} else if act == Touch && s.isObject(name) {
		return nil // git marks an object as in use
	}
	if err := s.beforeGit(name, info, act); err != nil {
		return err
	}
	s.acts = append(s.acts, pendingAct{name: name, act: act})
	last := s.last(name)
	isEdited := last != nil && last.ended && !last.after.isUntouched(info)
	if isEdited && inodeOf(last.after.Info) == inodeOf(info) {
		delete(s.contents, inodeOf(info))
	}
	// A table that the run made is saved too: a list of tables that the user's git wrote may name it.
	isOwnTable := last != nil && last.ended && act == Remove && info.Mode != 0 && s.isTable(name)
	if last == nil || isEdited || isOwnTable {
		err = s.beginSpan(name, info, act)
	} else {
		err = errors.Join(s.secureKnown(name, info, act), s.reopen(name))
	}
	if err == nil {
		s.open[name] = true
	}
	return err
}

// noteUnsaved does not stand in the way of a build, even on a full disk.
func (s *Saver) noteUnsaved(folder string, info hostfs.Info, act Act) {
	isLost := info.Kind() == unix.S_IFREG && info.Changed < s.Started && (act == Write || act == Remove)
	if wasLost, isNoted := s.folders[folder]; !isNoted || (isLost && !wasLost) {
		s.note(folderLine(folder, isLost))
	}
}

func (s *Saver) beginSpan(name string, info hostfs.Info, act Act) error {
	before := state{Info: info}
	if known := s.contents[inodeOf(info)]; known != nil && before.isFile() {
		before = known.before // it may have changed since, under another name
	} else if before.hasContent() {
		before.slot = s.newSlot()
	}
	var err error
	if before.isFile() {
		if s.contents[inodeOf(info)] == nil {
			s.contents[inodeOf(info)] = &content{before: before}
		}
		err = s.secureKnown(name, info, act)
	} else if before.hasContent() {
		err = s.saveTarget(name, before.slot)
	}
	if err != nil {
		return err
	}
	return s.write(s.now(), line{before.format("before", before.slot), name})
}

// now is the run's last moment, if that is over.
func (s *Saver) now() line {
	if s.until != 0 {
		return atLine(s.at)
	}
	return atLine(time.Now().UnixNano())
}

// reopen notes that the run changes a path again, after its result was noted.
func (s *Saver) reopen(name string) error {
	if last := s.last(name); last != nil && last.ended {
		if err := s.write(s.now(), line{"again", name}); err != nil {
			return err
		}
		s.open[name] = true
	}
	return nil
}

// After ends the change that Before was told of.
func (s *Saver) After(failed bool) {
	for _, done := range s.acts {
		if done.linked != nil && failed {
			s.unlinkIfStill(done.name, done.linked)
		}
		// The user's next git command may come at once, and must not pass for the run's.
		_, isOpen := s.open[done.name]
		if part := s.partAt(done.name); isOpen && (part == refFile || part == indexFile) && done.act != Write {
			s.settle([]string{done.name})
		}
	}
	s.acts = s.acts[:0]
}
