package protect

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

var errNotPlain = errors.New("git acts on it, and the new content is not plain git config")

// checkConfig lets only harmless settings change. More are harmless in a repository that a sandbox made.
func (r *Rules) checkConfig(name string, old, data []byte, owner repoOwner) error {
	before := gitconfig.Parse(old)
	after, exact := gitconfig.ParseExact(data)
	if !exact {
		return errNotPlain
	}
	gitDir := parent(name)
	made := owner == sandboxOwned
	err := sameBut(before, after, func(s gitconfig.Setting) bool {
		if remote, isNamed := promisor(s); isNamed {
			return made && (!slices.Contains(after, s) || mayFetchUnasked(after, remote))
		}
		switch pattern, _ := s.Split(); {
		case pattern == "core.worktree":
			return (made || strings.Contains(gitDir, "/modules/")) && r.mayBeWorkTree(s.Value, gitDir)
		case pattern == "remote.*.mirror", pattern == "core.sharedrepository", pattern == "receive.denynonfastforwards":
			return made
		case s.IsAddress() && path.Base(name) != "config":
			return false // an address here would add to those in the main config
		}
		return s.IsHarmless()
	})
	err = cmp.Or(err, checkPromisors(before, after))
	if err != nil || made {
		return err
	}
	return sameAddresses(before, after, func(remote string, addresses []string) bool {
		return r.memory.Has(remoteFact + remoteName(gitDir, remote, addresses))
	})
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
	return sameAddresses(before, after, func(string, []string) bool { return false })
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
		const format = "a change to %.100s could make git on the host run code or send data elsewhere"
		return fmt.Errorf(format, after[0].Key)
	}
	return nil
}

// addresses groups the addresses by their remote or submodule.
func addresses(settings []gitconfig.Setting) map[string][]string {
	found := map[string][]string{}
	for _, s := range settings {
		if s.IsAddress() {
			dot := strings.LastIndexByte(s.Key, '.')
			found[s.Key[:dot]] = append(found[s.Key[:dot]], s.Key[dot+1:]+"="+s.Value)
		}
	}
	return found
}

// sameAddresses refuses to redirect a remote, or to remove one, as it could then be added anew.
func sameAddresses(before, after []gitconfig.Setting, isOwn func(remote string, addresses []string) bool) error {
	now := addresses(after)
	for remote, was := range addresses(before) {
		isRemovedSubmodule := now[remote] == nil && strings.HasPrefix(remote, "submodule.")
		if !slices.Equal(was, now[remote]) && !isRemovedSubmodule && !isOwn(remote, was) {
			return fmt.Errorf("the change would redirect or remove %.100s", remote)
		}
	}
	return nil
}

// remoteName names a remote in the Memory by a digest, since an address may hold a token.
func remoteName(gitDir, remote string, addresses []string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s %q %q", hostfs.Identity(gitDir), remote, addresses)))
}

// noteRemotes remembers the remotes that a command has added, which later commands may then change.
func (r *Rules) noteRemotes(name string, old, data []byte) {
	was := addresses(gitconfig.Parse(old))
	for remote, now := range addresses(gitconfig.Parse(data)) {
		if !slices.Equal(was[remote], now) && !r.IsMade(parent(name)) {
			_ = r.memory.Add(remoteFact + remoteName(parent(name), remote, now))
		}
	}
}

// mayBeWorkTree judges core.worktree, which says where git on the host writes its checkouts.
func (r *Rules) mayBeWorkTree(value, gitDir string) bool {
	top, err := r.plainTarget(value, gitDir)
	return err == nil && r.checkTop(top) == nil && r.Classify(top+"/file", unix.S_IFREG).Class == Free &&
		gitDirAround(r.Root(top), top+"/file") == "" && r.watch(gitDir) == nil
}
