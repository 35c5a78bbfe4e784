package trust

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/approvals"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Some names are known one by one: the paths.Later ones, and those in agents' profiles. Each approval notes which of
// them the user was shown, and only those can void it. So neither an upgrade nor a new profile takes away what an
// approved cordon.toml grants.

const namePrefix = "name "

// nameMark is stored among the approvals. Its Path is no file's.
func nameMark(name string) approvals.Version {
	return approvals.Version{Path: ".", Links: namePrefix + name}
}

func markedNames(approved []approvals.Version) (names []string) {
	for _, version := range approved {
		name, isMark := strings.CutPrefix(version.Links, namePrefix)
		if isMark && version.Path == "." && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// singleNames returns the names that a full survey looks for one by one.
func (s *Store) singleNames() []string {
	names := slices.Clone(s.profileNames)
	for _, protection := range paths.Protections {
		if protection.Has(paths.Later) {
			names = append(names, protection.Name)
		}
	}
	return names
}

// nameMarks leaves out the names that every survey finds anyway.
func (s *Store) nameMarks() (marks []approvals.Approval) {
	names := s.singleNames()
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if protection := paths.Covering(name); protection == nil || protection.Has(paths.Later) {
			marks = append(marks, approvals.Approval{Version: nameMark(name)})
		}
	}
	return marks
}

// matchSingle notes the paths that have one of the survey's single names, at an entry or behind it if it is a link. It
// reports whether the entry itself has one.
func (v *survey) matchSingle(name string, kind uint32) (isNamed bool) {
	for _, single := range v.names {
		if kind != unix.S_IFLNK && !paths.EndsWith(name, single) {
			continue
		}
		rest, isOnWay := paths.RestOf(single, name)
		known := paths.Match(name, false)
		switch {
		case !isOnWay:
		case kind == unix.S_IFDIR && known != nil && known.Has(paths.FileOnly):
		case rest == "" || known != nil: // all that a protected link leads to is listed
			v.noteSingle(name)
			return true
		case hostfs.Lstat(path.Join(v.resolver.Resolve(name).Path, rest)).Mode != 0:
			v.noteSingle(path.Join(name, rest))
		}
	}
	return false
}

func (v *survey) noteSingle(name string) {
	v.recent = append(v.recent, protectedPath{name, &paths.Protection{Reason: paths.AgentReason}})
}
