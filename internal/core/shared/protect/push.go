package protect

import (
	"fmt"
	"slices"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/hosts"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// A bare `git push` on the host sends the user's work to an address that they have not typed. So a command may make it
// use a new address only in a repository that it has just made, as a clone must, and where the user had none. That
// address, and one that a bare fetch would contact, must be on a host that the command could have reached itself. Many
// settings have a say, in any order, so the check compares the addresses in use before and after a change.

// pushLimits is what checkPushes goes by.
type pushLimits struct {
	// isSet is false for Rules that judge no run, as undo's do, and so have no network policy to go by.
	isSet bool
	// hosts and userGit have the text of the plan's rules, which is parsed only when a git config changes.
	hosts, userGit string
	// known has, by git directory, the addresses that have been in use or the user's at any time in this run.
	// `git remote rename` takes one out of use for a moment.
	known map[string]map[string]bool
	// isNew has the identities of the git directories that this run has made.
	isNew map[string]bool
}

func (l *pushLimits) add(rule link.Rule) {
	if rule.Kind == link.Hosts {
		l.isSet, l.hosts = true, rule.Text
	} else {
		l.userGit = rule.Text
	}
}

// checkPushes judges the addresses that a change to a config brings into use for a bare push, pull or fetch.
func (r *Rules) checkPushes(change *remoteChange, included, before, after []gitconfig.Setting) error {
	if !r.git.push.isSet {
		return nil
	}
	replacesUsers := change.isMade && r.hasStood(change.gitDir, "")
	if !replacesUsers && r.isOnlyMoving(change.gitDir) {
		return nil
	}
	others := slices.Concat(gitconfig.Parse([]byte(r.git.push.userGit)), included, worktreeSettings(change.gitDir))
	known := r.knownAddresses(change, included, before, others)
	isKnown := func(address string) bool {
		return known[address] || (replacesUsers && r.hasStood(change.gitDir, address))
	}
	isInUsersPlace := !change.isMade || replacesUsers
	var missing *missingStops
	if isInUsersPlace {
		isOpen := unstoppedAddresses(before)
		needsNone := func(address string) bool { return isOpen[address] || isKnown(address) }
		missing = findMissingStops(after, others, needsNone)
	}
	if missing != nil {
		after = slices.Concat(after, missing.stops)
	}
	reachable := hosts.ParseList(r.git.push.hosts)
	isNew := !isInUsersPlace && (!r.IsMade(change.gitDir) || r.git.push.isNew[hostfs.Identity(change.gitDir)])
	for _, address := range slices.DeleteFunc(gitconfig.BareAddresses(after, others), isKnown) {
		rewritten := gitconfig.Rewrites(address, others)
		if _, isLocal := localPath(address); !isNew && (!isLocal || len(rewritten) > 0) {
			return fmt.Errorf("a bare git push or pull would go to %s, which is none of your remotes", shown(address))
		}
		if err := checkReachable("push or pull", address, rewritten, reachable); err != nil {
			return err
		}
	}
	if !isInUsersPlace {
		return nil // it has none of the user's history for a fetch to tell of or add to
	}
	fetched := gitconfig.FetchAddresses(slices.Concat(included, before))
	for _, address := range gitconfig.FetchAddresses(slices.Concat(included, after)) {
		if isKnown(address) || slices.Contains(fetched, address) {
			continue
		}
		if err := checkReachable("fetch", address, gitconfig.Rewrites(address, others), reachable); err != nil {
			return err
		}
	}
	if missing != nil {
		return missing
	}
	return nil
}

// knownAddresses adds what a config had before a change to the addresses that are known for its repository.
func (r *Rules) knownAddresses(change *remoteChange, included, before, others []gitconfig.Setting) map[string]bool {
	known := r.git.push.known[change.gitDir]
	if known == nil {
		known = map[string]bool{}
		r.git.push.known[change.gitDir] = known
	}
	if len(before) > 0 { // beside a new config, the work trees' own may not have been judged yet
		for _, address := range gitconfig.BareAddresses(before, others) {
			known[address] = true
		}
	}
	for _, s := range slices.Concat(included, before) {
		if s.IsRemoteAddress() && change.isUsersRemote(s.Section()) {
			known[s.Value] = true
		}
	}
	return known
}

// unstoppedAddresses returns those that git falls back on with no stop, as it does after a review.
func unstoppedAddresses(own []gitconfig.Setting) map[string]bool {
	isOpen := map[string]bool{}
	for _, remote := range gitconfig.FallbackRemotes(own) {
		isStop := func(s gitconfig.Setting) bool { return s.Section() == "remote."+remote && s.IsStop() }
		for _, address := range gitconfig.RemoteAddresses(own, remote) {
			isOpen[address] = !slices.ContainsFunc(own, isStop)
		}
	}
	return isOpen
}

// shown leaves out all of an address that may hold a token.
func shown(address string) string {
	if server, isRead := gitconfig.Server(address); isRead {
		return "a repository on " + server.Name
	}
	return "a new address"
}

// isOnlyMoving reports whether a git directory is coming from another place where its config was judged.
func (r *Rules) isOnlyMoving(gitDir string) bool {
	from := r.currentPath(gitDir)
	return from != gitDir && r.Root(from) != "" && IsGitDir(from) && !r.isUnprotected(from+"/config")
}

// checkReachable judges an address as it is written, and as the user's config may rewrite it.
func checkReachable(command, address string, rewritten []string, reachable hosts.List) error {
	written, _ := gitconfig.Server(address)
	if _, isLocal := localPath(address); !isLocal { // checkAddress judges a path
		rewritten = append([]string{address}, rewritten...)
	}
	for _, each := range rewritten {
		server, isRead := gitconfig.Server(each)
		// A code host serves the same repositories over SSH and HTTPS, and a config may rewrite one to the other.
		overHTTPS := server
		overHTTPS.Port = 443
		isRewrite := each != address && server.Name == written.Name
		isSameHost := server.Port == gitconfig.SSHPort && (isRewrite || reachable.Reaches(overHTTPS))
		switch {
		case !isRead:
			return fmt.Errorf("a bare git %s would use %.200s, whose host Cordon cannot tell", command, each)
		case !reachable.Reaches(server) && !isSameHost:
			return fmt.Errorf("a bare git %s would go to %s, which this run may not reach without --allow %[2]s",
				command, server)
		}
	}
	return nil
}
