package doctor

import (
	"io/fs"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/feature/secret"
)

func (e *exam) variables() {
	var names []string
	for _, pair := range e.host.Environ {
		name, value, _ := strings.Cut(pair, "=")
		if len(value) >= secret.Shortest && ((secret.NamesSecret(name) && !path.IsAbs(value)) || len(secret.Leaks(value)) > 0 || holdsLogin(value)) {
			names = append(names, name)
		}
	}
	if slices.Sort(names); len(names) == 0 {
		e.add("variables", OK, "none looks like a secret")
		return
	}
	e.add("variables", Note, "these look like secrets: %s. An agent outside a sandbox gets them; move them with `cordon secret set NAME`", strings.Join(names, ", "))
	told := map[string]bool{}
	for _, name := range []string{"", "claude", "codex", "opencode"} {
		c, err := e.load(name)
		if err != nil {
			return
		}
		for _, entry := range c.Policy.Entries(policy.EnvPass) {
			if slices.Contains(names, entry.Text) && !told[entry.Text] {
				told[entry.Text] = true
				e.add("variables", Note, "%s passes %s into the sandbox; make it a credential, so that commands get a placeholder", entry.Origin, entry.Text)
			}
		}
	}
}

// holdsLogin reports whether a URL has a password, or a token in a user's place.
func holdsLogin(text string) bool {
	const longestName = 20
	address, err := url.Parse(text)
	if err != nil || address.User == nil {
		return false
	}
	password, _ := address.User.Password()
	return password != "" || (strings.HasPrefix(address.Scheme, "http") && len(address.User.Username()) >= longestName)
}

func (e *exam) remotes() {
	gitDir := ""
	if e.workspace != "" {
		gitDir = gitrepo.GitDir(e.workspace)
	}
	if gitDir == "" {
		return
	}
	loader := gitconfig.Loader{Home: e.host.Home, GitDir: gitDir}
	loader.Load(path.Join(gitrepo.CommonDir(gitDir), "config"))
	loader.Load(path.Join(gitDir, "config.worktree"))
	loader.Load(path.Join(e.workspace, ".gitmodules"))
	const deepest = 5
	above := gitrepo.CommonDir(gitDir) + "/modules"
	for depth := range deepest {
		found, _ := fs.Glob(os.DirFS(above), strings.Repeat("*/", depth+1)+"config")
		for _, name := range found {
			loader.Load(path.Join(above, name))
		}
	}
	before := len(e.findings)
	isSecret := func(text string) bool { return holdsLogin(text) || len(secret.Leaks(text)) > 0 }
	for _, setting := range loader.Settings {
		switch pattern, name := setting.Split(); {
		case isSecret(name) || strings.HasSuffix(pattern, ".extraheader") && strings.Contains(strings.ToLower(setting.Value), "authorization"):
			e.add("remotes", Problem, "%s in the repository's config holds a token, which every command can read; remove it with `git config --edit`", pattern)
		case (setting.IsAddress() || pattern == "remote.*.pushurl") && isSecret(setting.Value):
			e.add("remotes", Problem, "%s holds a token, which every command can read; set it to the URL without that, revoke the token, and use a credential helper or --credential github", setting.Key)
		}
	}
	if len(e.findings) == before {
		e.add("remotes", OK, "none holds a token")
	}
}
