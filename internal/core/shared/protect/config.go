package protect

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// maxChanges bounds the work of judging one write.
const maxChanges = 4096

var errNotPlain = errors.New("git acts on it, and the new content is not plain git config")

// checkConfig lets only harmless settings change. More are harmless in a repository that a sandbox made.
func (r *Rules) checkConfig(name string, old, data []byte, owner repoOwner) error {
	before := gitconfig.Parse(old)
	after, exact := gitconfig.ParseExact(data)
	if !exact {
		return errNotPlain
	}
	made := owner == sandboxOwned
	err := sameBut(before, after, func(s gitconfig.Setting) bool {
		if remote, isNamed := promisor(s); isNamed {
			return made && (!slices.Contains(after, s) || mayFetchUnasked(after, remote))
		}
		switch pattern, _ := s.Split(); {
		case s.IsStop():
			return path.Base(name) == "config" // checkPushes judges its removal
		case s.PushesWithoutUpstream() && path.Base(name) != "config":
			return false // checkPushes sees only changes to the main config
		case pattern == "core.worktree":
			return made || strings.Contains(name, "/modules/")
		case pattern == "core.bare", pattern == "core.sharedrepository", pattern == "remote.*.mirror",
			pattern == "receive.denynonfastforwards":
			return made
		case pattern == "extensions.worktreeconfig":
			return made || mayToggleWorktreeConfig(parent(name))
		case isRouting(s):
			// In config.worktree, it would add to what the main config says.
			return path.Base(name) == "config" && s.HasPlainName()
		}
		return s.RunsNothing()
	})
	if err = cmp.Or(err, checkPromisors(before, after)); err != nil {
		return err
	}
	return r.checkTargets(parent(name), before, after, made)
}

// checkTargets judges the changes to settings that are harmless or not by where they lead.
func (r *Rules) checkTargets(gitDir string, before, after []gitconfig.Setting, made bool) error {
	removed, added := gitconfig.Diff(before, after)
	if len(removed)+len(added) > maxChanges {
		return fmt.Errorf("it changes over %d settings at once", maxChanges)
	}
	// A file that the config includes may define remotes and upstreams too.
	included := r.includedSettings(gitDir, before)
	remotes := r.newRemoteChange(gitDir, slices.Concat(included, before), slices.Concat(included, after), made)
	for i, s := range slices.Concat(removed, added) {
		var err error
		switch isAdded := i >= len(removed); {
		case s.Key == "core.worktree":
			err = r.checkWorkTree(gitDir, remotes.now[s.Key], made)
		case s.IsStop() && isAdded && remotes.isUsersRemote(s.Section()):
			err = unsafeChange(s.Key)
		case !isRouting(s):
		case isAdded:
			err = remotes.checkAdded(s)
		default:
			err = remotes.checkRemoved(s)
		}
		if err != nil {
			return err
		}
	}
	return r.checkPushes(remotes, included, before, after)
}

func (r *Rules) includedSettings(gitDir string, settings []gitconfig.Setting) []gitconfig.Setting {
	config := gitconfig.Loader{Home: r.homes[""], Homes: r.homes, Known: r.included, EveryInclude: true}
	config.Add(slices.DeleteFunc(slices.Clone(settings), func(s gitconfig.Setting) bool {
		return !strings.HasPrefix(s.Key, "include")
	}), gitDir)
	return config.Settings
}

// mayToggleWorktreeConfig is true while no work tree's own config has a setting that matters. To switch that file off
// is to remove its settings, and to switch it on is to add them.
func mayToggleWorktreeConfig(gitDir string) bool {
	return !slices.ContainsFunc(worktreeSettings(gitDir), func(s gitconfig.Setting) bool { return !s.RunsNothing() })
}

// worktreeSettings returns what the own configs of all work trees have, whether or not they are switched on.
func worktreeSettings(gitDir string) (settings []gitconfig.Setting) {
	for _, dir := range append(subfolders(gitDir+"/worktrees"), gitDir) {
		if dir == gitDir || IsGitDir(dir) { // a command can write anything in another folder
			data, _ := hostfs.ReadFile(dir+"/config.worktree", gitconfig.MaxFileSize)
			settings = append(settings, gitconfig.Parse(data)...)
		}
	}
	return settings
}

func unsafeChange(key string) error {
	return fmt.Errorf("a change to %.100s could make git on the host run code or send data elsewhere", key)
}

// promisor returns the remote that a setting makes git fetch missing objects from. A filter alone does so too.
func promisor(s gitconfig.Setting) (remote string, isNamed bool) {
	pattern, remote := s.Split()
	if pattern == "extensions.partialclone" {
		return s.Value, true
	}
	return remote, pattern == "remote.*.promisor" || pattern == "remote.*.partialclonefilter"
}

// checkPromisors judges the new address of a remote that is a promisor already.
func checkPromisors(before, after []gitconfig.Setting) error {
	was, now := addresses(before), addresses(after)
	for _, s := range after {
		remote, isNamed := promisor(s)
		if isNamed && !slices.Equal(was["remote."+remote], now["remote."+remote]) && !mayFetchUnasked(after, remote) {
			const format = "git fetches unasked from %.100s for a partial clone, so that must be reached over HTTP"
			return fmt.Errorf(format, remote)
		}
	}
	return nil
}

// mayFetchUnasked judges the remote of a partial clone, which even `git status` fetches from. The remote's name
// becomes an argument, and every transport but HTTP starts a program.
func mayFetchUnasked(settings []gitconfig.Setting, remote string) bool {
	urls := addresses(settings)["remote."+remote]
	return len(urls) > 0 && !slices.ContainsFunc(urls, func(url string) bool {
		return !strings.HasPrefix(url, "url=https://") && !strings.HasPrefix(url, "url=http://")
	}) && gitconfig.Setting{Key: "remote." + remote + ".prune"}.IsHarmless()
}

func (r *Rules) checkModules(name string, old, data []byte) error {
	before := gitconfig.Parse(old)
	after, exact := gitconfig.ParseExact(data)
	if !exact {
		return errNotPlain
	}
	err := sameBut(before, after, func(s gitconfig.Setting) bool {
		pattern, _ := s.Split()
		if !strings.HasPrefix(pattern, "submodule.") || !s.IsHarmless() {
			return false
		}
		return pattern != "submodule.*.path" || r.checkTop(path.Join(parent(name), s.Value)) == nil
	})
	if err != nil {
		return err
	}
	_, added := gitconfig.Diff(before, after)
	was := addresses(before)
	for _, s := range added {
		if !s.IsAddress() {
			continue
		}
		if was[s.Section()] != nil {
			return fmt.Errorf("the change would redirect or remove %.100s", s.Section())
		}
		if err := r.checkModuleAddress(s.Value, parent(name)); err != nil {
			return err
		}
	}
	return nil
}

// sameBut compares two files, leaving out the settings that may change. Order counts: the last value wins.
func sameBut(before, after []gitconfig.Setting, mayChange func(gitconfig.Setting) bool) error {
	before = slices.DeleteFunc(slices.Clone(before), mayChange)
	after = slices.DeleteFunc(slices.Clone(after), mayChange)
	for len(before) > 0 && len(after) > 0 && before[0] == after[0] {
		before, after = before[1:], after[1:]
	}
	if len(before) > len(after) {
		after = before
	}
	if len(after) > 0 {
		return unsafeChange(after[0].Key)
	}
	return nil
}

// noteRemotes remembers the remotes and upstreams that a command has changed. It does so in a repository that a sandbox
// made too, as a run that starts there takes it for the user's.
func (r *Rules) noteRemotes(name string, old, data []byte) {
	gitDir, before, after := parent(name), gitconfig.Parse(old), gitconfig.Parse(data)
	removed, added := gitconfig.Diff(before, after)
	included := r.includedSettings(gitDir, before)
	before, after = slices.Concat(included, before), slices.Concat(included, after)
	remotes := r.newRemoteChange(gitDir, before, after, r.IsMade(gitDir))
	remotes.note(slices.Concat(removed, added))
}

// checkWorkTree judges the new values of core.worktree. That says where git on the host writes its checkouts, and where
// a relative core.hooksPath starts. With no value, the work tree is where a .git pointer is, and that has been judged.
func (r *Rules) checkWorkTree(gitDir string, values []string, made bool) error {
	if !made && r.isForeign(gitDir, r.loadConfig(gitDir)) {
		return unsafeChange("core.worktree")
	}
	for _, value := range values {
		top, err := r.plainTarget(value, gitDir)
		if err != nil || r.checkTop(top) != nil || r.Classify(top+"/file", unix.S_IFREG).Class != Free ||
			gitDirAround(r.Root(top), top+"/file") != "" || (!made && gitrepo.GitDir(top) != gitDir) {
			return unsafeChange("core.worktree")
		}
		if err := cmp.Or(r.checkRunPaths(gitDir, top), r.watch(gitDir)); err != nil {
			return err
		}
	}
	return nil
}
