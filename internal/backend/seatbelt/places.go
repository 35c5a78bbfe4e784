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

// publicFiles are replaced by other backends to suit the sandbox, and not to hide anything.
var publicFiles = []string{"/etc/passwd", "/etc/hosts", "/etc/resolv.conf"}

// placesOf reads the plan's mounts as what may be reached.
func placesOf(plan *layout.Plan, self string) map[string]access {
	places := map[string]access{dataVolume: 0}
	for _, m := range plan.Walls.Mounts {
		_, isHidden := plan.Masks[m.Path]
		switch {
		case m.Op != link.Bind && m.Op != link.Tmpfs, isBaseDevice(m.Path), paths.Within(m.Path, link.OwnDir):
		case !isHidden && m.Source != m.Path && slices.Contains(publicFiles, strings.TrimPrefix(m.Path, "/private")):
		case isHidden || m.Op == link.Tmpfs || m.Source != m.Path:
			places[m.Path] = 0
		default:
			places[m.Path] = accessOf(m.Flags)
		}
	}
	places[self] = mayRead | mayRun
	return places
}

// isBaseDevice is true for what base.sb alone decides. No grant opens another's terminal.
func isBaseDevice(name string) bool {
	device, found := strings.CutPrefix(name, "/dev/")
	return found && (strings.HasPrefix(device, "tty") || strings.HasPrefix(device, "pt") ||
		slices.Contains([]string{"null", "zero", "full", "random", "urandom", "fd", "shm"}, device))
}

func accessOf(flags link.Flags) access {
	granted := mayRead
	if flags&link.Writable != 0 {
		granted |= mayWrite
	}
	if flags&link.NoExec == 0 {
		granted |= mayRun
	}
	return granted
}

func accessAbove(places map[string]access, name string) access {
	for name != "/" {
		name = path.Dir(name)
		if granted, found := places[name]; found {
			return granted
		}
	}
	return 0
}

// addPlaces puts parents first, so that the nearest place wins.
func (p *profile) addPlaces(places map[string]access) {
	names := slices.Sorted(maps.Keys(places))
	add := func(one access, operations string, deny func(string, ...filter)) {
		for _, name := range names {
			switch granted := places[name] & one; {
			case granted == accessAbove(places, name)&one:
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

// addWays lets the command pass through the folders and links that lead to its places, but not list them. It also keeps
// whatever a rule is named by where it is: rules go by paths, so a folder that moved would leave its rules behind.
func (p *profile) addWays(plan *layout.Plan, places map[string]access) {
	passable, fixed := map[string]bool{}, map[string]bool{}
	for name, granted := range places {
		if markWay(fixed, name); granted != 0 {
			markWay(passable, path.Dir(name))
		}
	}
	for _, m := range plan.Walls.Mounts {
		switch m.Op {
		case link.Symlink:
			markWay(passable, m.Path)
		case link.Pin:
			markWay(fixed, m.Path)
		default:
		}
	}
	for _, rule := range plan.Rules {
		if rule.Kind == link.Denied || rule.Kind == link.LinkOnPath || rule.Kind == link.Pinned || (rule.Kind == link.Protected && !isLifted(plan, rule.Path)) {
			markWay(fixed, rule.Path)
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

func accessAt(places map[string]access, name string) access {
	if granted, found := places[name]; found {
		return granted
	}
	return accessAbove(places, name)
}

func markWay(marked map[string]bool, name string) {
	for ; path.IsAbs(name) && name != "/" && !marked[name]; name = path.Dir(name) {
		marked[name] = true
	}
}

func isLifted(plan *layout.Plan, name string) bool {
	return slices.ContainsFunc(plan.Rules, func(rule link.Rule) bool {
		return rule.Kind == link.Unprotected && policy.Path{Root: rule.Path, Glob: rule.Glob}.Covers(name)
	})
}
