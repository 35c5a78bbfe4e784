package protect

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// With the right settings, which the user may make at any later time, a bare push goes to origin or to the only remote.
// So where the user has a repository or had one, such a remote of a command's lands only with a stop, and the removal
// of the stop is held. The command can still fetch from the remote, and push a branch to it by name.

// missingStops is the fault of a config that passes once it has some stops.
type missingStops struct {
	remotes []string
	stops   []gitconfig.Setting
}

func (m *missingStops) Error() string {
	return fmt.Sprintf("a bare git push to %.100s is stopped, as that is none of your remotes", m.remotes[0])
}

// findMissingStops returns nil if no remote that git falls back on needs a new stop.
func findMissingStops(after, others []gitconfig.Setting, isKnown func(address string) bool) *missingStops {
	needsStop := func(address string) bool {
		_, isLocal := localPath(address)
		return !isKnown(address) && (!isLocal || len(gitconfig.Rewrites(address, others)) > 0)
	}
	remotes := gitconfig.FallbackRemotes(after)
	for _, s := range after {
		if _, remote := s.Split(); s.IsStop() { // it may name an earlier name or address
			remotes = append(remotes, remote)
		}
	}
	var missing missingStops
	for _, remote := range slices.Compact(slices.Sorted(slices.Values(remotes))) {
		stop := gitconfig.Stop(after, remote)
		if !slices.Contains(after, stop) && slices.ContainsFunc(gitconfig.RemoteAddresses(after, remote), needsStop) {
			missing.remotes = append(missing.remotes, remote)
			missing.stops = append(missing.stops, stop)
		}
	}
	if missing.remotes == nil {
		return nil
	}
	return &missing
}

// checkWithStops judges a version of a git config or a .gitmodules file. It adds the stops that the version lacks.
func (r *Rules) checkWithStops(name string, class Class, old, data []byte) ([]byte, error) {
	err := r.checkContent(name, class, old, data)
	missing, isMissing := errors.AsType[*missingStops](err)
	if !isMissing {
		return data, err
	}
	if data, err = gitconfig.WithStops(data, missing.remotes, missing.stops); err != nil {
		return nil, err
	}
	return data, r.checkContent(name, class, old, data)
}

// withoutStaleStops returns the version to hold. It lacks the stops that name a remote's earlier name or address.
func withoutStaleStops(data []byte, fault error) []byte {
	if missing, isMissing := errors.AsType[*missingStops](fault); isMissing {
		if without, err := gitconfig.WithStops(data, missing.remotes, nil); err == nil {
			return without
		}
	}
	return data
}

// stood describes for the Ledger that a repository of the user's was at a path, with an address unless that is "". It
// is stored, so it may not change.
func stood(name, address string) string {
	return fmt.Sprintf("repository %q %q", strings.ToLower(name), address)
}

// NoteRepository notes a git directory or a .git pointer that a command may replace, unless a command made it.
func (r *Rules) NoteRepository(name string) {
	if r.IsMade(name) {
		return
	}
	gitDir := name
	if isDotGit(path.Base(name)) {
		gitDir = gitrepo.GitDir(parent(name))
	}
	users, _ := r.remoteAddresses(gitrepo.CommonDir(gitDir))
	for _, address := range append(users, "") {
		_ = r.ledger.NoteSetting(stood(name, address))
	}
	for dir := parent(name); len(dir) > len(r.Root(name)) && r.Root(name) != ""; dir = parent(dir) {
		_ = r.ledger.NoteSetting(ledToRepository(dir))
	}
}

// ledToRepository describes for the Ledger that a folder was on the way to a repository of the user's. A link there
// could lead to a clone that has no stop. It is stored, so it may not change.
func ledToRepository(dir string) string { return "led to a repository " + strings.ToLower(dir) }

// hasStood reports whether NoteRepository has seen a repository at a path, with an address unless that is "".
func (r *Rules) hasStood(name, address string) bool { return r.ledger.HasSetting(stood(name, address)) }

// checkReplacement judges a .git pointer that leads to a command's repository from where the user had one.
func (r *Rules) checkReplacement(pointer, gitDir string) error {
	current := r.currentPath(gitDir)
	if !r.git.push.isSet || (IsGitDir(current) && !r.IsMade(current)) || !r.hasStood(pointer, "") {
		return nil
	}
	data, _ := hostfs.ReadFile(current+"/config", gitconfig.MaxFileSize)
	own := gitconfig.Parse(data)
	isKnown := func(address string) bool { return r.hasStood(pointer, address) || r.hasStood(gitDir, address) }
	isNew := func(address string) bool {
		_, isLocal := localPath(address)
		return !isLocal && !isKnown(address)
	}
	if findMissingStops(own, nil, isKnown) != nil || slices.ContainsFunc(gitconfig.BareAddresses(own, nil), isNew) {
		return errors.New("a bare git push would go to a new address, from where you had a repository")
	}
	delete(r.git.push.known, gitDir) // what it has used in another place is no excuse here
	return r.ledger.NoteSetting(stood(gitDir, ""))
}
