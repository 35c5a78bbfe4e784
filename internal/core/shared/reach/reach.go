// Package reach answers one question about a plan's mounts: what may a command do with the host's file at a path?
//
// The nearest mount at or above the path decides. Start at Map.At. Whether a writable path is protected is
// the next question, and package protect's.
package reach

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Access is what a command may do with the host's file at a path.
type Access uint8

// The kinds of access.
const (
	// None means that the path is absent or hidden, or shows some other file than the host's.
	None Access = iota
	// Special is for a device or a socket. It can be used, but it is no file to copy, change or remove.
	Special
	Read
	Write
)

// Of returns the access that a mount gives to the host's files at its own path.
func Of(mount link.Mount) Access {
	switch {
	case mount.Op == link.Overlay:
		return Read
	case mount.Op != link.Bind || mount.Source != mount.Path:
		return None
	case mount.Flags&(link.Device|link.Socket) != 0:
		return Special
	case mount.Flags&link.Writable != 0:
		return Write
	}
	return Read
}

// Map finds the mount that decides a path. The zero value has no mounts, and so reaches nothing.
type Map struct {
	mounts map[string]link.Mount
	globs  []writeGrant
}

type writeGrant struct{ root, glob string }

// New returns the Map of a plan's mounts.
func New(mounts []link.Mount) *Map {
	m := &Map{mounts: make(map[string]link.Mount, len(mounts))}
	for _, mount := range mounts {
		m.Add(mount)
	}
	return m
}

// Add puts a mount over any earlier one at the same path. Pins and symbolic links change no access, and are left out.
func (m *Map) Add(mount link.Mount) {
	if mount.Op == link.Pin || mount.Op == link.Symlink {
		return
	}
	if m.mounts == nil {
		m.mounts = map[string]link.Mount{}
	}
	m.mounts[mount.Path] = mount
}

// AddWriteGrant is for questions that come before there is a plan. It makes writable all that a glob at
// a real path could ever match, where a plan has mounts only for the matches that exist.
func (m *Map) AddWriteGrant(root, glob string) {
	m.globs = append(m.globs, writeGrant{root, glob})
}

// At returns the access at a real path.
func (m *Map) At(name string) Access {
	for _, grant := range m.globs {
		if paths.Covers(grant.root, grant.glob, name) {
			return Write
		}
	}
	return Of(m.MountAt(name))
}

// MountAt returns the nearest mount at or above a real path. Where there is none, that is an empty Tmpfs with no Path.
func (m *Map) MountAt(name string) link.Mount {
	if path.IsAbs(name) {
		// No plan mounts anything at "/".
		for ; name != ""; name = name[:strings.LastIndexByte(name, '/')] {
			if mount, found := m.mounts[name]; found {
				return mount
			}
		}
	}
	return link.Mount{Op: link.Tmpfs}
}

// IsMountPoint reports whether a mount is at exactly this path.
func (m *Map) IsMountPoint(name string) bool {
	_, found := m.mounts[name]
	return found
}

// MountPoints returns the paths of the mounts, parents first.
func (m *Map) MountPoints() []string { return slices.Sorted(maps.Keys(m.mounts)) }
