package files

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

func (g *Guard) recordsDir() string {
	if state := g.config.Host.StateDir(); state != "" {
		return journal.RecordsDir(state, g.config.Origin)
	}
	return ""
}

// refresh plans as a run that started now would. Whether a .env file is hidden depends on its content.
func (g *Guard) refresh(name string) (err error) {
	if g.plan == nil || time.Since(g.planned) > time.Second || paths.IsDotenv(path.Base(name)) {
		g.plan, err = layout.New(g.config, layout.Shape{Guarded: true}, layout.Secrets{})
		g.planned, g.rules = time.Now(), nil
	}
	return err
}

// denial finds a denial of a path that may be newer than the plan, or may not exist.
func (g *Guard) denial(name string) (hint string) {
	for _, entry := range g.config.Policy.Entries(policy.DenyRead) {
		pattern := entry.Path()
		if len(pattern.Exceptions()) > 0 && g.plan.Sees(name) && hostfs.Lstat(name).Mode != 0 &&
			slices.ContainsFunc(pattern.Exceptions(), func(open policy.Path) bool { return covers(open, name) }) {
			continue
		} else if covers(pattern, name) {
			return printable.Denial(entry.Text, entry.Origin)
		}
	}
	return ""
}

func covers(pattern policy.Path, name string) bool {
	if pattern.Covers(name) {
		return true
	}
	pattern.Root = hostfs.Resolve(pattern.Root).Path
	return pattern.Covers(name)
}

func (g *Guard) checkRead(name string) error {
	if hint := g.denial(name); hint != "" {
		return &Refusal{"read", name, hint}
	} else if !g.plan.Sees(name) {
		return g.refusal("read", name)
	}
	return g.checkGranted("read", name, policy.Read, policy.Write)
}

func (g *Guard) checkGranted(category, name string, keys ...policy.Key) error {
	if !g.onlyGranted {
		return nil
	}
	for _, key := range keys {
		if slices.ContainsFunc(g.config.Policy.Entries(key), func(grant policy.Entry) bool { return covers(grant.Path(), name) }) {
			return nil
		}
	}
	return &Refusal{category, name, g.grantHint(category, name)}
}

func (g *Guard) grantHint(category, name string) string {
	if category == "write" {
		name = path.Dir(name) // a grant must name something that exists
	}
	return "allow it with --" + category + " " + printable.ShellWord(paths.Spell(name, g.config.Workspace))
}

// refusal says the same whether or not the path exists.
func (g *Guard) refusal(category, name string) error {
	hint, grant := g.plan.Restriction(name)
	if grant != "" {
		hint = "allow it with --read " + printable.ShellWord(paths.Spell(grant, g.config.Workspace))
	} else if hint == "" {
		hint = g.grantHint(category, name)
	}
	return &Refusal{category, name, hint}
}

func (g *Guard) violation(name string, verdict protect.Verdict) error {
	if verdict.Class == protect.Free {
		return nil
	}
	return &Refusal{"write", name, g.rules.Hint(name, verdict)}
}

// checkChange judges a new or a changed file of some kind. What the write guard judges by content is refused.
func (g *Guard) checkChange(place hostfs.Place, kind uint32) error {
	name := place.Path
	if hint := g.denial(name); hint != "" {
		return &Refusal{"write", name, hint}
	} else if !g.plan.MayWrite(name) {
		return g.refusal("write", name)
	} else if err := g.checkGranted("write", name, policy.Write); err != nil {
		return err
	}
	if g.rules == nil {
		g.rules = protect.New(g.plan.Rules, journal.NewMemory(g.recordsDir()))
	}
	g.rules.Approach(name)
	for _, link := range place.Links {
		g.rules.Inspect(link.Path, unix.S_IFLNK)
	}
	verdict := g.rules.Classify(name, kind)
	switch {
	case kind == unix.S_IFDIR && verdict.Class != protect.Denied && g.rules.LeadsToLifted(name):
		return nil
	case kind == unix.S_IFDIR && verdict.Class == protect.Named && hostfs.Lstat(name).Mode == 0 && protect.LeadsToAgentWork(g.rules.Root(name), name):
		return nil
	case verdict.Class == protect.Free && !g.rules.IsLifted(name) && (protect.Completes(name) || strings.EqualFold(path.Base(name), ".git")):
		verdict = protect.Verdict{Class: protect.Fixed, Reason: "git would take the folder for a repository, and run its hooks"}
	}
	return g.violation(name, verdict)
}

func (g *Guard) checkOtherNames(info hostfs.Info) error {
	if other := g.rules.AliasOf(info.Device, info.Inode); other != "" && hostfs.Lstat(other).Inode == info.Inode {
		return g.violation(other, g.rules.Classify(other, unix.S_IFREG))
	}
	return nil
}

// checkRemove also keeps the folders and links that lead to something hidden or protected.
func (g *Guard) checkRemove(place hostfs.Place) error {
	kind := uint32(unix.S_IFREG)
	if hostfs.Lstat(place.Path).Kind() == unix.S_IFDIR {
		kind = unix.S_IFDIR
	}
	if err := g.checkChange(place, kind); err != nil {
		return err
	} else if g.plan.IsPinned(place.Path) || !g.plan.MayWrite(path.Dir(place.Path)) {
		return &Refusal{"write", place.Path, "a grant or a denial names it, or something in it, so it must stay where it is"}
	}
	return g.violation(place.Path, g.rules.Keeps(place.Path))
}

func (g *Guard) checkMove(source hostfs.Entry, from string, to hostfs.Place) error {
	info, err := source.Stat()
	if info.Mode == 0 {
		return cmp.Or(err, error(unix.ENOENT))
	}
	if hostfs.Lstat(to.Path).Mode != 0 {
		if err := g.checkRemove(to); err != nil {
			return err
		}
	}
	item := func(_ hostfs.Entry, old string, kind uint32) error {
		if kind == unix.S_IFDIR && protect.IsGitDir(old) && !g.rules.IsLifted(old) {
			return g.violation(old, protect.Verdict{Class: protect.Fixed, Reason: "git runs its hooks, and the commands that its config names"})
		} else if err := g.checkRemove(hostfs.Place{Path: old}); err != nil {
			return err
		}
		return g.checkChange(hostfs.Place{Path: to.Path + old[len(from):], Links: to.Links}, kind)
	}
	if err := item(source, from, info.Kind()); err != nil || info.Kind() != unix.S_IFDIR {
		return err
	}
	return source.Descend(from, item)
}
