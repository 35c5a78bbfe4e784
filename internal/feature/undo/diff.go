package undo

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/undo/derived"
)

const maxDiffed = 8 << 20

// File is one changed file, as `diff --stat` has it.
type File struct {
	Path string
	// Status is "added", "deleted" or "modified".
	Status string
	// Added and Deleted count lines.
	Added, Deleted int
	Binary         bool
	// Note says why the lines cannot be counted.
	Note string
}

// Hider takes the secrets out of two versions of the file at a path, if the old one has any.
type Hider func(name string, old, data []byte) (oldShown, shown []byte)

// Diff writes the changes as git would, sources first, with control characters escaped. It leaves out git's own
// files, except its settings.
func (set *Set) Diff(out io.Writer, hide Hider) error {
	hide = set.onBothSides(hide)
	for name := range set.pathsToDiff() {
		if _, text := set.diffPath(name, hide); text != "" {
			if _, err := io.WriteString(out, printable.Lines(text)); err != nil {
				return err
			}
		}
	}
	return nil
}

// onBothSides extends a Hider to secrets that only the new version has, as when a file has moved with its folder. What
// a sandbox has written itself stays visible: it is no secret from a command, and may be code.
func (set *Set) onBothSides(hide Hider) Hider {
	if hide == nil || len(set.logs) == 0 {
		return hide
	}
	memory := journal.NewMemory(set.logs[0].run.RecordsDir)
	return func(name string, old, data []byte) (oldShown, shown []byte) {
		oldShown, shown = hide(name, old, data)
		if !bytes.Equal(shown, data) {
			return oldShown, shown
		}
		alone, _ := hide(name, data, nil)
		if bytes.Equal(alone, data) || memory.IsWritten(name, data) {
			return oldShown, data
		}
		return oldShown, alone
	}
}

// Stat lists the files that Diff shows. Files in derived folders are only counted, unless paths were chosen.
func (set *Set) Stat() (files []File, folders []journal.Folder) {
	var inFolders []string
	for name, isDerived := range set.pathsToDiff() {
		if isDerived && set.only == nil {
			if set.isListed(name) {
				inFolders = append(inFolders, name)
			}
		} else if file, text := set.diffPath(name, nil); text != "" {
			files = append(files, file)
		}
	}
	_, folders = Arrange(inFolders, set.Workspace)
	return files, folders
}

// Notes says what Diff cannot show of the files.
func (set *Set) Notes() (notes []string) {
	for _, folder := range set.unsavedFolders() {
		if !derived.IsCache(folder) {
			notes = append(notes, set.relative(folder)+": "+unsavedFolder)
		}
	}
	for _, name := range set.names {
		if len(set.paths[name]) > 1 && !set.isGitInternal(name) && set.earliestUndoable(name) > 0 {
			notes = append(notes, set.relative(name)+": it was also edited from outside in that time")
		}
	}
	for _, left := range append(set.Gaps, set.Passed...) {
		notes = append(notes, left.What+": "+left.Why)
	}
	return append(notes, set.heldNotes()...)
}

// pathsToDiff yields the paths to compare, each with whether it is in a derived folder. Such paths come last.
func (set *Set) pathsToDiff() iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		var finder derived.Finder
		for _, wanted := range []bool{false, true} {
			for _, name := range set.names {
				isDerived := folderAround(&finder, set.Workspace, name) != ""
				if isDerived == wanted && (!set.isGitInternal(name) || set.isSetting(name)) && !yield(name, isDerived) {
					return
				}
			}
		}
	}
}

// isSetting reports whether a file of git's is one that people edit, and so want to see in a diff.
func (set *Set) isSetting(name string) bool {
	inside := strings.TrimPrefix(name, dotGitAround(name)+"/")
	return inside == "info/attributes" || (!set.wasCreated(name) && (inside == "config" || inside == "info/exclude"))
}

// diffPath returns the summary and the diff of one path. The text is "" for a path that is as it was. hide may be
// nil.
func (set *Set) diffPath(name string, hide Hider) (file File, text string) {
	steps := set.paths[name]
	first, last := steps[0], steps[len(steps)-1]
	before, after := set.before(name, first), set.after(name, last)
	now, err := current(name)
	if last.ended {
		after = set.locate(after, now)
	} else {
		after = now
	}
	if len(steps) > 1 && after.sameAs(before) {
		before = set.before(name, steps[set.earliestUndoable(name)]) // the runs may have wiped out an outside edit
	}
	isLost := before.hasContent() && before.source == ""
	// A small file is about to be read anyway, so do not compute a digest to see whether it differs.
	isText := after == now && now.isFile() && now.Mode == before.Mode && max(now.Size, before.Size) <= maxDiffed
	if err == nil && !isLost && !isText && (after.sameAs(before) || now.sameAs(before)) {
		return file, ""
	}

	file = File{Path: set.relative(name), Status: "modified"}
	oldName, newName := label("a", file.Path), label("b", file.Path)
	text = "diff --git " + oldName + " " + newName + "\n"
	switch {
	case !before.exists():
		text += fmt.Sprintf("new file mode %06o\n", shownMode(after.state))
		file.Status, oldName = "added", "/dev/null"
	case !after.exists():
		text += fmt.Sprintf("deleted file mode %06o\n", shownMode(before.state))
		file.Status, newName = "deleted", "/dev/null"
	case before.Mode != after.Mode:
		text += fmt.Sprintf("old mode %06o\nnew mode %06o\n", shownMode(before.state), shownMode(after.state))
	}
	switch {
	case err != nil:
		file.Note = "Cannot be read: " + err.Error()
	case (!before.exists() || !after.exists()) && (before.isDir() || after.isDir()):
		return file, "" // the files in the folder are listed instead
	case isLost:
		file.Note = "Its old content was not saved"
	case after.hasContent() && after.source == "":
		file.Note = "It has changed since the run, so the run's content is gone"
	default:
		body := hunks(&file, before, after, oldName, newName, hide)
		if body == "" && isText {
			return file, ""
		}
		if body == "" && before.exists() && after.exists() {
			file.Note = fmt.Sprintf("mode %o to %o", before.Mode&0o7777, after.Mode&0o7777)
		}
		return file, text + body
	}
	return file, text + file.Note + "\n"
}

// locate finds the content that a run left: in the workspace, or saved by a later run.
func (set *Set) locate(after, now *version) *version {
	if after.sameAs(now) {
		return now
	}
	inOldMode := *now
	inOldMode.Mode = after.Mode
	if now.isFile() && after.isFile() && after.sameAs(&inOldMode) {
		return &inOldMode
	}
	if found := set.findLater([]string{after.name}, after.sameAs); found != nil {
		return found
	}
	return after
}

// hunks returns the body of a diff, and counts its lines in file.
func hunks(file *File, before, after *version, oldName, newName string, hide Hider) string {
	if before.Kind() == after.Kind() && before.Mode != after.Mode {
		withOldMode := *after
		withOldMode.Mode = before.Mode
		if withOldMode.sameAs(before) {
			return ""
		}
	}
	old, oldErr := before.read(maxDiffed)
	data, err := after.read(maxDiffed)
	if err == nil && oldErr == nil && bytes.Equal(old, data) {
		return ""
	}
	if hide != nil && (before.isFile() || after.isFile()) {
		old, data = hide(after.name, old, data)
	}
	if errors.Join(err, oldErr) != nil || bytes.IndexByte(old, 0) >= 0 || bytes.IndexByte(data, 0) >= 0 {
		file.Binary = true
		return "Binary files " + oldName + " and " + newName + " differ\n"
	}
	_, text, _ := strings.Cut(string(diff.Diff(oldName, old, newName, data)), "\n")
	_, lines, _ := strings.Cut(text, "\n@@")
	file.Added, file.Deleted = strings.Count(lines, "\n+"), strings.Count(lines, "\n-")
	return text
}

// shownMode returns a mode as git shows it: a link has no permissions.
func shownMode(s state) uint32 {
	if s.Kind() == unix.S_IFLNK {
		return unix.S_IFLNK
	}
	return s.Mode
}

// label returns a file's name for the header of a diff, quoted if it has control characters.
func label(side, name string) string {
	if name = side + "/" + strings.TrimPrefix(name, "/"); printable.Line(name) != name {
		return strconv.Quote(name)
	}
	return name
}
