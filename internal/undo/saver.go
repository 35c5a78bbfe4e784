package undo

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/derived"
	"github.com/cordon/cordon/internal/hostfs"
	"github.com/cordon/cordon/internal/journal"
	"github.com/cordon/cordon/internal/link"
	"github.com/cordon/cordon/internal/policy/lexicon"
)

// Scope says what is saved.
type Scope struct {
	Workspace string
	// Roots are the places that the run can write to. Only folders beneath one can count as derived.
	Roots []string
	// Skip has the places among them that are hidden, or are not the user's.
	Skip []string
	// All takes in dependency and build folders, and rewrites of any size.
	All bool
}

// ScopeOf reads a plan's rules.
func ScopeOf(rules []link.Rule, all bool) Scope {
	scope := Scope{All: all}
	for _, rule := range rules {
		switch rule.Kind {
		case link.Workspace:
			scope.Workspace = rule.Path
		case link.Guarded:
			scope.Roots = append(scope.Roots, rule.Path)
		case link.Unsaved:
			scope.Skip = append(scope.Skip, rule.Path)
		default:
		}
	}
	if scope.rootOf(scope.Workspace) != scope.Workspace {
		scope.Roots = append(scope.Roots, scope.Workspace) // it may lie in a folder that is named like a build's
	}
	return scope
}

func (s Scope) eachLine(emit func(line)) {
	for _, root := range s.Roots {
		emit(line{"root", root})
	}
	for _, skipped := range s.Skip {
		emit(line{"skip", skipped})
	}
	if s.All {
		emit(line{"all", ""})
	}
}

func (s Scope) skips(name string) bool {
	return slices.ContainsFunc(s.Skip, func(dir string) bool { return lexicon.Within(name, dir) })
}

// rootOf returns the innermost root that holds a path, or else the path.
func (s Scope) rootOf(name string) string {
	innermost := ""
	for _, root := range s.Roots {
		if lexicon.Within(name, root) && len(root) > len(innermost) {
			innermost = root
		}
	}
	if innermost == "" {
		return name
	}
	return innermost
}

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

// NewSaver takes a run with no shelf as one whose record found no room.
func NewSaver(run journal.Run, scope Scope) *Saver {
	return &Saver{
		changes: newChanges(run), Scope: scope, Started: time.Now().UnixNano(),
		contents: map[inode]*content{}, peers: map[inode][]string{}, open: map[string]bool{}, watches: repoWatches{},
	}
}

// openLog goes on with the run's log, if it has one.
func (s *Saver) openLog() error {
	if s.file != nil || s.isOffline {
		return nil
	} else if s.run.Shelf == "" {
		return unix.ENOSPC
	}
	earlier, err := readChanges(s.run)
	if err == nil {
		err = s.openSlots()
	}
	if err != nil {
		return err
	}
	file, err := journal.OpenLines(s.run.LogFile())
	if err != nil {
		return err
	}
	_ = file.Chmod(0o600) // whatever the umask of the command that init serves
	s.file = file
	keepReserve(s.run.Shelf)
	if earlier != nil {
		s.changes = earlier
	}
	return nil
}

func (s *Saver) openSlots() (err error) {
	if s.slots != nil {
		return nil
	}
	for _, dir := range []string{s.run.Dir(), savedDir(s.run)} {
		if err := unix.Mkdir(dir, 0o700); err == nil {
			_ = unix.Chmod(dir, 0o700) // whatever the umask of the command that init serves
		} else if !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	s.slots, err = os.Open(savedDir(s.run))
	return err
}

// write adds lines to the log, unless that fails. They are about what is yet to be done.
func (s *Saver) write(lines ...line) error {
	if len(lines) == 0 {
		return nil
	}
	lines = s.withVersion(lines)
	if err := s.flush(); err != nil {
		return err
	}
	s.buffer(lines)
	if err := s.flush(); err != nil {
		s.unwritten = nil
		return err
	}
	s.applyAll(lines)
	return nil
}

// note adds lines about what has been done. If there is no room for them, they go before the next.
func (s *Saver) note(lines ...line) {
	if len(lines) > 0 {
		lines = s.withVersion(lines)
		s.buffer(lines)
		s.applyAll(lines)
	}
	_ = s.flush()
}

func (s *Saver) withVersion(lines []line) []line {
	if s.version == formatVersion {
		return lines
	}
	return append([]line{{"version", strconv.Itoa(formatVersion)}}, lines...)
}

func (s *Saver) buffer(lines []line) {
	for i := 0; i < len(lines) && !s.isOffline; i++ {
		s.unwritten = append(s.unwritten, journal.FormatLine(lines[i].head, lines[i].text)...)
	}
}

func (s *Saver) flush() error {
	if len(s.unwritten) == 0 {
		return nil
	}
	written, err := s.file.Write(s.unwritten)
	s.unwritten = s.unwritten[written:]
	return err
}

func (s *Saver) applyAll(lines []line) {
	for _, l := range lines {
		s.apply(l.head, l.text)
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
	if last == nil || isEdited {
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
