// Package held stores the writes to protected paths that wait for `cordon review`.
//
// A workspace has one Store, with at most one Write for each path. A later write to the path replaces the earlier one.
// index.go keeps git from taking the file that stayed on the host for an edit. Callers hold the workspace's lock.
package held

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// The limits of a Store.
const (
	MaxFile   = gitrepo.MaxObject
	MaxWrites = 10_000
	MaxBytes  = 256 << 20
)

// Folder is the Store's name in a records folder.
const Folder = "held"

// Write is one held change.
type Write struct {
	// Path is a real path.
	Path string
	// File is what the command left there. It does not exist if the command deleted the path.
	File
	// Base is the Digest of the host's file when the write was held.
	Base string
	// Config is that file's content if it is a git config, whose changes are applied setting by setting.
	Config []byte
	// IsConfig says that it is one.
	IsConfig bool
	// Reason says what the host does with the path, and why the content did not pass.
	Reason string
	// IsRefused means that only git may have this write held, as the policy refuses the path to other programs.
	IsRefused bool
	// Run names the record of the run that wrote it, or is "".
	Run string
	// Checkout is set if git has written the path, so that its index may differ from the file that stayed.
	Checkout Checkout
	// IsGits says that git wrote this very content, and no other program has since.
	IsGits bool
	// inIndex is what git's index had of the write when Cordon last looked.
	inIndex IndexState

	// wasListed says that git's index has listed the path since the write.
	wasListed bool
	// isGone marks a write that was applied or dropped. It stays in the Store until its index has been put right.
	isGone bool
}

// Checkout names the work tree in which git wrote a held file.
type Checkout struct{ Top, GitDir string }

// Store is the held writes of one workspace. It is not safe for concurrent use.
type Store struct {
	files journal.Files // nil if the workspace has no records folder

	// These cache the folder, for as long as its stamp stays.
	listed journal.Stamp
	byPath map[string]summary

	news []string // see TakeNews
}

// summary is a Write without its contents.
type summary struct {
	checkout Checkout
	size     int
	isGone   bool
}

// Open reads nothing yet.
func Open(recordsDir string) *Store { return In(journal.FilesIn(recordsDir)) }

// In is Open for any Files.
func In(files journal.Files) *Store { return &Store{files: files} }

// FileOf returns the file of the write at a path, as journal.Files names it.
func FileOf(name string) string {
	sum := sha256.Sum256([]byte(name))
	return Folder + "/" + hex.EncodeToString(sum[:16])
}

// load returns nil if a file does not hold a write.
func (s *Store) load(file string) *Write {
	if s.files == nil {
		return nil
	}
	lines, err := s.files.Read(file, 0)
	if err != nil {
		return nil
	}
	return Parse(lines)
}

// Refresh notices what other runs have held or dropped.
func (s *Store) Refresh() {
	var stamp journal.Stamp
	if s.files != nil {
		stamp = s.files.Stamp(Folder)
	}
	if s.byPath != nil && stamp == s.listed {
		return
	}
	s.listed, s.byPath = stamp, map[string]summary{}
	if stamp == (journal.Stamp{}) {
		return
	}
	for _, base := range s.files.List(Folder) {
		file := Folder + "/" + base
		if w := s.load(file); w != nil && FileOf(w.Path) == file {
			s.byPath[w.Path] = w.summary()
		}
	}
}

func (w *Write) summary() summary { return summary{w.Checkout, len(w.Data) + len(w.Config), w.isGone} }

// cached returns the summaries as they were at the last Refresh, with this Store's own changes since.
func (s *Store) cached() map[string]summary {
	if s.byPath == nil {
		s.Refresh()
	}
	return s.byPath
}

// Get returns the write that is held at a path, or nil. For any other path it makes no system call.
func (s *Store) Get(name string) *Write {
	if known, found := s.cached()[name]; !found || known.isGone {
		return nil
	}
	return s.Peek(name)
}

// Beneath returns the paths at or beneath dir that have a held write, sorted.
func (s *Store) Beneath(dir string) (names []string) {
	for name, known := range s.cached() {
		if !known.isGone && paths.Within(name, dir) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// ErrNoStore is Put's error for a run that has no records folder.
var ErrNoStore = errors.New("no state directory is in reach")

func errFull() error {
	return fmt.Errorf("at most %d writes or %d MiB can be held; run `cordon review`", MaxWrites, MaxBytes>>20)
}

// Put holds a write, in place of any at its path.
func (s *Store) Put(w *Write) error {
	if s.files == nil {
		return ErrNoStore
	}
	s.Refresh()
	if w.Checkout == (Checkout{}) {
		w.Checkout = s.byPath[w.Path].checkout // the index still has to be kept right
	}
	if err := s.checkRoom(w); err != nil {
		return err
	}
	if err := s.Keep(w); err != nil {
		return err
	}
	s.listed, s.byPath[w.Path] = s.files.Stamp(Folder), w.summary()
	return nil
}

func (s *Store) checkRoom(w *Write) error {
	count, size := 1, w.summary().size
	for name, known := range s.byPath {
		if name != w.Path {
			count++
			size += known.size
		}
	}
	if !w.isGone && (count > MaxWrites || size > MaxBytes) {
		return errFull()
	}
	return nil
}

// Drop forgets the write at a path, if there is one. Settle must follow, to put git's index right.
func (s *Store) Drop(name string) error {
	known, found := s.cached()[name]
	switch {
	case !found || known.isGone:
		return nil
	case known.checkout != Checkout{}:
		return s.Put(&Write{Path: name, isGone: true})
	}
	return s.remove(name)
}

func (s *Store) remove(name string) error {
	s.Refresh()
	if err := s.files.Remove(FileOf(name)); err != nil {
		return err
	}
	s.listed = s.files.Stamp(Folder)
	delete(s.byPath, name)
	return nil
}

// Move follows the rename of a folder: the writes beneath it are then held at their new paths.
func (s *Store) Move(from, to string) (err error) {
	moved := func(name string) string {
		if rest, isWithin := strings.CutPrefix(name+"/", from+"/"); isWithin {
			return strings.TrimSuffix(to+"/"+rest, "/")
		}
		return name
	}
	for _, name := range slices.Sorted(maps.Keys(s.cached())) {
		if !strings.HasPrefix(name, from+"/") {
			continue
		}
		w := s.load(FileOf(name))
		if w == nil {
			continue
		}
		w.Path = moved(name)
		w.Checkout = Checkout{moved(w.Checkout.Top), moved(w.Checkout.GitDir)}
		if putErr := s.Put(w); putErr != nil {
			err = putErr
		} else if !paths.Within(w.Checkout.Top, to) {
			err = errors.Join(err, s.Drop(name)) // the work tree has stayed, and its index still lists the old path
		} else {
			err = errors.Join(err, s.remove(name))
		}
	}
	return err
}

// TakeNews returns the paths whose writes the user must be told of, although no command has just written them.
func (s *Store) TakeNews() []string {
	news := s.news
	s.news = nil
	return news
}

// Message tells the supervisor that the write is held.
func (w *Write) Message() *link.Message {
	reason := w.Reason
	switch {
	case w.Checkout.Top == "" || !w.Exists():
	case w.inIndex == Staged:
		reason += "; git has the new version, and the work tree does not"
	case w.inIndex == Conflicted:
		reason += "; it has a conflict that your file does not show, so git makes no commit until you review it"
	default:
		reason += "; git's index does not have it, so a commit would lack it"
	}
	return link.NewRefused(link.HeldWrite, w.Path, reason)
}
