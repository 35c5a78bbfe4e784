package seatbelt

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/reach"
)

// access is what holds at a path and beneath it, down to the next place.
type access uint8

const (
	mayRead access = 1 << iota
	mayWrite
	mayRun
)

// The operations that each access stands for. A hard link is a way to write to a file, and a clone a way to read it.
const (
	reading = "file-read* file-test-existence file-clone"
	writing = "file-write* file-link"
	running = "process-exec* file-map-executable"
)

// placesOf returns the mounts that a profile must stand for. self is Cordon's own program.
func placesOf(plan *layout.Plan, self string) *reach.Map {
	places := &reach.Map{}
	places.Add(link.Mount{Op: link.Tmpfs, Path: dataVolume})
	for _, m := range plan.Walls.Mounts {
		isPlace := m.Op == link.Bind || m.Op == link.Tmpfs
		if isPlace && !isBaseDevice(m.Path) && !paths.Within(m.Path, link.OwnDir) && !plan.IsStandIn(m) {
			places.Add(m)
		}
	}
	places.Add(link.Mount{Op: link.Bind, Path: self, Source: self})
	return places
}

// isBaseDevice is true for what base.sb alone decides. No grant opens another's terminal.
func isBaseDevice(name string) bool {
	device, found := strings.CutPrefix(name, "/dev/")
	return found && (strings.HasPrefix(device, "tty") || strings.HasPrefix(device, "pt") ||
		slices.Contains([]string{"null", "zero", "full", "random", "urandom", "fd", "shm"}, device))
}

func accessAt(places *reach.Map, name string) access {
	m := places.MountAt(name)
	if reach.Of(m) == reach.None {
		return 0
	}
	granted := mayRead
	if m.Flags&link.Writable != 0 {
		granted |= mayWrite
	}
	if m.Flags&link.NoExec == 0 {
		granted |= mayRun
	}
	return granted
}

// addPlaces puts parents first, so that the nearest place wins.
func (p *profile) addPlaces(places *reach.Map) {
	names := places.MountPoints()
	add := func(one access, operations string, deny func(string, ...filter)) {
		for _, name := range names {
			switch granted := accessAt(places, name) & one; {
			case granted == accessAt(places, path.Dir(name))&one:
			case granted != 0:
				p.allow(operations, p.subpath(name))
			default:
				deny(operations, p.subpath(name))
			}
		}
	}
	add(mayRead, reading, p.deny)
	// A folder's clone holds all that is hidden in it, and only the folder is judged.
	p.deny("file-clone", isFolder)
	add(mayRun, running, p.deny)
	add(mayWrite, writing, p.refuse)
}

// addAncestors lets the command pass through the folders and links that lead to its places, but not list them.
// It also keeps in place every folder that a rule's path leads through: rules go by paths, so a folder that
// moved would leave its rules behind.
func (p *profile) addAncestors(plan *layout.Plan, places *reach.Map) {
	passable, fixed := map[string]bool{}, map[string]bool{}
	for _, name := range places.MountPoints() {
		markAncestors(fixed, name)
		if accessAt(places, name) != 0 {
			markAncestors(passable, path.Dir(name))
		}
	}
	for _, m := range plan.Walls.Mounts {
		switch m.Op {
		case link.Symlink:
			markAncestors(passable, m.Path)
		case link.Pin:
			markAncestors(fixed, m.Path)
		default:
		}
	}
	for _, rule := range plan.Rules {
		isProtected := rule.Kind == link.Protected && !isUnprotected(plan, rule.Path)
		if isProtected || rule.Kind == link.Denied || rule.Kind == link.LinkOnPath || rule.Kind == link.Pinned {
			markAncestors(fixed, rule.Path)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(passable)) {
		if accessAt(places, name)&mayRead == 0 {
			p.allow("file-read-metadata file-test-existence", p.literal(name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fixed)) {
		if accessAt(places, name)&mayWrite != 0 {
			p.refuse("file-write-create file-write-unlink", p.literal(name))
		}
	}
}

func markAncestors(marked map[string]bool, name string) {
	for ; path.IsAbs(name) && name != "/" && !marked[name]; name = path.Dir(name) {
		marked[name] = true
	}
}

func isUnprotected(plan *layout.Plan, name string) bool {
	return slices.ContainsFunc(plan.Rules, func(rule link.Rule) bool {
		return rule.Kind == link.Unprotected && policy.Path{Root: rule.Path, Glob: rule.Glob}.Covers(name)
	})
}
