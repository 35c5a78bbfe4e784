package layout

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// Where there is no guard, mounts keep the protected paths that exist from changing, and a sweep follows the run.

// Sweep is what the sweep needs to know of a plan.
type Sweep struct {
	// Dir is for the sweep's own files. It is the shape's SweepDir.
	Dir string
	// Rules are the plan's, and those for the paths that links and git configs protect.
	Rules []link.Rule
	// Kept has the protected paths that exist, sorted. The command cannot change the host's files there.
	Kept []string
	// Copies has those of them at which the command sees a private, writable copy. The value is the copy's path, where
	// the sweep must make it before the walls are built.
	Copies map[string]string
	// Open has the protected paths that stay writable. The sweep keeps their content, to put it back. With mounts, they
	// are the tracked files, since git replaces a file by unlinking it, and a mount point cannot be unlinked.
	Open []string
	// ByName means that there are no mounts. The backend must refuse writes to protected names, whether or not they
	// exist, except where protect's MayWait allows one. With no Dir, there is no exception.
	ByName bool
}

// The bounds on a folder that is copied. A larger one is read-only.
const (
	maxCopiedEntries = 2_000
	maxCopiedBytes   = held.MaxFile
)

// shieldProtected stands in for the guard. A protected path that exists gets a private copy or stays open if writes to
// it can be held, and is read-only otherwise.
func (p *planner) shieldProtected() {
	p.denyListed(policy.DenyWrite, p.frozen)
	if p.shape.Copied {
		return // the host judges each change as it comes back
	}
	rules := protect.New(p.plan.Rules, "")
	existing := rules.Existing()
	sweep := &p.plan.Sweep
	*sweep = Sweep{Dir: p.shape.SweepDir, Copies: map[string]string{}, ByName: p.shape.Unmounted}
	var holdable []string
	for _, name := range parentsFirst(existing) {
		switch {
		case existing[name] == "":
			p.pin(name)
		case p.canHold(rules, name):
			holdable = append(holdable, name)
			continue
		default:
			p.deny(p.frozen, name, restriction{origin: existing[name]})
		}
		sweep.Kept = append(sweep.Kept, name)
	}
	if sweep.ByName {
		p.shieldByName(rules, holdable, existing)
	} else {
		p.shieldByMounts(rules, holdable, existing)
	}
	slices.Sort(sweep.Kept)
	sweep.Rules = slices.Concat(p.plan.Rules, rules.Discovered())
}

// shieldByName leaves open what may wait for the sweep, as no private copy can be shown in its place.
func (p *planner) shieldByName(rules *protect.Rules, holdable []string, existing map[string]string) {
	sweep := &p.plan.Sweep
	// These know nothing of the repository's config. What they list, the user's own files name, for every repository.
	planned := protect.New(p.plan.Rules, "")
	mayWait := func(file string) bool {
		_, isHidden := covering(p.hidden, file)
		_, isFrozen := covering(p.frozen, file)
		isUsers := planned.Classify(file, unix.S_IFREG).Class == protect.Listed
		return !isHidden && !isFrozen && !isUsers && rules.MayWait(file)
	}
	for _, name := range holdable {
		kind, inert := hostfs.Lstat(name).Kind(), name+"/"+paths.InertFile
		switch {
		case kind == unix.S_IFDIR && mayWait(name+"/file") && canCopy(name, ""):
			if rules.Classify(name+"/file", unix.S_IFREG).Class != protect.Named {
				p.pin(name) // or a folder with one of paths.LiveHooks in it could take its place
			}
			sweep.Open = append(sweep.Open, name)
			continue
		case kind != unix.S_IFDIR && mayWait(name) && (kind == unix.S_IFLNK || canCopy(name, "")):
			sweep.Open = append(sweep.Open, name)
			continue
		case kind == unix.S_IFDIR && path.Base(name) == paths.InertFolder && mayWait(inert) && isPlainOrAbsent(inert):
			p.pin(name) // the rest of it is refused by name
			sweep.Open = append(sweep.Open, inert)
		default:
			p.deny(p.frozen, name, restriction{origin: existing[name]})
		}
		sweep.Kept = append(sweep.Kept, name)
	}
}

func isPlainOrAbsent(name string) bool {
	kind := hostfs.Lstat(name).Kind()
	return kind == 0 || (kind == unix.S_IFREG && canCopy(name, ""))
}

func (p *planner) shieldByMounts(rules *protect.Rules, holdable []string, existing map[string]string) {
	tracked := rules.Tracked(holdable)
	restricted := slices.Sorted(maps.Keys(p.pins))
	for _, others := range []map[string]restriction{p.hidden, p.frozen} {
		restricted = slices.AppendSeq(restricted, maps.Keys(others))
	}
	restricted = slices.AppendSeq(restricted, maps.Keys(p.grants))
	for _, name := range holdable {
		p.shieldHoldable(rules, name, tracked[name], existing, restricted)
	}
}

// canHold reports whether the sweep can land or hold a change to a path.
func (p *planner) canHold(rules *protect.Rules, name string) bool {
	if p.shape.SweepDir == "" || len(p.Policy.Entries(policy.Map)) > 0 {
		return false
	}
	info := hostfs.Lstat(name)
	if info.Kind() == unix.S_IFDIR {
		name += "/file"
	}
	return rules.Classify(name, unix.S_IFREG).Class.MayBeHeld() && info.Size <= held.MaxFile
}

// shieldHoldable must be called for a folder before what is in it. restricted has the paths with mounts of their own.
func (p *planner) shieldHoldable(
	rules *protect.Rules, name string, isTracked bool, existing map[string]string, restricted []string,
) {
	sweep := &p.plan.Sweep
	if at, _, isInCopy := nearest(sweep.Copies, name); isInCopy && !isWithinWork(name, rules.AgentWork(at)) {
		return
	}
	work, kind := rules.AgentWork(name), hostfs.Lstat(name).Kind()
	_, isHidden := covering(p.hidden, name)
	_, isFrozen := covering(p.frozen, name)
	hasOtherMount := slices.ContainsFunc(restricted, func(other string) bool {
		return paths.Within(other, name) && !isWithinWork(other, work) && (other != name || kind != unix.S_IFDIR)
	})
	isPlain := !isHidden && !isFrozen && !hasOtherMount && p.isWritable(name)
	switch {
	case isPlain && isTracked && (kind == unix.S_IFREG || kind == unix.S_IFLNK):
		sweep.Open = append(sweep.Open, name)
		if rules.Restricts(name) {
			p.pin(path.Dir(name)) // so that it can always be put back
		}
		return
	case isPlain && kind == unix.S_IFLNK && existing[p.fs.Resolve(name).Path] != "":
		p.pin(name) // where it leads has a shield of its own
	case isPlain && p.writableTop(name) != name && canCopy(name, work):
		p.addCopy(name, work, kind)
	default:
		p.deny(p.frozen, name, restriction{origin: existing[name]})
	}
	sweep.Kept = append(sweep.Kept, name)
}

func isWithinWork(name, work string) bool { return work != "" && paths.Within(name, work) }

func (p *planner) addCopy(name, work string, kind uint32) {
	copies := p.plan.Sweep.Copies
	copies[name] = p.shape.SweepDir + "/copy-" + strconv.Itoa(len(copies))
	mount := link.Mount{Op: link.Bind, Flags: link.Writable, Path: name, Source: copies[name]}
	if kind != unix.S_IFDIR {
		mount.Flags |= link.IsFile
	}
	p.addOwn(mount)
	p.pin(path.Dir(name))
	if hostfs.Lstat(work).Kind() == unix.S_IFDIR {
		p.addOwn(link.Mount{Op: link.Bind, Flags: link.Writable, Path: work, Source: work})
	}
}

// canCopy is true for a regular file, and for a small folder with no special file in it. work is not copied.
func canCopy(name, work string) bool {
	errCannot := errors.New("it cannot be copied")
	var entries, bytes int64
	var measure func(entry hostfs.Entry, name string) error
	measure = func(entry hostfs.Entry, name string) error {
		info, _ := entry.Stat()
		entries++
		bytes += info.Size
		switch kind := info.Kind(); {
		case entries > maxCopiedEntries || bytes > maxCopiedBytes:
			return errCannot
		case kind == unix.S_IFDIR && name != work:
			return entry.Each(0, func(child hostfs.Entry, _ uint32) error {
				return measure(child, name+"/"+child.Name)
			})
		case kind == unix.S_IFDIR, kind == unix.S_IFLNK && entries > 1:
			return nil
		case kind == unix.S_IFREG:
			return unix.Faccessat(entry.Dir, entry.Name, unix.R_OK, 0)
		}
		return errCannot
	}
	return hostfs.At(name, func(entry hostfs.Entry) error { return measure(entry, name) }) == nil
}
