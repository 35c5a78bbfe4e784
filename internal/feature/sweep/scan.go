package sweep

import (
	"maps"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/landing"
)

// changes is what differs from the baseline, by real paths on the host.
type changes struct {
	// versions has what is at each changed path on the host, and inCopies what is in the private copies.
	versions, inCopies map[string]landing.Version
	// size is that of all the versions.
	size int
	// newGitFiles has the classes of those versions that are git's own files, and replace none.
	newGitFiles map[string]protect.Class
	// unfit has the paths on the host that can be neither judged nor held.
	unfit   map[string]protect.Verdict
	indexes []string
	// gitDirs are the new ones.
	gitDirs map[string]bool
}

const (
	unfitReason      = ", and it is not a file that can be held"
	repositoryReason = "git would take a protected folder for a repository"
)

func fixed(reason string) protect.Verdict {
	return protect.Verdict{Class: protect.Fixed, Reason: reason}
}

// scan finds all that the run has changed. It moves aside what cannot be held from the private copies.
func (s *sweep) scan() *changes {
	rules := protect.New(s.planRules, "")
	inCopies := &changes{versions: map[string]landing.Version{}}
	for _, name := range slices.Sorted(maps.Keys(s.copies)) {
		s.scanCopy(inCopies, rules, name)
	}
	c := s.scanHost(true)
	c.inCopies = inCopies.versions
	return c
}

// note adds the version at an entry if it is not the old one. It returns false if the version cannot be held.
func (c *changes) note(entry hostfs.Entry, name string, old landing.Version) bool {
	v, err := landing.Read(entry)
	switch {
	case err != nil:
		return false
	case v.Mode == old.Mode && v.Equal(old.File):
		return true
	case len(c.versions) >= held.MaxWrites || c.size+len(v.Data) > held.MaxBytes:
		return false
	}
	c.versions[name] = v
	c.size += len(v.Data)
	return true
}

// scanHost changes nothing unless isFinal is set. It then clears set-ID bits.
func (s *sweep) scanHost(isFinal bool) *changes {
	c := &changes{
		versions: map[string]landing.Version{}, newGitFiles: map[string]protect.Class{},
		unfit: map[string]protect.Verdict{}, gitDirs: map[string]bool{},
	}
	known := map[string]bool{}
	for _, identity := range s.gitDirs {
		known[identity] = true
	}
	rules := protect.New(s.planRules, "")
	unlisted := rules.Search(func(entry hostfs.Entry, name string, kind uint32, verdict protect.Verdict) bool {
		if gitDir := gitDirShownBy(name, kind); gitDir != "" && !known[hostfs.Identity(gitDir)] {
			c.gitDirs[gitDir] = true
		}
		if s.isShielded(name) {
			return false
		}
		if isFinal && kind == unix.S_IFREG {
			s.clearSetID(entry, name)
		}
		return verdict.Class == protect.Free || s.scanProtected(c, entry, name, kind, verdict)
	})
	if isFinal && s.isByName {
		s.warnOfUnlisted(unlisted)
	}
	// The search does not meet what is gone, or lies deep in another writable place.
	for name, old := range s.files {
		_, isSeen := c.versions[name]
		if !isSeen && c.unfit[name].Class == protect.Free && !s.isBehindShield(name) {
			s.scanKnown(c, name, old, rules.Classify(name, unix.S_IFREG))
		}
	}
	for name := range s.open {
		if s.shielded[path.Dir(name)] != "" && c.unfit[name].Class == protect.Free {
			s.scanKnown(c, name, s.files[name], rules.Classify(name, unix.S_IFREG))
		}
	}
	return c
}

// warnOfUnlisted names the folders that the command may have closed to the search, as an ACL does on macOS.
func (s *sweep) warnOfUnlisted(dirs []string) {
	dirs = slices.DeleteFunc(dirs, func(dir string) bool {
		info := hostfs.Lstat(dir)
		return info.Mode != 0 && info.Changed < s.started
	})
	if len(dirs) > 0 {
		s.report.Notice("cannot search " + s.rules.SpellSome(dirs) + " for protected files; check what is there")
	}
}

func (s *sweep) isBehindShield(name string) bool {
	for ; name != "/"; name = path.Dir(name) {
		if s.shielded[name] != "" && s.copies[name] != "" {
			return s.isShielded(name) || hostfs.Lstat(name).Mode == 0 // only the user can delete a mount point
		}
		if s.shielded[name] != "" {
			return true // the search has met it, unless the user has deleted it
		}
		if s.isWork(name) {
			return false
		}
	}
	return false
}

// isWork reports whether a path is the folder that shows through a private copy, for an agent's work.
func (s *sweep) isWork(name string) bool {
	return s.copies[path.Dir(name)] != "" && s.rules != nil && s.rules.AgentWork(path.Dir(name)) == name
}

func (s *sweep) scanKnown(c *changes, name string, old landing.Version, verdict protect.Verdict) {
	err := hostfs.With(name, false, func(entry hostfs.Entry) error {
		if !c.note(entry, name, old) {
			c.unfit[name] = protect.Verdict{Class: protect.Fixed, Reason: verdict.Reason + unfitReason}
		}
		return nil
	})
	if hostfs.IsCutOff(err) {
		c.versions[name] = landing.Version{}
	}
}

// scanProtected reports whether the search is to enter the path.
func (s *sweep) scanProtected(c *changes, entry hostfs.Entry, name string, kind uint32, verdict protect.Verdict) bool {
	old, isReplaced := s.files[name], s.shielded[name] != ""
	switch {
	case verdict.Class == protect.Index:
		if s.indexes[name] != stampOf(entry) {
			c.indexes = append(c.indexes, name)
		}
	case verdict.Class == protect.Denied && isReplaced:
		// Nothing runs such a file unasked, and the change is most likely the user's own.
		if s.report != nil && !s.isHidden(name) {
			const text = " was replaced during the run, and the command could write to it for a moment; check it"
			s.report.Notice(name + text)
		}
	case kind == unix.S_IFDIR && verdict.Class.MayBeHeld() && !old.Exists():
		if !protect.IsGitDir(name) || s.gitDirs[name] == hostfs.Identity(name) {
			return true
		}
		c.unfit[name] = fixed(repositoryReason)
	case !c.note(entry, name, old):
		if verdict.Class.MayBeHeld() {
			verdict.Reason += unfitReason
		}
		c.unfit[name] = verdict
	case !old.Exists() && verdict.Class.GoesByContent() && verdict.Class != protect.Modules:
		c.newGitFiles[name] = verdict.Class
	}
	return false
}

// clearSetID takes the set-user-ID and set-group-ID bits off a file that has changed during the run.
func (s *sweep) clearSetID(entry hostfs.Entry, name string) {
	const setID = unix.S_ISUID | unix.S_ISGID
	info, _ := entry.Stat()
	if info.Mode&setID == 0 || info.Changed < s.started {
		return
	}
	if err := entry.Chmod(info.Mode & 0o7777 &^ setID); err != nil {
		s.report.Notice("cannot clear the setuid or setgid bit of " + name + ": " + err.Error())
	}
}

// scanCopy compares the private copy of a path with the baseline.
func (s *sweep) scanCopy(c *changes, rules *protect.Rules, top string) {
	private, work := s.dir+"/"+s.copies[top], rules.AgentWork(top)
	seen := map[string]bool{}
	var visit func(entry hostfs.Entry, name string) error
	visit = func(entry hostfs.Entry, name string) error {
		info, _ := entry.Stat()
		at := private + name[len(top):]
		switch isFolder := info.Kind() == unix.S_IFDIR; {
		case isFolder && name == work:
			s.bringBackWork(entry, work)
		case isFolder && name != top && protect.IsGitDir(at) && !protect.IsGitDir(name):
			s.moveAside(at, name, fixed(repositoryReason))
		case isFolder:
			return entry.Each(0, func(child hostfs.Entry, _ uint32) error { return visit(child, name+"/"+child.Name) })
		case !c.note(entry, name, s.files[name]):
			seen[name] = true
			s.moveAside(at, name, fixed(rules.Classify(name, unix.S_IFREG).Reason+unfitReason))
		default:
			seen[name] = true
		}
		return nil
	}
	if info := hostfs.Lstat(private); info.Mode == 0 || visit(hostfs.Own(private), top) != nil {
		return
	}
	for name := range s.files {
		if paths.Within(name, top) && !seen[name] && (work == "" || !paths.Within(name, work)) {
			c.versions[name] = landing.Version{}
		}
	}
}

// bringBackWork copies an agent's work to the host, if its folder is new. The search of the host then meets it.
func (s *sweep) bringBackWork(entry hostfs.Entry, work string) {
	err := entry.Each(0, func(child hostfs.Entry, _ uint32) error {
		if err := hostfs.MakeDir(work, 0o777); err != nil {
			return err
		}
		return hostfs.With(work+"/"+child.Name, true, func(to hostfs.Entry) error {
			if info, _ := to.Stat(); info.Mode != 0 {
				return unix.EEXIST
			}
			if child.MoveTo(to) == nil {
				return nil
			}
			return child.CopyTo(to)
		})
	})
	if err != nil {
		from := s.dir + "/" + s.copies[path.Dir(work)] + "/" + entry.Name
		s.moveAside(from, work, denied("it cannot be copied back: "+err.Error()))
	}
}
