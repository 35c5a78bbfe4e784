package login

import (
	"bytes"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Home is the real path of an agent's private home, whose content is hostile.
type Home string

// read returns an empty object for a file that is absent. It follows no link.
func (h Home) read(k *Kind) (content object, err error) {
	var text []byte
	err = hostfs.With(path.Join(string(h), k.Name()), false, func(entry hostfs.Entry) (err error) {
		text, err = entry.Read(maxFile)
		return err
	})
	if err != nil && !hostfs.IsAbsent(err) {
		return nil, err
	}
	return parseAs(k.List, text)
}

// remove deletes whatever is at a name. Behind a link there is nothing to delete.
func (h Home) remove(name string) error {
	err := hostfs.With(path.Join(string(h), name), true, hostfs.Entry.RemoveAll)
	if hostfs.IsCutOff(err) {
		return nil
	}
	return err
}

// write replaces a file atomically, and takes away a link or a file that stands in place of one of its folders.
func (h Home) write(name string, text []byte) error {
	steps := strings.Split(name, "/")
	for i := 1; i < len(steps); i++ {
		folder := path.Join(steps[:i]...)
		info, _ := hostfs.Look(path.Join(string(h), folder))
		if info.Mode != 0 && info.Kind() != unix.S_IFDIR {
			_ = h.remove(folder) // if this fails, so does the next step
		}
	}
	name = path.Join(string(h), name)
	if err := hostfs.MakeDir(path.Dir(name), 0o700); err != nil {
		return err
	}
	return hostfs.With(name, true, func(entry hostfs.Entry) error {
		next := entry.Sibling(entry.Name + ".cordon")
		_ = next.RemoveAll()
		out, err := next.Create(0o600)
		if err != nil {
			return err
		}
		_, err = out.Write(text)
		if err = errors.Join(err, out.Close()); err != nil {
			return err
		}
		if info, _ := entry.Stat(); info.Kind() == unix.S_IFDIR {
			_ = entry.RemoveAll()
		}
		return next.MoveTo(entry)
	})
}

// Fill gives the home the placeholders of logins, and takes every other login of these kinds out of it: real tokens
// from an earlier release, and whatever a command has put there. It leaves the placeholders of the other runs that
// share the lease, which may be nil. It returns the files from which it has taken something that is no placeholder.
func (h Home) Fill(kinds []*Kind, logins []*Login, lease *Lease) (dropped []string, err error) {
	if lease != nil {
		// Two runs may start at once.
		unlock, err := hostfs.LockWithin(path.Dir(lease.file.Name()), lockPatience)
		if err != nil {
			return nil, err
		}
		defer unlock()
	}
	byFile := map[string][]*Kind{}
	for _, k := range kinds {
		byFile[k.Name()] = append(byFile[k.Name()], k)
	}
	for _, name := range slices.Sorted(maps.Keys(byFile)) {
		old, unreadable := h.read(byFile[name][0])
		content := withoutLogins(old, byFile[name])
		if lease != nil && !lease.keep(content, old, byFile[name]) {
			dropped = append(dropped, "~/"+name)
		}
		for _, l := range logins {
			if l.Kind.Name() == name && l.Kind.Variable == "" {
				l.addTo(content, lease)
			}
		}
		switch {
		case len(content) == 0 && (len(old) > 0 || unreadable != nil):
			err = h.remove(name)
		case len(content) > 0 && !bytes.Equal(encode(content), encode(old)):
			err = h.write(name, encodeAs(byFile[name][0].List, content))
		}
		if err != nil {
			return dropped, err
		}
	}
	return dropped, nil
}

// keep copies the lease's placeholders from a file's old content, and reports whether all its logins were such.
func (lease *Lease) keep(content, old object, kinds []*Kind) (areAll bool) {
	areAll = true
	for _, k := range kinds {
		for _, l := range k.loginsIn(old) {
			l.seed = lease.seed
			isOther := func(name string) bool {
				text := textOf(l.fields, name)
				return text != "" && !l.IsPlaceholder(text)
			}
			if !slices.ContainsFunc(k.secretFields(), isOther) {
				merge(content, l.at, k.picked(l.fields))
			} else if !strings.Contains(textOf(l.fields, k.Token), "cordon") { // an agent may rename a login
				areAll = false
			}
		}
	}
	return areAll
}

// addTo puts the login's placeholders in a file's content. From then on, they are made with the lease's key.
func (l *Login) addTo(content object, lease *Lease) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seed, l.swaps = lease.seed, nil
	l.noteTokens(l.fields)
	merge(content, l.at, l.shown(l.fields))
}

// withoutLogins returns what a file holds apart from logins.
func withoutLogins(old object, kinds []*Kind) object {
	if len(old) == 0 || !slices.ContainsFunc(kinds, func(k *Kind) bool { return k.Shared }) {
		return object{}
	}
	content, _ := parse(encode(old))
	for _, k := range kinds {
		// Where the path depends on the file, any name may hold a login.
		steps := splitPath(k.At)
		isOpen := func(step string) bool { return step == anyName || strings.Contains(step, "{") }
		if i := slices.IndexFunc(steps, isOpen); i >= 0 {
			clear(objectAt(content, steps[:i]))
			continue
		}
		for _, name := range k.secretFields() {
			at := slices.Concat(steps, splitPath(name))
			delete(objectAt(content, at[:len(at)-1]), at[len(at)-1])
		}
	}
	return content
}
