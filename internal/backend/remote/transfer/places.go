// Package transfer copies a plan's files to a sandbox that shares none with the host, and brings its
// changes back. Nothing that comes back is trusted: the far end's kernel may be the attacker's.
package transfer

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

type access uint8

const (
	withheld access = iota
	readable
	writable
	// private is the sandbox's home, where nothing is protected.
	private
)

func (a access) isShown() bool    { return a != withheld }
func (a access) isWritable() bool { return a >= writable }

// Places says which of the host's paths travel, and which of those may change.
type Places struct {
	access map[string]access
	pinned map[string]bool
}

// Travels reports whether a mount's source is one of the files that are copied.
func Travels(m link.Mount) bool { return m.Op == link.Bind && m.Flags&(link.Device|link.Socket) == 0 }

// PlacesOf reads mounts in a plan's order, parents first.
func PlacesOf(mounts []link.Mount) Places {
	p := Places{map[string]access{}, map[string]bool{}}
	granted := func(m link.Mount) access {
		switch {
		case m.Flags&link.Writable == 0:
			return readable
		case paths.Within(m.Path, link.OwnDir):
			return private
		}
		return writable
	}
	for _, m := range mounts {
		switch {
		case m.Op == link.Pin:
			p.pinned[m.Path] = true
		case Travels(m) && m.Source == m.Path:
			p.access[m.Path] = granted(m)
		case p.at(m.Path).isShown():
			p.access[m.Path] = withheld
		}
	}
	for _, m := range mounts {
		if Travels(m) && m.Source != m.Path && (!p.at(m.Source).isShown() || granted(m) == private) {
			p.access[m.Source] = granted(m)
		}
	}
	return p
}

// parent is path.Dir for a clean path, with "" in place of "/".
func parent(name string) string { return name[:max(strings.LastIndexByte(name, '/'), 0)] }

func (p Places) at(name string) access {
	for ; name != ""; name = parent(name) {
		if a, found := p.access[name]; found {
			return a
		}
	}
	return withheld
}

// isFixed is true for what a mount holds in its place.
func (p Places) isFixed(name string) bool {
	_, isMounted := p.access[name]
	return isMounted || p.pinned[name]
}

// found is one thing that a walk has met. If it is not wanted, it lies at the edge, and nothing beneath it follows.
type found struct {
	hostfs.Entry
	path     string
	info     hostfs.Info
	isWanted bool
}

// walk visits the places that are wanted, parents first, in a tree that has them where locate says. It follows no link.
func (p Places) walk(locate func(string) string, wanted func(access) bool, visit func(found) error) error {
	var descend func(entry hostfs.Entry, name string) error
	descend = func(entry hostfs.Entry, name string) error {
		info, _ := entry.Stat()
		if info.Mode == 0 {
			return nil
		}
		a, isEdge := p.access[name]
		f := found{entry, name, info, !isEdge || wanted(a)}
		if err := visit(f); err != nil || !f.isWanted || info.Kind() != unix.S_IFDIR {
			return err
		}
		var failure error
		err := entry.Each(0, func(child hostfs.Entry, _ uint32) error {
			failure = descend(child, path.Join(name, child.Name))
			return failure
		})
		if failure == nil && isOutOfReach(err) {
			return nil
		}
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(p.access)) {
		if !wanted(p.access[name]) || wanted(p.at(parent(name))) {
			continue
		}
		if err := hostfs.At(locate(name), func(entry hostfs.Entry) error { return descend(entry, name) }); err != nil {
			return err
		}
	}
	return nil
}

// isOutOfReach is true for a path that has gone, has become a link, or is another user's.
func isOutOfReach(err error) bool {
	return hostfs.IsAbsent(err) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.EACCES)
}
