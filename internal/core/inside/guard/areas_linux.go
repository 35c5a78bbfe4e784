package guard

import (
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// areas says which part of the sandbox's file tree a real path lies in:
//
//   - A guarded place is a writable folder of the host's. Each write there is judged.
//   - A scratch folder is a writable folder of the sandbox's own, such as /tmp.
//   - A guard-written place is one where the guard performs the writes, as Landlock refuses them to the command.
//     Every guarded place is one, and so is a scratch folder that has a guarded place beneath it.
//   - A beside folder is a private one around a file that has a write grant to itself. It is no scratch folder: the
//     guard writes only the file's locks and temporary files there, and Landlock refuses the rest.
//   - A sealed path lies in a guard-written scratch folder. The guard writes nothing there, and so nobody does.
type areas struct {
	view         View
	policy       []link.Rule
	recordsDir   journal.Files // nil if there is none
	guardWritten []string
	streams      []inode
	mounts       []link.Mount

	// These are parts of policy, from the first call on.
	scratch        []string
	mapped, sealed []link.Rule
	hidden, pinned map[string]bool
	// beside has the granted files that lie in besideFolders.
	beside, besideFolders []string
	// linkedFiles has the granted file that each of the plan's links leads to.
	linkedFiles map[string]string
	// privateMounts has the mount ID of each private folder that the guard writes to.
	privateMounts map[string]uint64

	// rules knows the guarded places, and what is protected in them. It is nil until a call needs it.
	rules     *protect.Rules
	refreshed time.Time
}

func (a *areas) index() {
	a.hidden = map[string]bool{}
	a.pinned = map[string]bool{}
	for _, rule := range a.policy {
		switch rule.Kind {
		case link.Scratch:
			a.scratch = append(a.scratch, rule.Path)
		case link.Sealed:
			a.sealed = append(a.sealed, rule)
		case link.Mapped:
			a.mapped = append(a.mapped, rule)
		case link.Hidden:
			a.hidden[rule.Path] = true
		case link.Pinned:
			a.pinned[rule.Path] = true
		case link.LinkToFile:
			a.linkedFiles = withKey(a.linkedFiles, rule.Path, rule.Text)
		case link.Beside:
			a.beside = append(a.beside, rule.Path)
			a.besideFolders = append(a.besideFolders, path.Dir(rule.Path))
		default:
		}
	}
	a.findPrivateMounts()
	a.scratch = slices.DeleteFunc(a.scratch, func(dir string) bool { return slices.Contains(a.besideFolders, dir) })
}

func (a *areas) loadRules() {
	a.rules = protect.New(a.policy, "")
	a.rules.UseRecords(a.recordsDir)
	a.rules.WriteThroughDisguises()
}

// refreshRules has the rules look again at what the host may have changed.
func (a *areas) refreshRules() {
	a.refreshed = time.Now()
	if a.rules != nil {
		a.rules.Refresh()
	}
}

func within(name string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return paths.Within(name, dir) })
}

// isHostPath is false for the name of a pipe or a socket, and for the places that are always the sandbox's own.
func isHostPath(name string) bool {
	return path.IsAbs(name) && !within(name, []string{"/proc", "/dev", link.OwnDir})
}

func (a *areas) isGuardWritten(p *Place) bool {
	if a.view != nil {
		return a.view.IsWritable(p.Path) && !a.isSealed(p.Path)
	}
	return within(p.Path, a.guardWritten) && !p.isDisplaced && !a.isShut(p.Path)
}

// isShut is true for a sealed path, and for one in a beside folder that the command may not write.
func (a *areas) isShut(name string) bool {
	return a.isSealed(name) || (within(name, a.besideFolders) && !a.hasGuardedRoot(name) && !a.isSibling(name))
}

// isSealed is false in a guarded place beneath a sealed path, such as a workspace that is one of the user's skills.
func (a *areas) isSealed(name string) bool {
	return slices.ContainsFunc(a.sealed, func(rule link.Rule) bool {
		return paths.Within(name, rule.Path) && !paths.Within(a.rules.Root(name), rule.Path) &&
			(rule.Text == "" || !paths.Within(name, rule.Path+"/"+rule.Text))
	})
}

// isSibling reports whether a path is, or lies in, a lock or a temporary file in a beside folder.
func (a *areas) isSibling(name string) bool {
	return slices.ContainsFunc(a.beside, func(granted string) bool {
		dir, file := path.Split(granted)
		rest, isInside := strings.CutPrefix(name, dir)
		first, _, _ := strings.Cut(rest, "/")
		return isInside && paths.IsSibling(first, file)
	})
}

// isGrantedFile is true for a file that has a write grant to itself.
func (a *areas) isGrantedFile(p *Place) bool {
	return p.Name != "" && p.Info.Kind() == unix.S_IFREG && a.rules.Root(p.Path) == p.Path && a.isGuardWritten(p)
}

func (a *areas) isScratch(name string) bool { return within(name, a.scratch) }

func (a *areas) isWritable(p *Place) bool {
	return a.isGuardWritten(p) || (a.isScratch(p.Path) && !p.isDisplaced && !a.isSealed(p.Path))
}

// hasGuardedRoot reports whether a path lies beneath a guarded place, whatever else is true of it.
func (a *areas) hasGuardedRoot(name string) bool { return a.rules.Root(name) != "" }

// isInGuarded is false for a scratch folder, which without mounts may lie in a guarded place.
func (a *areas) isInGuarded(p *Place) bool {
	root := a.rules.Root(p.Path)
	isScratchInRoot := func(dir string) bool { return paths.Within(p.Path, dir) && paths.Within(dir, root) }
	return root != "" && (a.view == nil || !slices.ContainsFunc(a.scratch, isScratchInRoot))
}

// isGuarded is isInGuarded, but false for an open file that has no name any more.
func (a *areas) isGuarded(p *Place) bool {
	return a.isInGuarded(p) && (p.Name != "" || p.Info.Links > 0)
}

// crossesMounts is true if the kernel would refuse to link or rename between two places, or would with real mounts.
func (a *areas) crossesMounts(from, to *Place) bool {
	return a.isInGuarded(from) != a.isInGuarded(to) || (a.view != nil && !a.isGuardWritten(from))
}

// isStream reports whether a path such as /dev/stdout has led to a file that Cordon's own caller opened.
func (a *areas) isStream(p *Place) bool {
	return p.Name == "" && slices.Contains(a.streams, inodeOf(p.Info))
}

// unmap gives a place in a mapped folder the path that it has on the host.
func (a *areas) unmap(p *Place) {
	for _, m := range a.mapped {
		if paths.Within(p.Path, m.Path) {
			p.Path = m.Text + p.Path[len(m.Path):]
			return
		}
	}
}
