package sweep

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/landing"
)

// baseline is what the protected paths were before a run. Its maps are keyed by real paths on the host.
type baseline struct {
	planRules []link.Rule
	started   int64
	// shielded has the hostfs.Identity of each path that the command could not change. A mount falls off when the host
	// replaces the file beneath it, so the shield holds only while that stays the same.
	shielded map[string]string
	// copies has the name, in the sweep's folder, of each private copy.
	copies map[string]string
	// open has the paths that the command could change all the same, even in a shielded folder.
	open map[string]string
	// isByName is the plan's ByName.
	isByName bool
	// files has each file and link that could be put back.
	files map[string]landing.Version
	// gitDirs has the hostfs.Identity of each git directory.
	gitDirs map[string]string
	// heads has a headNote for each of them.
	heads map[string]string
	// indexes has a stamp for each index. The contents are in the sweep's folder.
	indexes map[string]string
	// gitNotes are for JudgeGitSince.
	gitNotes []string
}

func newBaseline(rules []link.Rule) *baseline {
	return &baseline{
		planRules: rules, shielded: map[string]string{}, copies: map[string]string{},
		files: map[string]landing.Version{}, gitDirs: map[string]string{}, indexes: map[string]string{},
		open: map[string]string{}, heads: map[string]string{},
	}
}

// tick bounds how far the clock for file times lags.
const tick = 20 * time.Millisecond

func (s *sweep) takeBaseline(plan *layout.Sweep) (err error) {
	s.baseline = newBaseline(plan.Rules)
	s.started = time.Now().Add(-tick).UnixNano()
	rules := protect.New(plan.Rules, "")
	for _, name := range plan.Kept {
		s.shielded[name] = hostfs.Identity(name)
	}
	s.isByName = plan.ByName
	for _, name := range plan.Open {
		s.open[name] = "open"
	}
	for _, name := range slices.Concat(plan.Kept, plan.Open) {
		// A file that no command can write, such as the user's git config, may hold secrets.
		if rules.Root(name) != "" && !s.isHidden(name) && rules.Classify(name, unix.S_IFREG).Class != protect.Denied {
			_ = hostfs.With(name, false, func(entry hostfs.Entry) error { return s.keep(entry, name) })
		}
	}
	for name, private := range plan.Copies {
		s.copies[name] = path.Base(private)
		err = errors.Join(err, hostfs.With(name, false, func(entry hostfs.Entry) error {
			return s.copy(entry, name, private, rules.AgentWork(name))
		}))
	}
	rules.Search(func(entry hostfs.Entry, name string, kind uint32, verdict protect.Verdict) bool {
		if gitDir := gitDirShownBy(name, kind); gitDir != "" {
			s.gitDirs[gitDir] = hostfs.Identity(gitDir)
		}
		switch {
		case s.shielded[name] != "":
			return false
		case verdict.Class == protect.Index:
			err = errors.Join(err, s.keepIndex(entry, name))
		case verdict.Class == protect.Free, kind == unix.S_IFDIR && verdict.Class.MayBeHeld():
		case s.keep(entry, name) != nil:
			s.shielded[name] = hostfs.Identity(name) // it is the user's, although nothing could put it back
			return false
		}
		return true
	})
	noter := protect.New(plan.Rules, s.run.RecordsDir)
	for gitDir := range s.gitDirs {
		s.heads[gitDir] = headNote(gitDir)
		noter.NoteRepository(gitDir)
	}
	s.gitNotes = protect.New(plan.Rules, "").GitNotes()
	s.distrustOtherRuns()
	return err
}

// isHidden is false for a disguised file, which the user may replace during the run, as any `git config` does.
func (b *baseline) isHidden(name string) bool {
	isCovered := func(kind link.RuleKind) bool {
		return slices.ContainsFunc(b.planRules, func(rule link.Rule) bool {
			return rule.Kind == kind && paths.Within(name, rule.Path)
		})
	}
	return isCovered(link.Hidden) && !isCovered(link.Disguised)
}

// gitDirShownBy returns the git directory that a path is, or is a marker of, or "".
func gitDirShownBy(name string, kind uint32) string {
	switch dir, base := path.Dir(name), path.Base(name); {
	case protect.IsMarker(base) && protect.IsGitDir(dir):
		return dir
	case kind == unix.S_IFDIR && len(base) == len(".git") && protect.IsGitDir(name):
		return name
	}
	return ""
}

func (b *baseline) keep(entry hostfs.Entry, name string) error {
	version, err := landing.Read(entry)
	if err == nil && version.Exists() {
		b.files[name] = version
	}
	return err
}

// copy makes a private copy of a file or a folder, and keeps what is in it. work gets only a folder to mount on.
func (b *baseline) copy(entry hostfs.Entry, name, to, work string) error {
	info, _ := entry.Stat()
	if info.Kind() != unix.S_IFDIR {
		if err := b.keep(entry, name); err != nil || info.Mode == 0 {
			return err
		}
		return landing.Install(to, b.files[name])
	}
	if err := hostfs.MakeDir(to, info.Mode&0o777|0o700); err != nil || name == work {
		return err
	}
	return entry.Each(0, func(child hostfs.Entry, _ uint32) error {
		return b.copy(child, name+"/"+child.Name, to+"/"+child.Name, work)
	})
}

// stampOf changes with each write to a file, unless the write falls in the same tick as the last.
func stampOf(entry hostfs.Entry) string {
	info, _ := entry.Stat()
	return fmt.Sprint(info.Inode, info.Size, info.Changed)
}

func (s *sweep) savedIndex(name string) hostfs.Entry {
	return hostfs.Own(fmt.Sprintf("%s/index-%x", s.dir, sha256.Sum256([]byte(name))))
}

func (s *sweep) keepIndex(entry hostfs.Entry, name string) error {
	info, _ := entry.Stat()
	s.indexes[name] = ""
	if info.Changed < s.started {
		s.indexes[name] = stampOf(entry)
	}
	if s.dir == "" {
		return nil
	}
	err := entry.CopyTo(s.savedIndex(name))
	_ = s.savedIndex(name).SetTimes(info.Modified)
	return err
}

// distrustOtherRuns keeps what another run with no guard has written, and has yet to answer for, out of this baseline.
// Otherwise this run could put it back after the other's sweep, as the file that the host had.
func (s *sweep) distrustOtherRuns() {
	if s.dir == "" {
		return
	}
	for _, run := range journal.PendingRuns(s.run.RecordsDir) {
		pending, _ := run.Pending()
		if run.ID == s.run.ID || pending.SweepDir == "" {
			continue
		}
		other, err := loadBaseline(pending.SweepDir)
		if err != nil {
			continue
		}
		for name := range (&sweep{baseline: other}).scanHost(false).versions {
			delete(s.files, name)
			if old := other.files[name]; old.Exists() {
				s.files[name] = old
			}
			for ; name != "/" && s.open[name] == ""; name = path.Dir(name) {
				if s.copies[name] != "" || s.shielded[name] != "" {
					s.shielded[name] = unshielded
				}
			}
		}
	}
}

// unshielded is no file's identity.
const unshielded = "none"

// isShielded reports whether a mount has kept the command from a path all along.
func (b *baseline) isShielded(name string) bool {
	return b.shielded[name] != "" && b.shielded[name] == hostfs.Identity(name)
}
