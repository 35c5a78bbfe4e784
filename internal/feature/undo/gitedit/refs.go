package gitedit

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Edit moves one ref. An empty value stands for a ref that does not exist.
type Edit struct{ Name, From, To string }

var errMoved = errors.New("it has just been moved again")

// SetRefs makes the edits in order, and returns an error or nil for each. An edit fails if the ref is no longer
// at From.
func (e Editor) SetRefs(edits []Edit) []error {
	store := gitrepo.OpenRefs(e.Dir)
	errs := make([]error, len(edits))
	if !store.IsReftable {
		for i, edit := range edits {
			errs[i] = e.setLoose(store, edit)
		}
		return errs
	}
	err := e.addTable(store, func(st *gitrepo.Stack, t *table) {
		for i, edit := range edits {
			if st.Refs[edit.Name] != edit.From {
				errs[i] = errMoved
				continue
			}
			t.setRef(edit.Name, edit.To)
			if entry, isLogged := e.reflogEntry(store, edit); isLogged {
				t.addLog(edit.Name, entry)
			}
		}
	})
	for i := range errs {
		errs[i] = cmp.Or(errs[i], err)
	}
	return errs
}

func zeroID(store *gitrepo.RefStore) string { return strings.Repeat("0", 2*store.IDSize) }

func (e Editor) reflogDetails() string {
	return fmt.Sprintf("Cordon <cordon@localhost> %d +0000\t%s", time.Now().Unix(), e.Message)
}

// reflogEntry returns the line to log for an edit of a branch or HEAD. The line keeps the old commit reachable.
func (e Editor) reflogEntry(store *gitrepo.RefStore, edit Edit) (entry gitrepo.LogEntry, isLogged bool) {
	commit := func(value string) string {
		if branch, isSymbolic := strings.CutPrefix(value, gitrepo.Symbolic); isSymbolic {
			value = gitrepo.OpenRefs(gitrepo.CommonDir(e.Dir)).Get(branch)
		}
		id := gitrepo.Ref{Name: edit.Name, Value: value}.Target()
		if gitrepo.Open(gitrepo.CommonDir(e.Dir)).Has(id) {
			return id
		}
		return ""
	}
	entry = gitrepo.LogEntry{
		From:    cmp.Or(commit(edit.From), zeroID(store)),
		To:      commit(edit.To),
		Details: e.reflogDetails(),
	}
	return entry, entry.To != "" && (edit.Name == gitrepo.Head || strings.HasPrefix(edit.Name, "refs/heads/"))
}

// setLoose edits a ref in a repository that keeps refs in files.
func (e Editor) setLoose(store *gitrepo.RefStore, edit Edit) error {
	if !gitrepo.IsRefName(edit.Name) {
		return errors.New("that is no ref's name")
	}
	err := e.Rewrite(edit.Name, 0, func([]byte) ([]byte, error) {
		if store.Get(edit.Name) != edit.From {
			return nil, errMoved
		}
		if edit.To == "" {
			return nil, e.removePacked(store, edit.Name)
		}
		if entry, isLogged := e.reflogEntry(store, edit); isLogged {
			// The ref must move even if its log cannot be written, as on a full disk.
			_ = e.Rewrite("logs/"+edit.Name, 0, func(old []byte) ([]byte, error) {
				return append(slices.Clip(old), entry.String()...), nil
			})
		}
		return []byte(edit.To + "\n"), nil
	})
	if err == nil && edit.To == "" {
		err = e.remove("logs/" + edit.Name)
		e.dropEmptyFolders(edit.Name)
	}
	return err
}

// dropEmptyFolders removes the folders of a deleted ref, as git could not create a ref with such a folder's name.
func (e Editor) dropEmptyFolders(name string) {
	rmdir := func(entry hostfs.Entry) error { return unix.Unlinkat(entry.Dir, entry.Name, unix.AT_REMOVEDIR) }
	for dir := path.Dir(name); strings.Count(dir, "/") > 1; dir = path.Dir(dir) {
		_ = hostfs.With(e.Dir+"/"+dir, true, rmdir)
		_ = hostfs.With(e.Dir+"/logs/"+dir, true, rmdir)
	}
}

// removePacked takes a ref out of packed-refs, where it would show again once its own file is gone.
func (e Editor) removePacked(store *gitrepo.RefStore, name string) error {
	if store.Packed()[name] == "" {
		return nil
	}
	return e.Rewrite(gitrepo.PackedRefs, 0, func(old []byte) ([]byte, error) {
		kept := []byte{}
		isDropped := false
		for line := range strings.Lines(string(old)) {
			if line[0] != '^' { // a line with ^ belongs to the tag before it
				isDropped = strings.HasSuffix(line, " "+name+"\n")
			}
			if !isDropped {
				kept = append(kept, line...)
			}
		}
		return kept, nil
	})
}

// SetStashes replaces the list of stashes with to, if the list still equals from. Both have the oldest first.
func (e Editor) SetStashes(from, to []gitrepo.Ref) error {
	store := gitrepo.OpenRefs(e.Dir)
	var log []gitrepo.LogEntry
	newest := ""
	for i, stash := range to {
		if stash.Value == gitrepo.Unlogged && i < len(to)-1 {
			stash.Value = e.reflogDetails() // the ref will no longer keep it alive
		}
		if stash.Value != gitrepo.Unlogged {
			previous := cmp.Or(newest, zeroID(store))
			log = append(log, gitrepo.LogEntry{From: previous, To: stash.Target(), Details: stash.Value})
		}
		newest = stash.Target()
	}
	if store.IsReftable {
		moved := errMoved
		err := e.addTable(store, func(st *gitrepo.Stack, t *table) {
			if !slices.Equal(store.Stashes(), from) {
				return
			}
			moved = nil
			t.setRef(gitrepo.StashRef, newest)
			for update := range st.Stashes {
				t.dropLog(gitrepo.StashRef, update)
			}
			for _, entry := range log {
				t.addLog(gitrepo.StashRef, entry)
			}
		})
		return cmp.Or(err, moved)
	}
	return e.Rewrite(gitrepo.StashRef, 0, func([]byte) ([]byte, error) {
		if !slices.Equal(store.Stashes(), from) {
			return nil, errMoved
		}
		err := e.Rewrite(gitrepo.StashLog, 0, func([]byte) (text []byte, _ error) {
			for _, entry := range log {
				text = append(text, entry.String()...)
			}
			return text, nil
		})
		if err != nil || newest != "" {
			return []byte(newest + "\n"), err
		}
		return nil, e.removePacked(store, gitrepo.StashRef)
	})
}

// addTable puts a reftable on top of the stack, unless fill adds no ref to it.
func (e Editor) addTable(store *gitrepo.RefStore, fill func(*gitrepo.Stack, *table)) error {
	return e.Rewrite(gitrepo.TableList, 0, func(list []byte) ([]byte, error) {
		st := store.ReadStackWithStashes()
		if !st.IsValid {
			return nil, errors.New("its reftables are damaged")
		}
		t := newTable(store.IDSize, st.LastUpdate+1)
		fill(st, t)
		if len(t.refs) == 0 {
			return list, nil
		}
		data, err := t.marshal()
		if err != nil {
			return nil, err
		}
		name := fmt.Sprintf("0x%012x-0x%012x-%08x.ref", t.first, t.last, rand.Uint32())
		write := func(entry hostfs.Entry) error { return create(entry, data) }
		err = hostfs.With(e.Dir+"/reftable/"+name, true, write)
		return append(slices.Clip(list), name+"\n"...), err
	})
}
