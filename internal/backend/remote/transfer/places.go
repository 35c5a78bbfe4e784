package transfer

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/reach"
)

// Places says which of the host's paths are copied, and which of them may change.
type Places struct {
	// mounts has each copied folder at the host's path, wherever the sandbox shows it.
	mounts reach.Map
	// private has the mount points of the sandbox's home, where nothing is protected.
	private map[string]bool
	pinned  map[string]bool
}

// Travels reports whether a mount's source is copied to the sandbox.
func Travels(m link.Mount) bool { return m.Op == link.Bind && m.Flags&(link.Device|link.Socket) == 0 }

// PlacesOf reads mounts in a plan's order, parents first.
func PlacesOf(mounts []link.Mount) Places {
	p := Places{private: map[string]bool{}, pinned: map[string]bool{}}
	isPrivate := func(m link.Mount) bool { return m.Flags&link.Writable != 0 && paths.Within(m.Path, link.OwnDir) }
	addSource := func(m link.Mount) {
		p.mounts.Add(link.Mount{Op: link.Bind, Flags: m.Flags, Path: m.Source, Source: m.Source})
		p.private[m.Source] = isPrivate(m)
	}
	for _, m := range mounts {
		switch {
		case m.Op == link.Pin:
			p.pinned[m.Path] = true
		case Travels(m) && m.Source == m.Path:
			addSource(m)
		case p.isCopied(m.Path): // the mount covers the host's files there
			p.mounts.Add(link.Mount{Op: link.Tmpfs, Path: m.Path})
		}
	}
	// What the sandbox shows at another path must travel too.
	for _, m := range mounts {
		if Travels(m) && m.Source != m.Path && (!p.isCopied(m.Source) || isPrivate(m)) {
			addSource(m)
		}
	}
	return p
}

// parent is path.Dir for a clean path, with "" in place of "/".
func parent(name string) string { return name[:max(strings.LastIndexByte(name, '/'), 0)] }

func (p Places) isCopied(name string) bool   { return p.mounts.At(name) >= reach.Read }
func (p Places) isWritable(name string) bool { return p.mounts.At(name) == reach.Write }

func (p Places) isPrivate(name string) bool {
	return p.isWritable(name) && p.private[p.mounts.MountAt(name).Path]
}

// isFixed reports whether a mount keeps a path from being moved or removed.
func (p Places) isFixed(name string) bool { return p.mounts.IsMountPoint(name) || p.pinned[name] }

// found is a file that a walk has met.
type found struct {
	hostfs.Entry
	path string
	info hostfs.Info
	// isWanted is false for a mount point with less access than the walk asks for. The walk does not enter it.
	isWanted bool
}

// walk visits the paths that have at least some access, parents first. locate says where each of the host's paths is
// kept at this end. It follows no link.
func (p Places) walk(locate func(string) string, least reach.Access, visit func(found) error) error {
	var descend func(entry hostfs.Entry, name string) error
	descend = func(entry hostfs.Entry, name string) error {
		info, _ := entry.Stat()
		if info.Mode == 0 {
			return nil
		}
		f := found{entry, name, info, !p.mounts.IsMountPoint(name) || p.mounts.At(name) >= least}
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
	for _, name := range p.mounts.MountPoints() {
		if p.mounts.At(name) < least || p.mounts.At(parent(name)) >= least {
			continue // it is not wanted, or the walk from above has been there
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
