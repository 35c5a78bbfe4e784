package protect

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// A plain `git pull` checks out what a branch's upstream holds, and a plain `git push` sends the branch there. So a
// sandbox may add remotes and branches of its own, but not come between the user's branches and the user's remotes.

// remoteChange is a change to the remotes and upstreams in a repository's config.
type remoteChange struct {
	rules    *Rules
	gitDir   string
	isMade   bool
	was, now gitconfig.Values
	// old and current have the addresses, by section.
	old, current map[string][]string
}

func (r *Rules) newRemoteChange(gitDir string, before, after []gitconfig.Setting, isMade bool) *remoteChange {
	return &remoteChange{
		rules: r, gitDir: gitDir, isMade: isMade,
		was: gitconfig.ValuesOf(before), now: gitconfig.ValuesOf(after),
		old: addresses(before), current: addresses(after),
	}
}

// isRouting reports whether a setting says where commits come from or go to.
func isRouting(s gitconfig.Setting) bool {
	pattern, _ := s.Split()
	return s.IsAddress() || s.NamesRemote() || pattern == "branch.*.merge" || pattern == "remote.*.fetch"
}

// addresses groups the addresses by their remote or submodule.
func addresses(settings []gitconfig.Setting) map[string][]string {
	found := map[string][]string{}
	for _, s := range settings {
		if s.IsAddress() {
			found[s.Section()] = append(found[s.Section()], s.Key[len(s.Section())+1:]+"="+s.Value)
		}
	}
	return found
}

// upstream returns the settings that say where a branch is pulled from and pushed to.
func upstream(values gitconfig.Values, section string) (settings []string) {
	for _, name := range []string{"remote", "pushremote", "merge"} {
		for _, value := range values[section+"."+name] {
			settings = append(settings, name+"="+value)
		}
	}
	return settings
}

// fact names a section's values by a digest, since an address may hold a token.
func (c *remoteChange) fact(kind, section string, values []string) string {
	text := fmt.Appendf(nil, "%s %q %q", hostfs.Identity(c.gitDir), section, values)
	return fmt.Sprintf("%s%x", kind, sha256.Sum256(text))
}

// isNoted asks the Ledger, which outlasts a clean and serves each workspace around or inside the repository. Earlier
// releases kept these facts in the Memory.
func (c *remoteChange) isNoted(kind, section string, values []string) bool {
	fact := c.fact(kind, section, values)
	return c.rules.memory.Has(fact) || c.rules.ledger.HasSetting(fact)
}

// isUsersRemote reports whether a remote was there before, and no sandbox gave it its address.
func (c *remoteChange) isUsersRemote(section string) bool {
	return !c.isMade && c.old[section] != nil && !c.isNoted(remoteFact, section, c.old[section])
}

// isUsersBranch reports whether a branch has, or ever had, an upstream that no sandbox gave it.
func (c *remoteChange) isUsersBranch(section string) bool {
	was := upstream(c.was, section)
	return !c.isMade && (c.isNoted(branchFact, section, nil) || (was != nil && !c.isNoted(remoteFact, section, was)))
}

// note remembers what a command has added, which later commands may then change. It also remembers each of the user's
// branches that has changed, or a command could remove the upstream and then add its own.
func (c *remoteChange) note(changes []gitconfig.Setting) {
	var facts []string
	for _, s := range changes {
		switch section := s.Section(); {
		case s.IsAddress():
			facts = append(facts, c.fact(remoteFact, section, c.current[section]))
		case !isRouting(s) || !strings.HasPrefix(section, "branch."):
		case c.isUsersBranch(section):
			facts = append(facts, c.fact(branchFact, section, nil))
		default:
			facts = append(facts, c.fact(remoteFact, section, upstream(c.now, section)))
		}
	}
	for _, fact := range facts {
		_ = c.rules.ledger.NoteSetting(fact)
	}
}

// checkRemoved judges the removal of a setting for which isRouting holds.
func (c *remoteChange) checkRemoved(s gitconfig.Setting) error {
	pattern, remote := s.Split()
	switch {
	case s.IsAddress():
		if err := c.checkRedirect(s.Section()); err != nil {
			return err
		}
		return c.checkStillNamed(remote)
	case pattern == "remote.*.fetch" && c.isUsersRemote(s.Section()) && !slices.Contains(c.now[s.Key], s.Value):
		return fmt.Errorf("a fetch from %.100s would no longer correct the refs that it tracks", remote)
	case pattern == "remote.pushdefault" && c.isUsersRemote("remote."+s.Value):
		return unsafeChange(s.Key)
	}
	return nil
}

// checkAdded judges a new setting for which isRouting holds.
func (c *remoteChange) checkAdded(s gitconfig.Setting) error {
	pattern, subsection := s.Split()
	switch {
	case s.IsAddress():
		if err := c.checkRedirect(s.Section()); err != nil {
			return err
		}
		return c.rules.checkAddress(s.Value, c.isMade || pattern == "submodule.*.url")
	case pattern == "remote.*.fetch" && !c.isDefined(subsection) && c.whyAddressIsHeld(s.Section()) != "":
		return errors.New(c.whyAddressIsHeld(s.Section())) // half a remote would be of no use
	case pattern == "remote.*.fetch":
		return c.checkRefspec(subsection, s.Value)
	case s.NamesRemote() && !c.isDefined(s.Value):
		if err := c.rules.checkAddress(s.Value, c.isMade); err != nil {
			return err
		}
	}
	switch {
	case c.isMade:
		return nil
	case pattern != "remote.pushdefault":
		return c.checkUpstream(s.Section())
	case !c.isOutOfReach(s.Value):
		return unsafeChange(s.Key)
	}
	return nil
}

// whyAddressIsHeld returns "" unless a held config has an address for a remote.
func (c *remoteChange) whyAddressIsHeld(section string) string {
	waiting := c.rules.held.Get(c.gitDir + "/config")
	if waiting == nil || addresses(gitconfig.Parse(waiting.Data))[section] == nil {
		return ""
	}
	return waiting.Reason
}

// isDefined reports whether git takes a name for a remote's. It takes any other name for an address.
func (c *remoteChange) isDefined(remote string) bool { return c.now["remote."+remote+".url"] != nil }

// checkRedirect refuses to redirect a remote of the user's, or to remove one, as it could then be added anew.
func (c *remoteChange) checkRedirect(section string) error {
	remote, isRemote := strings.CutPrefix(section, "remote.")
	isTaken := c.isUsersRemote(section) && (isRemote || c.current[section] != nil)
	for key, values := range c.was {
		s := gitconfig.Setting{Key: key}
		if isRemote && !c.isMade && s.NamesRemote() && slices.Contains(values, remote) {
			isTaken = isTaken || key == "remote.pushdefault" || c.isUsersBranch(s.Section())
		}
	}
	if isTaken {
		return fmt.Errorf("the change would redirect or remove %.100s", section)
	}
	return nil
}

// checkStillNamed judges the path that a remote's name stands for once the remote is gone. `git remote rename` leaves
// such a name for a moment.
func (c *remoteChange) checkStillNamed(remote string) error {
	for key, values := range c.now {
		if c.isDefined(remote) || !(gitconfig.Setting{Key: key}).NamesRemote() || !slices.Contains(values, remote) {
			continue
		}
		for _, top := range workTrees(c.gitDir, c.rules.loadConfig(c.gitDir)) {
			if strings.HasPrefix(remote, "~") || path.IsAbs(remote) {
				return notInWorkspace(remote)
			}
			if name := top + "/" + remote; c.rules.Root(top) != "" || strings.Contains(remote, "..") {
				if err := c.rules.checkAddress(name, false); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// isOutOfReach reports whether a name is that of a remote of the user's, which the sandbox cannot write as files.
func (c *remoteChange) isOutOfReach(remote string) bool {
	urls := c.now["remote."+remote+".url"]
	return urls != nil && c.isUsersRemote("remote."+remote) && !slices.ContainsFunc(urls, func(url string) bool {
		name, isLocal := localPath(url)
		return isLocal && c.rules.Root(hostfs.Resolve(absolute(name, c.rules.workspace)).Path) != ""
	})
}

// checkUpstream judges a branch that has gained a setting.
func (c *remoteChange) checkUpstream(section string) error {
	isUsers := c.isUsersBranch(section)
	for _, key := range []string{section + ".remote", section + ".pushremote"} {
		for _, remote := range c.now[key] {
			isSame := slices.Contains(c.was[key], remote) && remote != "."
			if isUsers && !isSame && !c.isOutOfReach(remote) {
				return fmt.Errorf("your %.100s would follow %.100s, which a sandbox controls", section, remote)
			}
		}
	}
	// Outside refs/heads, a ref is one that the user does not see.
	mustBeBranch := isUsers || slices.Contains(c.now[section+".remote"], ".")
	for _, ref := range c.now[section+".merge"] {
		if mustBeBranch && !strings.HasPrefix(ref, "refs/heads/") {
			return fmt.Errorf("a pull on %.100s would merge %.100s, which is not a branch", section, ref)
		}
	}
	return nil
}

// checkRefspec keeps a fetch from writing a branch, a tag, or another's commits where a remote of the user's has its.
func (c *remoteChange) checkRefspec(remote, refspec string) error {
	from, to, _ := strings.Cut(strings.TrimPrefix(refspec, "+"), ":")
	tracking, isTracking := strings.CutPrefix(to, "refs/remotes/")
	isSafe := c.isMade || to == "" || (isTracking && !c.overlapsUsersRemote(tracking))
	if c.isUsersRemote("remote." + remote) {
		branch, isBranch := strings.CutPrefix(from, "refs/heads/")
		isPulls := from == "refs/pull/*/head" && tracking == remote+"/pr/*"
		isSafe = isTracking && (isPulls || (isBranch && tracking == remote+"/"+branch))
	}
	if !isSafe {
		return fmt.Errorf("with %.100s, a fetch could forge refs that you rely on", refspec)
	}
	return nil
}

// overlapsUsersRemote takes a pattern from after refs/remotes/. Some file systems ignore case.
func (c *remoteChange) overlapsUsersRemote(pattern string) bool {
	fixed, _, isGlob := strings.Cut(strings.ToLower(pattern), "*")
	for section := range c.old {
		remote, isRemote := strings.CutPrefix(strings.ToLower(section)+"/", "remote.")
		overlaps := strings.HasPrefix(fixed, remote) || (isGlob && strings.HasPrefix(remote, fixed))
		if isRemote && overlaps && c.isUsersRemote(section) {
			return true
		}
	}
	return false
}

// RemoteAddresses returns the addresses of a repository's remotes: those that the user gave, and those that a command
// did.
func RemoteAddresses(gitDir, home, recordsDir string) (users, others []string) {
	return New([]link.Rule{{Kind: link.HostHome, Path: home}}, recordsDir).remoteAddresses(gitDir)
}

func (r *Rules) remoteAddresses(gitDir string) (users, others []string) {
	data, _ := hostfs.ReadFile(gitDir+"/config", gitconfig.MaxFileSize)
	settings := gitconfig.Parse(data)
	settings = slices.Concat(r.includedSettings(gitDir, settings), settings)
	// Also in a repository that a command made, each address that a command gave has been noted.
	remotes := r.newRemoteChange(gitDir, settings, settings, false)
	for _, s := range settings {
		switch {
		case !s.IsRemoteAddress():
		case remotes.isUsersRemote(s.Section()):
			users = append(users, s.Value)
		default:
			others = append(others, s.Value)
		}
	}
	return users, others
}
