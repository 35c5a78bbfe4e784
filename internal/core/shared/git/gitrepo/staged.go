package gitrepo

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"slices"
)

// maxStagedBytes bounds the memory of a list of Staged, and allows about a million and a half.
const maxStagedBytes = 256 << 20

// Staged is content that an index holds for a path. With ModeTree it is a whole folder, whose path has no final
// slash, and is "" for the top.
type Staged struct {
	Path string
	Entry
	// Stage is 0, or 1 to 3 for the sides of a conflict.
	Stage int
	// IsSkipped is the skip-worktree bit.
	IsSkipped bool
}

// stagedPath is the path, without the slash that ends a sparse folder's.
func (e *IndexEntry) stagedPath() []byte {
	if canonicalMode(e.Mode) == ModeTree {
		return bytes.TrimSuffix(e.Path, []byte("/"))
	}
	return e.Path
}

func (e *IndexEntry) staged() Staged {
	entry := Entry{canonicalMode(e.Mode), string(e.ID)}
	return Staged{string(e.stagedPath()), entry, e.stage(), Marks(e.Flags)&SkipWorktree != 0}
}

// stagedList stops growing past maxStagedBytes.
type stagedList struct {
	items []Staged
	size  int
}

func (l *stagedList) add(entry *IndexEntry) {
	const overhead = 100
	l.size += len(entry.Path) + overhead
	if l.size <= maxStagedBytes {
		l.items = append(l.items, entry.staged())
	}
}

// IndexEntries returns the entries of all stages that the index data has at the paths. It does not look into sparse
// folders.
func (r *Repo) IndexEntries(gitDir string, data []byte, paths []string) (found []Staged, err error) {
	index, err := r.parseIndex(gitDir, data, nil)
	if err != nil {
		return nil, err
	}
	err = index.visitPaths(paths, func(entry *IndexEntry, _ *cursor) { found = append(found, entry.staged()) })
	if err != nil {
		return nil, err
	}
	return found, nil
}

// visitPaths visits the entries at the paths. own is where an entry is stored, or nil if that is in the shared file.
func (x *wholeIndex) visitPaths(paths []string, visit func(entry *IndexEntry, own *cursor)) error {
	isWanted := map[string]bool{}
	for _, name := range paths {
		isWanted[name] = true
	}
	entries := x.entries()
	for entry := entries.next(); entry != nil; entry = entries.next() {
		switch {
		case !isWanted[string(entry.stagedPath())]:
		case entries.source == &entries.shared:
			visit(entry, nil)
		default:
			visit(entry, entries.source)
		}
	}
	return entries.err
}

// IndexChanges returns what the index data has and the index old lacks, by path, stage, mode and ID. That is all by
// which data could put new content in a commit or a checkout:
//
//   - entries, which for a split index are those that git sees after it has read the shared file from gitDir;
//   - sparse folders, and the cached trees that `git commit` takes in place of the entries, both with ModeTree;
//   - the sides of resolved conflicts, which `git checkout --merge` brings back, with their stages.
//
// An old index that is nil or cannot be read has nothing. It is an error if git could read data in another way.
func (r *Repo) IndexChanges(gitDir string, old, data []byte) ([]Staged, error) {
	now, err := r.parseIndex(gitDir, data, nil)
	if err != nil {
		return nil, err
	}
	before, err := r.parseIndex(gitDir, old, now)
	if err != nil {
		before = &wholeIndex{}
	}
	changes, err := now.changesSince(before)
	if err != nil && before.body != nil {
		return now.changesSince(&wholeIndex{}) // the fault may be in the old one
	}
	return changes, err
}

func (x *wholeIndex) changesSince(before *wholeIndex) ([]Staged, error) {
	var changes stagedList
	if err := changes.addEntries(before, x); err != nil {
		return nil, err
	}
	if err := changes.addRecords(before, x, treeExtension, scanCachedTrees); err != nil {
		return nil, err
	}
	resolvedAt := len(changes.items)
	if err := changes.addRecords(before, x, resolveUndoExtension, scanResolved); err != nil {
		return nil, err
	}
	if changes.size > maxStagedBytes {
		return nil, errIndexTooLarge
	}
	return append(changes.items[:resolvedAt], before.withoutConflicts(changes.items[resolvedAt:])...), nil
}

func (l *stagedList) addEntries(before, now *wholeIndex) error {
	olds, entries := before.entries(), now.entries()
	old := olds.next()
	for entry := entries.next(); entry != nil; entry = entries.next() {
		order := compareEntries(old, entry)
		for order < 0 {
			old = olds.next()
			order = compareEntries(old, entry)
		}
		if order > 0 || old.Mode != entry.Mode || !bytes.Equal(old.ID, entry.ID) {
			l.add(entry)
		}
		if order == 0 {
			old = olds.next()
		}
	}
	for old != nil {
		old = olds.next()
	}
	if olds.err != nil {
		return olds.err
	}
	return entries.err
}

// addRecords adds the records that an extension has now, and did not have before.
func (l *stagedList) addRecords(before, now *wholeIndex, name string, scan extensionScanner) error {
	old, data, idSize := before.extension(name), now.extension(name), now.start.idSize
	if len(data) == 0 || bytes.Equal(old, data) {
		return nil
	}
	// A digest keeps the memory small, however long the paths are.
	var text []byte
	digest := func(record *IndexEntry) [sha256.Size]byte {
		text = binary.BigEndian.AppendUint64(text[:0], uint64(record.Mode)<<32|uint64(record.Flags))
		text = append(append(text, record.ID...), record.Path...)
		return sha256.Sum256(text)
	}
	had := map[[sha256.Size]byte]bool{}
	if err := scan(old, idSize, func(record *IndexEntry) { had[digest(record)] = true }); err != nil {
		return err
	}
	return scan(data, idSize, func(record *IndexEntry) {
		if !had[digest(record)] {
			l.add(record)
		}
	})
}

// withoutConflicts drops the sides that the index has as entries. Resolving a conflict only moves them.
func (x *wholeIndex) withoutConflicts(sides []Staged) []Staged {
	if len(sides) == 0 {
		return nil
	}
	var paths []string
	for _, side := range sides {
		paths = append(paths, side.Path)
	}
	had := map[Staged]bool{}
	_ = x.visitPaths(paths, func(entry *IndexEntry, _ *cursor) { had[entry.staged()] = true })
	return slices.DeleteFunc(sides, func(side Staged) bool { return had[side] })
}
