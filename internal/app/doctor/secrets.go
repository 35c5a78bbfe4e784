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
		if looksSecret(name, value) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	if len(names) == 0 {
		e.add("variables", OK, "none looks like a secret")
		return
	}
	e.add("variables", Note, "these look like secrets: %s. An agent outside a sandbox gets them; "+
		"move them with `cordon secret set NAME`", strings.Join(names, ", "))
	told := map[string]bool{}
	for _, name := range []string{"", "claude", "codex", "opencode"} {
		c, err := e.load(name)
		if err != nil {
			return
		}
		for _, entry := range c.Policy.Entries(policy.EnvPass) {
			if slices.Contains(names, entry.Text) && !told[entry.Text] {
				told[entry.Text] = true
				e.add("variables", Note, "%s passes %s into the sandbox; "+
					"make it a credential, so that commands get a placeholder", entry.Origin, entry.Text)
			}
		}
	}
}

func looksSecret(name, value string) bool {
	if len(value) < secret.Shortest {
		return false
	}
	return (secret.NamesSecret(name) && !path.IsAbs(value)) || holdsSecret(value)
}

func holdsSecret(text string) bool { return holdsLogin(text) || len(secret.Leaks(text)) > 0 }

// holdsLogin reports whether a URL has a password, or a token in a user's place.
func holdsLogin(text string) bool {
	const longestName = 20
	address, err := url.Parse(text)
	if err != nil || address.User == nil {
		return false
	}
	password, _ := address.User.Password()
	isToken := strings.HasPrefix(address.Scheme, "http") && len(address.User.Username()) >= longestName
	return password != "" || isToken
}

// remotes looks for tokens in the config of the repository and its submodules.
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
	for _, setting := range loader.Settings {
		pattern, name := setting.Split()
		isHeader := strings.HasSuffix(pattern, ".extraheader")
		switch {
		case holdsSecret(name) || (isHeader && strings.Contains(strings.ToLower(setting.Value), "authorization")):
			e.add("remotes", Problem, "%s in the repository's config holds a token, which every command can read; "+
				"remove it with `git config --edit`", pattern)
		case (setting.IsAddress() || pattern == "remote.*.pushurl") && holdsSecret(setting.Value):
			e.add("remotes", Problem, "%s holds a token, which every command can read; set it to the URL without "+
				"that, revoke the token, and use a credential helper or --credential github", setting.Key)
		}
	}
	if len(e.findings) == before {
		e.add("remotes", OK, "none holds a token")
	}
}
