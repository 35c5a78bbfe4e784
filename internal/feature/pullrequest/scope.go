// Package pullrequest is the permit @pull-request. It limits a code host's credential to reading, to pushing new
// branches to the workspace's own repositories, and to opening and updating pull requests there.
//
// scope.go finds those repositories. request.go sorts each request, and hands it to push.go for git's protocol, or to
// api.go and graphql.go for GitHub's API. What is on no list is refused.
package pullrequest

import (
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/origin"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// Scope is what one run may change. It is fixed at the start, so nothing that a command writes adds to it.
type Scope struct {
	// Missing has the credentials that the repositories need, and the policy does not name.
	Missing []policy.Credential
	// Warning says why none of the workspace's remotes can be pushed to.
	Warning string

	repos []repository
	// limited has the credentials of code hosts, and named those that the policy names.
	limited, named []policy.Credential
	policy         *policy.Policy
	// gitDir is the workspace's common directory.
	gitDir string

	// ledger has the pushes of all runs.
	ledger   *origin.Ledger
	ledgerMu sync.Mutex
}

// repository is one on a server. Its path is in lower case, with no ".git" and no slash at either end.
type repository struct {
	server policy.Target
	path   string
}

func newRepository(server policy.Target, path string) repository {
	return repository{server, strings.TrimSuffix(strings.ToLower(strings.Trim(path, "/")), ".git")}
}

func (r repository) String() string { return r.server.Pattern() + "/" + r.path }

// Open reads the workspace's remotes. named has the credentials that the policy names.
func Open(c *config.Config, named []policy.Credential) *Scope {
	s := &Scope{named: named, policy: c.Policy, ledger: origin.NewLedger(c.RecordsDir())}
	known := c.Policy.KnownCredentials()
	s.findRepositories(c, known)
	for _, credential := range known {
		isNeeded := slices.ContainsFunc(s.repos, func(r repository) bool { return credential.Covers(r.server) })
		// The permit lets gh run in any workspace.
		if isNeeded || credential.Name == "github" {
			s.limited = append(s.limited, credential)
		}
	}
	for _, repo := range s.repos {
		isForRepo := func(credential policy.Credential) bool { return credential.Covers(repo.server) }
		if !slices.ContainsFunc(slices.Concat(named, s.Missing), isForRepo) {
			s.Missing = append(s.Missing, known[slices.IndexFunc(known, isForRepo)])
		}
	}
	return s
}

func (s *Scope) findRepositories(c *config.Config, known []policy.Credential) {
	gitDir := gitrepo.GitDir(c.Origin)
	if gitDir == "" {
		return
	}
	s.gitDir = gitrepo.CommonDir(gitDir)
	var all policy.Credential
	for _, credential := range known {
		all.Hosts = append(all.Hosts, credential.Hosts...)
	}
	routes := layout.NewSSHRoutes(c, all.Hosts)
	settings := gitconfig.EveryScope(c.Host)
	settings.Load(s.gitDir + "/config")
	users, others := protect.RemoteAddresses(s.gitDir, c.Host.Home, c.RecordsDir())
	for _, written := range users {
		for _, address := range append(gitconfig.Rewrites(written, settings.Settings), written) {
			address = routes.OverHTTPS(address)
			server, isRead := gitconfig.Server(address)
			rest, isHTTPS := strings.CutPrefix(address, "https://")
			_, path, _ := strings.Cut(rest, "/")
			repo := newRepository(server, path)
			if isRead && isHTTPS && all.Covers(server) && !slices.Contains(s.repos, repo) {
				s.repos = append(s.repos, repo)
			}
		}
	}
	isOnServer := func(address string) bool { return strings.Contains(address, ":") }
	switch {
	case len(s.repos) > 0:
	case slices.ContainsFunc(users, isOnServer):
		s.Warning = "no credential covers the host of a remote; add [credentials.NAME] for it to your config"
	case slices.ContainsFunc(others, isOnServer):
		s.Warning = "a command chose this repository's remotes; to make one yours, " +
			"spell its address anew with `git remote set-url`, such as with or without .git"
	}
}

// Limit is an intercept.Limit.
func (s *Scope) Limit(
	next http.RoundTripper, target policy.Target, report func(*gateway.BlockedError),
) http.RoundTripper {
	covers := func(credential policy.Credential) bool { return credential.Covers(target) }
	credentials := slices.Concat(s.limited, s.named)
	at := slices.IndexFunc(credentials, covers)
	if at < 0 {
		return next
	}
	return &server{
		Scope: s, next: next, target: target, report: report, isCodeHost: at < len(s.limited),
		credential: credentials[at].Name, isNamed: slices.ContainsFunc(s.named, covers),
	}
}
