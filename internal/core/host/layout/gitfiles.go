package layout

import (
	"bytes"
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/host/search"
	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// What the search for credential files must know of git's own folders.

// isInGitDir goes by the path alone, as a command can forge any file that marks a folder.
func (p *planner) isInGitDir(name string) bool {
	if paths.Within(name, p.Workspace) {
		name = name[len(p.Workspace):]
	} else if p.repository != "" && paths.Within(name, p.repository) {
		return true
	}
	return strings.Contains(name, "/.git/") || strings.Contains(name, "/.bare/")
}

// isReflog is true for the logs into which `git pull` copies its URL, with any token. FETCH_HEAD gets none.
func (p *planner) isReflog(name string) bool {
	return (strings.HasSuffix(name, "/logs/HEAD") || strings.Contains(name, "/logs/refs/")) && p.isInGitDir(name)
}

// formatOf is paths.CredentialFormat, except in git's folders, where a branch may have any name.
func (p *planner) formatOf(name string) paths.Format {
	switch base := path.Base(name); {
	case !p.isInGitDir(name):
	case p.isReflog(name):
		return paths.URLListFormat
	case strings.Contains(name, "/refs/heads/") || strings.Contains(name, "/refs/remotes/"):
		return paths.NoFormat
	case base == "config" || base == "config.worktree":
		return paths.GitConfigFormat
	}
	return paths.CredentialFormat(name)
}

// isGitStore reports whether a folder holds only git's objects or refs.
func (p *planner) isGitStore(parent search.Folder, dir string) bool {
	switch path.Base(dir) {
	case "objects", "refs", "lfs", "rr-cache":
		return parent.HasHead() && path.Base(parent.Path) != "logs" && p.isInGitDir(dir)
	}
	return false
}

// repositoryConfigs returns the repository's config files and those that they include, whatever their names.
func (p *planner) repositoryConfigs() []string {
	if p.gitDir == "" {
		return nil
	}
	loader := gitconfig.Loader{Home: p.Host.Home, EveryInclude: true}
	for _, name := range gitrepo.ConfigFiles(p.gitDir) {
		loader.Load(name)
	}
	return loader.Files
}

// hideLogins overwrites the passwords in a text's URLs. A long name with no password is a token too.
// The length stays the same, so that a line that is appended to the result fits the original.
func hideLogins(text []byte) []byte {
	const shortestToken = 20
	shown := bytes.Clone(text)
	for rest := shown; ; {
		_, after, found := bytes.Cut(rest, []byte("://"))
		if !found {
			return shown
		}
		rest = after
		if end := bytes.IndexAny(after, "/ \t\n"); end >= 0 {
			after = after[:end]
		}
		login := after[:max(bytes.LastIndexByte(after, '@'), 0)]
		if bytes.Contains(login, []byte(":")) || len(login) >= shortestToken {
			copy(login, bytes.Repeat([]byte("x"), len(login)))
		}
	}
}
