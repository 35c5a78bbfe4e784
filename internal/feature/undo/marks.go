package undo

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

// The index that an undo brings back may mark a file skip-worktree for a write that is no longer held, as a later
// checkout or a review has done away with it. Such a mark would hide the file from git for good.

// mark is an index entry that had the skip-worktree bit before the runs, at a path where a write has been held.
type mark struct {
	name     string
	record   journal.HeldWrite
	checkout held.Checkout
	// now is the entry that the undo has left.
	now gitrepo.Staged
}

// earlierMarks returns the marks in each index that the runs changed.
func (u *attempt) earlierMarks() (marks []mark) {
	if !slices.ContainsFunc(u.names, isIndexName) {
		return nil
	}
	everHeld := u.everHeld()
	byCheckout := map[held.Checkout][]string{}
	for _, name := range sortedKeys(everHeld) {
		checkout := checkoutAround(name)
		if u.paths[checkout.GitDir+"/index"] != nil {
			byCheckout[checkout] = append(byCheckout[checkout], strings.TrimPrefix(name, checkout.Top+"/"))
		}
	}
	for checkout, rels := range byCheckout {
		for _, entry := range u.onceSkipped(checkout.GitDir, rels) {
			name := checkout.Top + "/" + entry.Path
			marks = append(marks, mark{name, everHeld[name], checkout, entry})
		}
	}
	return marks
}

// everHeld returns what the workspace's records say was held, by real path.
func (u *attempt) everHeld() map[string]journal.HeldWrite {
	writes := map[string]journal.HeldWrite{}
	for _, run := range slices.Backward(journal.Runs(u.Runs[0].RecordsDir)) {
		record, _ := run.Record()
		for _, write := range record.Held {
			name := write.Path
			if !path.IsAbs(name) {
				name = u.Workspace + "/" + name
			}
			writes[name] = write
		}
	}
	return writes
}

func checkoutAround(name string) held.Checkout {
	for _, top := range slices.Backward(ancestors(name)) {
		if hostfs.Lstat(top+"/.git").Mode != 0 {
			return held.Checkout{Top: top, GitDir: gitrepo.GitDir(top)}
		}
	}
	return held.Checkout{}
}

// onceSkipped returns the present entries, among some paths, that were marked just as they are before the runs.
func (u *attempt) onceSkipped(gitDir string, rels []string) []gitrepo.Staged {
	name := gitDir + "/index"
	repo := gitrepo.Open(gitrepo.CommonDir(gitDir))
	defer repo.Close()
	entriesOf := func(index *version) []gitrepo.Staged {
		data, _ := index.read(gitrepo.MaxIndex)
		entries, _ := repo.IndexEntries(gitDir, data, rels) // an index that cannot be read has no marks to mend
		return entries
	}
	now, _ := current(name)
	before := entriesOf(u.before(name, u.paths[name][0]))
	return slices.DeleteFunc(entriesOf(now), func(entry gitrepo.Staged) bool {
		entry.IsSkipped = true
		return !slices.Contains(before, entry)
	})
}

// mendMark holds the index's version again if the work tree still has an older one of git's. Otherwise the mark goes.
func (u *attempt) mendMark(store *held.Store, m mark) error {
	if store.Get(m.name) != nil {
		return nil
	}
	repo := gitrepo.Open(gitrepo.CommonDir(m.checkout.GitDir))
	defer repo.Close()
	onHost, err := held.ReadPath(m.name)
	isUsersOwn := err != nil || (onHost.Exists() && !slices.ContainsFunc(repo.BlobIDs(onHost.Data), repo.IsStored))
	kind, data := repo.Object(m.now.ID)
	staged := held.File{Mode: m.now.Mode, Data: data}
	if staged.IsLink() {
		staged.Mode = unix.S_IFLNK | 0o777
	}
	if isUsersOwn || kind != "blob" || onHost.Equal(staged) {
		return store.Unmark(m.name, m.checkout)
	}
	return u.holdAgain(store, &held.Write{
		Path: m.name, File: staged, Base: onHost.Digest(),
		Reason: m.record.Reason, IsRefused: m.record.Refused, Checkout: m.checkout, IsGits: true,
	})
}
