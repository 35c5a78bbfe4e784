package login

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Dir is in the state directory. Its last name is the format's version.
const Dir = "logins/v1"

// Store has the logins that `--login` made for one agent: a JSON object with each file's content, by the file's name.
type Store struct {
	// Dir is a real path.
	Dir, Agent string
	Kinds      []*Kind
}

// File returns the path of the store.
func (s Store) File() string { return path.Join(s.Dir, s.Agent+".json") }

func (s Store) unreadable(err error) error {
	return fmt.Errorf("cannot read the login in %s (%w); remove that file, and log in again", s.File(), err)
}

// loginsIn returns the providers' logins in the store's content.
func (s Store) loginsIn(files object) (logins []*Login) {
	for _, k := range s.Kinds {
		if k.Server == "" {
			logins = append(logins, k.loginsIn(objectAt(files, []string{k.Name()}))...)
		}
	}
	return logins
}

// contentOf is the reverse of loginsIn.
func contentOf(logins []*Login) object {
	files := object{}
	for _, l := range logins {
		k := l.Kind
		merge(files, slices.Concat([]string{k.Name()}, l.at), k.picked(l.fields))
		for _, name := range append(namesIn(slices.Collect(maps.Values(k.Refresh.Fields))...), k.Refresh.Expires) {
			if value := field(l.fields, name); value != nil && !isNested(value) {
				put(files, slices.Concat([]string{k.Name()}, l.at, splitPath(name)), value)
			}
		}
		merge(files, []string{k.Name()}, l.whose)
	}
	return files
}

// inHome returns a home's files, as the store would have them.
func (s Store) inHome(home Home) (files object, err error) {
	files = object{}
	for _, k := range s.Kinds {
		if files[k.Name()], err = home.read(k); err != nil {
			return nil, fmt.Errorf("%s: %w", k.File, err)
		}
	}
	return files, nil
}

// edit replaces the store's content, under the lock that a refresh takes too.
func (s Store) edit(change func(text []byte, files object) object) error {
	unlock, err := hostfs.LockWithin(s.Dir, 2*lockPatience)
	if err != nil {
		return err
	}
	defer unlock()
	text, err := file{name: s.File()}.read()
	if err != nil {
		return s.unreadable(err)
	}
	files, err := parse(text)
	if err != nil {
		return s.unreadable(err)
	}
	if files = change(text, files); files == nil {
		return nil
	}
	return hostfs.WriteState(s.File(), encode(files))
}

// Take stores the logins that the agent has made in a home with no project. They replace those to the same providers.
func (s Store) Take(home Home) error {
	files, err := s.inHome(home)
	if err != nil {
		return err
	}
	made := s.loginsIn(files)
	if len(made) == 0 {
		return nil
	}
	return s.edit(func(_ []byte, files object) object {
		kept := slices.DeleteFunc(s.loginsIn(files), func(old *Login) bool {
			return slices.ContainsFunc(made, func(l *Login) bool { return l.Provider == old.Provider })
		})
		return contentOf(slices.Concat(kept, made))
	})
}
