package files

import (
	"cmp"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/disguise"
	"github.com/cordon/cordon/internal/feature/landing"
)

// The categories of refusal. Each is also the name of the flag that grants it.
const (
	reading = "read"
	writing = "write"
)

func (f *FS) recordsDir() string {
	if state := f.config.Host.StateDir(); state != "" {
		return journal.RecordsDir(state, f.config.Origin)
	}
	return ""
}

// refresh plans as a run that started now would. A plan serves for a second, but never for a credential file:
// whether that is hidden depends on its content.
func (f *FS) refresh(name string) (err error) {
	if f.plan == nil || time.Since(f.planned) > time.Second || f.plan.Format(name) != paths.NoFormat {
		f.plan, err = layout.New(f.config, layout.Shape{Guarded: true}, layout.Secrets{Disguiser: disguise.Files{}})
		f.planned = time.Now()
		f.rules, f.lander = nil, nil
	}
	return err
}

// denial returns the hint of a deny_read entry that covers a path, or "".
// The plan is not enough, as the path may be newer than the plan, or may not exist.
func (f *FS) denial(name string) (hint string) {
	for _, entry := range f.config.Policy.Entries(policy.DenyRead) {
		if pattern := entry.Path(); !f.isException(pattern, name) && covers(pattern, name) {
			return printable.Denial(entry.Text, entry.Origin)
		}
	}
	return ""
}

// isException reports whether a denial leaves a path open, and the plan shows it.
func (f *FS) isException(denial policy.Path, name string) bool {
	exceptions := denial.Exceptions()
	return len(exceptions) > 0 && f.plan.Sees(name) && hostfs.Lstat(name).Mode != 0 &&
		slices.ContainsFunc(exceptions, func(open policy.Path) bool { return covers(open, name) })
}

// covers tries a pattern as it is written, and from where its root leads.
func covers(pattern policy.Path, name string) bool {
	if pattern.Covers(name) {
		return true
	}
	pattern.Root = hostfs.Resolve(pattern.Root).Path
	return pattern.Covers(name)
}

func (f *FS) checkRead(name string) error {
	if hint := f.denial(name); hint != "" {
		return &DeniedError{reading, name, hint}
	}
	if !f.plan.Sees(name) {
		return f.outOfReach(reading, name)
	}
	return f.checkGranted(reading, name, policy.Read, policy.Write)
}

func (f *FS) checkWritable(name string) error {
	if hint := f.denial(name); hint != "" {
		return &DeniedError{writing, name, hint}
	}
	if !f.plan.MayWrite(name) {
		return f.outOfReach(writing, name)
	}
	return f.checkGranted(writing, name, policy.Write)
}

func (f *FS) checkGranted(category, name string, keys ...policy.Key) error {
	if !f.onlyGranted {
		return nil
	}
	coversName := func(grant policy.Entry) bool { return covers(grant.Path(), name) }
	for _, key := range keys {
		if slices.ContainsFunc(f.config.Policy.Entries(key), coversName) {
			return nil
		}
	}
	return &DeniedError{category, name, f.grantHint(category, name)}
}

func (f *FS) grantHint(category, name string) string {
	if category == writing {
		name = path.Dir(name) // a grant must name something that exists
	}
	return "allow it with --" + category + " " + printable.ShellWord(paths.Spell(name, f.config.Workspace))
}

// outOfReach says the same whether or not the path exists.
func (f *FS) outOfReach(category, name string) error {
	hint, grant := f.plan.Restriction(name)
	if grant != "" {
		hint = f.grantHint(reading, grant)
	} else if hint == "" {
		hint = f.grantHint(category, name)
	}
	return &DeniedError{category, name, hint}
}

func (f *FS) protection() *protect.Rules {
	if f.rules == nil {
		f.rules = protect.New(f.plan.Rules, f.recordsDir())
		f.lander = landing.ForCaller(f.rules)
	}
	return f.rules
}

const sequencerReason = "git runs what it names when the rebase, cherry-pick or am goes on"

// decide is for a write whose content is not known, and so refuses all that is judged by content.
func (f *FS) decide(w protect.Write) error {
	decision := f.protection().Decide(w)
	if w.Act == protect.Create && f.rules.IsInSequencer(w.Path) { // no run's end would disarm it
		verdict := protect.Verdict{Class: protect.Fixed, Reason: sequencerReason}
		decision = protect.Decision{Path: w.Path, Verdict: verdict}
	}
	if decision.Outcome == protect.Allow {
		return nil
	}
	return &DeniedError{writing, decision.Path, f.rules.Hint(decision.Path, decision.Verdict)}
}

// checkWrite judges an act at a place. kind is that of the new file, if there is one.
func (f *FS) checkWrite(act protect.Act, place hostfs.Place, kind uint32) error {
	if err := f.checkWritable(place.Path); err != nil {
		return err
	}
	w := protect.Write{Act: act, Path: place.Path, Kind: kind, Was: hostfs.Lstat(place.Path), Links: linksOf(place)}
	if act != protect.MoveAway || w.Was.Mode == 0 {
		return f.decide(w)
	}
	return hostfs.At(place.Path, func(entry hostfs.Entry) error {
		w.Entry = entry // a protected file that leaves is noted, so that it may come back
		return f.decide(w)
	})
}

func linksOf(place hostfs.Place) (links []string) {
	for _, link := range place.Links {
		links = append(links, link.Path)
	}
	return links
}

// checkCreate judges a file that is made, replaced or written to.
func (f *FS) checkCreate(place hostfs.Place, kind uint32) error {
	return f.checkWrite(protect.Create, place, kind)
}

// checkOtherNames refuses a file that is a hard link to a protected one.
func (f *FS) checkOtherNames(info hostfs.Info) error {
	return f.decide(protect.Write{Act: protect.Modify, Was: info})
}

// checkRemove judges a name that a rename takes away or replaces.
func (f *FS) checkRemove(place hostfs.Place) error {
	if err := f.checkWrite(protect.MoveAway, place, 0); err != nil {
		return err
	}
	return f.checkUnpinned(place.Path)
}

// checkMove takes a rename for the removal of each old path, and the making of each new one.
func (f *FS) checkMove(source hostfs.Entry, from string, to hostfs.Place) error {
	info, err := source.Stat()
	if info.Mode == 0 {
		return cmp.Or(err, error(unix.ENOENT))
	}
	if hostfs.Lstat(to.Path).Mode != 0 {
		if err := f.checkRemove(to); err != nil {
			return err
		}
	}
	checkItem := func(_ hostfs.Entry, old string, kind uint32) error {
		moved := hostfs.Place{Path: to.Path + old[len(from):], Links: to.Links}
		if kind == unix.S_IFDIR {
			if err := f.decide(protect.Write{Act: protect.MoveFolder, From: old, Path: moved.Path}); err != nil {
				return err
			}
		}
		if err := f.checkRemove(hostfs.Place{Path: old}); err != nil {
			return err
		}
		return f.checkCreate(moved, kind)
	}
	if err := checkItem(source, from, info.Kind()); err != nil || info.Kind() != unix.S_IFDIR {
		return err
	}
	return source.Descend(from, checkItem)
}
