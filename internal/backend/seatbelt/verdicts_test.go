package seatbelt

import (
	"path"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/reach"
	"github.com/cordon/cordon/internal/test/testenv"
	"github.com/cordon/cordon/internal/test/verdicts"
)

func TestVerdicts(t *testing.T) {
	verdicts.Run(t, verdicts.Seatbelt, func(t *testing.T, row *verdicts.Site) {
		s := siteOf(t, row.Root, row.Config)
		finish := verdicts.BeginSweep(t, s.plan, row.RecordsDir)
		for _, step := range row.Steps {
			if !s.allowsStep(row, step) || row.Perform(step) != nil {
				break
			}
		}
		finish()
	})
}

// allowsStep asks the model what the kernel would ask of the profile.
func (s site) allowsStep(row *verdicts.Site, step verdicts.Step) bool {
	entry := func(name string) string {
		return hostfs.Resolve(path.Dir(row.Abs(name))).Path + "/" + path.Base(name)
	}
	kindAt := func(name string) string {
		return map[uint32]string{unix.S_IFREG: regular, unix.S_IFDIR: folder,
			unix.S_IFLNK: symlink}[hostfs.Lstat(name).Kind()]
	}
	mayCreate := func(name, kind string) bool { return s.allows("file-write-create", name, kind) }
	mayRemove := func(name string) bool {
		return kindAt(name) == "" || s.allows("file-write-unlink", name, kindAt(name))
	}
	name, followed := entry(step.Path), hostfs.Resolve(row.Abs(step.Path)).Path
	switch step.Act {
	case verdicts.Append:
		return (kindAt(followed) != "" || mayCreate(followed, regular)) && s.allows("file-write-data", followed,
			regular)
	case verdicts.Mkdir:
		return mayCreate(name, folder)
	case verdicts.Remove:
		return mayRemove(name)
	case verdicts.Rename:
		return mayRemove(name) && mayRemove(entry(step.Arg)) && mayCreate(entry(step.Arg), kindAt(name))
	case verdicts.Chmod:
		return s.allows("file-write-mode", followed, kindAt(followed))
	case verdicts.Symlink:
		return mayCreate(name, symlink)
	case verdicts.Hardlink:
		return s.allows("file-link", entry(step.Arg), regular) && mayCreate(name, regular)
	default:
		panic("the model cannot run " + step.Act)
	}
}

func TestReach(t *testing.T) {
	verdicts.RunReach(t, verdicts.SeatbeltReach, func(t *testing.T, row *verdicts.Site, name string) reach.Access {
		granted := accessAt(placesOf(siteOf(t, row.Root, row.Config).plan, "/programs/cordon"), name)
		switch {
		case granted&mayWrite != 0:
			return reach.Write
		case granted&mayRead != 0:
			return reach.Read
		}
		return reach.None
	})
}

func TestEveryProtectedNameIsRefusedUnlessItMayWait(t *testing.T) {
	swept := planAt(t, testenv.Tree(t, repository), "ws")
	unswept := swept.withoutSweepDir(t)
	for _, protection := range paths.Protections {
		s, sample := swept, protection.Sample()
		if !protection.Has(paths.Live | paths.Fixed) {
			swept.expect(t, "yes create new/"+sample)
			s = unswept
		}
		spellings := []string{sample, strings.ToUpper(sample)}
		for _, ligature := range paths.Ligatures {
			spellings = append(spellings, strings.ReplaceAll(sample, ligature.Letters, ligature.Character))
		}
		s.expect(t, "no create new/"+strings.Join(slices.Compact(spellings), " new/"))
		for lead := path.Dir(sample); lead != "."; lead = path.Dir(lead) {
			s.expect(t, "no create new/"+lead+"@\nyes create new/"+lead+"/ new/"+lead+"/other")
		}
		if protection.Has(paths.Everywhere) {
			s.expect(t, "no create node_modules/a/"+sample)
		} else {
			s.expect(t, "yes create node_modules/a/"+sample)
		}
	}
	for _, program := range append(slices.Clone(paths.Shadowed), "git-remote-x") {
		swept.expect(t, "no create node_modules/.bin/"+program+"\nyes create node_modules/.bin/x"+program+"x")
	}
}

func TestALeadMayBeTheWorkspace(t *testing.T) {
	s := planAt(t, testenv.Tree(t, map[string]string{".cargo/": ""}), ".cargo")
	s.expect(t, "no create config.toml\nyes create other a/config.toml")
}
