package gitrepo

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Editor changes a git directory under git's own locks, so that git may run beside it. It follows no link.
type Editor struct {
	Dir string
	// Message goes in the reflogs.
	Message string
	// Around must call act, which replaces or removes one file.
	Around func(file string, act func() error) error
}

// Edit moves one ref. An empty value is a ref that does not exist.
type Edit struct{ Name, From, To string }

var errMoved = errors.New("it has just been moved again")

// lockFile is how git claims a file: it writes the new content beside it, and renames that.
type lockFile struct {
	Editor
	name     string
	isPassed bool
}

func (e Editor) lock(rel string) (*lockFile, error) {
	l := &lockFile{Editor: e, name: e.Dir + "/" + rel}
	if err := hostfs.MakeDir(path.Dir(l.name), 0o777); err != nil {
		return nil, err
	}
	err := hostfs.With(l.name+".lock", true, func(entry hostfs.Entry) error { return create(entry, nil) })
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%s.lock exists; if no git is running, remove that", l.name)
	}
	return l, err
}

func create(entry hostfs.Entry, data []byte) error {
	fd, err := unix.Openat(entry.Dir, entry.Name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o666)
	if err != nil {
		return err
	}
	return writeAll(os.NewFile(uintptr(fd), entry.Name), data)
}

func writeAll(file *os.File, data []byte) error {
	_, err := file.Write(data)
	return errors.Join(err, file.Close())
}

// commit replaces the file. It gets that time, unless it is 0.
func (l *lockFile) commit(data []byte, modified int64) error {
	return hostfs.With(l.name, true, func(entry hostfs.Entry) error {
		lock := entry.Sibling(entry.Name + ".lock")
		file, err := lock.Open(os.O_WRONLY)
		if err == nil {
			err = writeAll(file, data)
		}
		if err == nil && modified != 0 {
			err = lock.SetTimes(modified)
		}
		if err != nil {
			return err
		}
		if info, _ := entry.Stat(); info.Kind() == unix.S_IFDIR {
			_ = entry.Remove() // git leaves the folders of deleted refs
		}
		err = l.Around(l.name, func() error { return lock.MoveTo(entry) })
		l.isPassed = err == nil
		return err
	})
}

func (l *lockFile) release() {
	if !l.isPassed {
		_ = hostfs.With(l.name+".lock", true, hostfs.Entry.Remove)
	}
}

func (e Editor) remove(rel string) error {
	name := e.Dir + "/" + rel
	if info, err := hostfs.Look(name); info.Kind() != unix.S_IFREG {
		return err
	}
	return e.Around(name, func() error { return hostfs.With(name, true, hostfs.Entry.Remove) })
}

// Rewrite gives a file what change makes of its content, under its lock. If that is nil, the file goes.
// Unless modified is 0, that is the file's time.
func (e Editor) Rewrite(rel string, modified int64, change func(old []byte) ([]byte, error)) error {
	lock, err := e.lock(rel)
	if err != nil {
		return err
	}
	defer lock.release()
	var old []byte
	err = hostfs.With(lock.name, false, func(entry hostfs.Entry) (err error) {
		info, _ := entry.Stat()
		if info.Mode != 0 && info.Kind() != unix.S_IFDIR {
			old, err = entry.Read(MaxIndex)
		}
		return err
	})
	if err != nil {
		return err
	}
	data, err := change(old)
	switch {
	case err != nil:
		return err
	case data == nil:
		return e.remove(rel)
	case old != nil && slices.Equal(data, old):
		return nil
	}
	return lock.commit(data, modified)
}

// SetRefs makes the edits in order, and returns an error or nil for each.
func (e Editor) SetRefs(edits []Edit) []error {
	store, errs := OpenRefs(e.Dir), make([]error, len(edits))
	if !store.isReftable {
		for i, edit := range edits {
			errs[i] = e.setLoose(store, edit)
		}
		return errs
	}
	err := e.addTable(store, func(st *stack, t *table) {
		for i, edit := range edits {
			if st.refs[edit.Name] != edit.From {
				errs[i] = errMoved
				continue
			}
			t.setRef(edit.Name, edit.To)
			if entry, isLogged := e.logEntry(store, edit); isLogged {
				t.addLog(edit.Name, entry)
			}
		}
	})
	for i := range errs {
		errs[i] = cmp.Or(errs[i], err)
	}
	return errs
}

func (s *RefStore) noID() string { return strings.Repeat("0", 2*s.idSize) }

func (e Editor) stamp() string {
	return fmt.Sprintf("Cordon <cordon@localhost> %d +0000\t%s", time.Now().Unix(), e.Message)
}

// logEntry keeps the commit that a branch or HEAD leaves within reach.
func (e Editor) logEntry(store *RefStore, edit Edit) (entry logEntry, isLogged bool) {
	commit := func(value string) string {
		if branch, isSymbolic := strings.CutPrefix(value, Symbolic); isSymbolic {
			value = OpenRefs(CommonDir(e.Dir)).Get(branch)
		}
		if id := (Ref{edit.Name, value}).Target(); Open(CommonDir(e.Dir)).Has(id) {
			return id
		}
		return ""
	}
	entry = logEntry{cmp.Or(commit(edit.From), store.noID()), commit(edit.To), e.stamp()}
	return entry, entry.to != "" && (edit.Name == Head || strings.HasPrefix(edit.Name, "refs/heads/"))
}

func (e Editor) setLoose(store *RefStore, edit Edit) error {
	if !IsRefName(edit.Name) {
		return errors.New("that is no ref's name")
	}
	err := e.Rewrite(edit.Name, 0, func([]byte) ([]byte, error) {
		if store.Get(edit.Name) != edit.From {
			return nil, errMoved
		} else if edit.To == "" {
			return nil, e.unpack(store, edit.Name)
		}
		if entry, isLogged := e.logEntry(store, edit); isLogged {
			// The ref matters more than its log, as on a full disk.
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

// dropEmptyFolders clears the way for a ref that has the name of a deleted one's folder.
func (e Editor) dropEmptyFolders(name string) {
	rmdir := func(entry hostfs.Entry) error { return unix.Unlinkat(entry.Dir, entry.Name, unix.AT_REMOVEDIR) }
	for dir := path.Dir(name); strings.Count(dir, "/") > 1; dir = path.Dir(dir) {
		_ = hostfs.With(e.Dir+"/"+dir, true, rmdir)
		_ = hostfs.With(e.Dir+"/logs/"+dir, true, rmdir)
	}
}

// unpack takes a ref out of packed-refs, where it would show again once its own file is gone.
func (e Editor) unpack(store *RefStore, name string) error {
	if store.readPacked()[name] == "" {
		return nil
	}
	return e.Rewrite(packedRefs, 0, func(old []byte) ([]byte, error) {
		kept, isDropped := []byte{}, false
		for line := range strings.Lines(string(old)) {
			if line[0] != '^' { // which goes with the tag before it
				isDropped = strings.HasSuffix(line, " "+name+"\n")
			}
			if !isDropped {
				kept = append(kept, line...)
			}
		}
		return kept, nil
	})
}

// SetStashes replaces the list, if it is still from. Both have the oldest first.
func (e Editor) SetStashes(from, to []Ref) error {
	store := OpenRefs(e.Dir)
	var log []logEntry
	newest := ""
	for i, stash := range to {
		if stash.Value == unlogged && i < len(to)-1 {
			stash.Value = e.stamp() // the ref will no longer keep it alive
		}
		if stash.Value != unlogged {
			log = append(log, logEntry{cmp.Or(newest, store.noID()), stash.Target(), stash.Value})
		}
		newest = stash.Target()
	}
	if store.isReftable {
		moved := errMoved
		err := e.addTable(store, func(st *stack, t *table) {
			if !slices.Equal(store.Stashes(), from) {
				return
			}
			moved = nil
			t.setRef(stashRef, newest)
			for update := range st.stashes {
				t.dropLog(stashRef, update)
			}
			for _, entry := range log {
				t.addLog(stashRef, entry)
			}
		})
		return cmp.Or(err, moved)
	}
	return e.Rewrite(stashRef, 0, func([]byte) ([]byte, error) {
		if !slices.Equal(store.Stashes(), from) {
			return nil, errMoved
		}
		err := e.Rewrite(stashLog, 0, func([]byte) (text []byte, _ error) {
			for _, entry := range log {
				text = append(text, entry.String()...)
			}
			return text, nil
		})
		if err != nil || newest != "" {
			return []byte(newest + "\n"), err
		}
		return nil, e.unpack(store, stashRef)
	})
}

// addTable puts a reftable on top of the stack, if fill gives it any ref.
func (e Editor) addTable(store *RefStore, fill func(*stack, *table)) error {
	return e.Rewrite(tableList, 0, func(list []byte) ([]byte, error) {
		st := store.readStack(true)
		if !st.isWhole {
			return nil, errors.New("its reftables are damaged")
		}
		t := newTable(store.idSize, st.lastUpdate+1)
		fill(st, t)
		if len(t.refs) == 0 {
			return list, nil
		}
		data, err := t.marshal()
		if err != nil {
			return nil, err
		}
		name := fmt.Sprintf("0x%012x-0x%012x-%08x.ref", t.first, t.last, rand.Uint32())
		err = hostfs.With(e.Dir+"/reftable/"+name, true, func(entry hostfs.Entry) error { return create(entry, data) })
		return append(slices.Clip(list), name+"\n"...), err
	})
}
