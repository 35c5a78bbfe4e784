package layout

import (
	"bytes"
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// This file makes the sandbox's copy of the user's git config. Each conditional include becomes a file of its own, so
// that git inside judges the condition, in whichever repository and on whichever branch it is.

// userGit is the user's git config, and what the plan makes of it.
type userGit struct {
	// user has the system's files, the user's and the environment's. repository has the workspace's own.
	user, repository []*gitconfig.File
	place            gitconfig.Repository
	// active has the user's settings that hold in the workspace.
	active []gitconfig.Sourced

	// carried has the settings for the sandbox. They override defaults.
	defaults, carried []gitconfig.Setting
	// files counts the files that were made, and shown has the real paths that were judged.
	files   int
	shown   map[string]bool
	signing *Signing
	// routes is nil until an SSH address needs it.
	routes *SSHRoutes
}

// loaded returns the active settings as a Loader would have them.
func (g *userGit) loaded(home string) gitconfig.Loader {
	loader := gitconfig.Loader{Home: home}
	for _, s := range g.active {
		loader.Settings = append(loader.Settings, s.Setting)
	}
	return loader
}

const systemGitConfig = "/etc/gitconfig"

// carryUserGit runs before the restrictions are planned, as it adds grants.
func (p *planner) carryUserGit() {
	g := &p.userGit
	g.shown = map[string]bool{}
	p.readUserGit()
	p.planSigning()
	for _, file := range g.user {
		if file.Path == systemGitConfig && !p.shape.Image {
			continue // git inside reads it
		}
		g.carried = append(g.carried, p.carryFile(file)...)
	}
	p.carryRepositoryIncludes()
}

func (p *planner) readUserGit() {
	g := &p.userGit
	realPath := func(name string) string { return p.fs.Resolve(name).Path }
	reader := gitconfig.Reader{Home: p.Host.Home, Read: p.readGitConfig, Real: realPath}
	names := []string{p.Host.XDG("CONFIG", "git/config"), p.Host.PathVariable("", ".gitconfig")}
	if global := p.Host.PathVariable("GIT_CONFIG_GLOBAL", ""); global != "" {
		names = []string{global}
	}
	noSystem, _ := p.Host.Getenv("GIT_CONFIG_NOSYSTEM")
	if !(gitconfig.Setting{Value: noSystem}).IsOn() {
		names = slices.Insert(names, 0, cmp.Or(p.Host.PathVariable("GIT_CONFIG_SYSTEM", ""), systemGitConfig))
	}
	for _, name := range names {
		g.user = append(g.user, reader.File(name))
	}
	g.user = append(g.user, reader.Environment(p.Host))
	g.place.GitDir = cmp.Or(p.gitDir, p.Workspace+"/.git")
	if p.gitDir != "" {
		for _, name := range gitrepo.ConfigFiles(p.gitDir) {
			g.repository = append(g.repository, reader.File(name))
		}
	}
	for _, s := range gitconfig.Flatten(gitconfig.Never, g.repository...) {
		if s.IsRemoteAddress() && s.Name() == "url" {
			g.place.URLs = append(g.place.URLs, s.Value)
		}
	}
	g.active = gitconfig.Flatten(g.place.Holds, g.user...)
}

// readGitConfig reads no other kind of credential file, and follows no link that a command could have made.
func (p *planner) readGitConfig(name, from string) []byte {
	place := p.fs.Resolve(name)
	format := paths.CredentialFormat(place.Path)
	isOtherKind := from != "" && format != paths.NoFormat && format != paths.GitConfigFormat
	if !isFile(place) || isOtherKind || p.plantedLink(place, nil) != "" {
		return nil
	}
	data, _ := readReal(place.Path, gitconfig.MaxFileSize)
	return data
}

// isUsersConfig reports whether neither a repository nor a command has had a say in a config file.
func (p *planner) isUsersConfig(file string) bool {
	return file == "" || !p.isHostile(p.fs.Resolve(file).Path)
}

// isWithheld reports whether no copy may be made of a file. A denial of the whole home is not about git's settings.
func (p *planner) isWithheld(name string) bool {
	resolved := p.fs.Resolve(name).Path
	for _, dir := range []string{p.Host.AdminDir, p.Host.ConfigDir(), p.Host.StateDir()} {
		if dir != "" && paths.Within(resolved, p.fs.Resolve(dir).Path) {
			return true
		}
	}
	return slices.ContainsFunc(p.Policy.Entries(policy.DenyRead), func(entry policy.Entry) bool {
		denied := entry.Path()
		root := p.fs.Resolve(denied.Root).Path
		isCovered := denied.Covers(path.Clean(name)) || paths.Covers(root, denied.Glob, resolved)
		return isCovered && (p.Host.Home == "" || !denied.Covers(p.Host.Home))
	})
}

func (p *planner) carryFile(file *gitconfig.File) (settings []gitconfig.Setting) {
	if len(file.Entries) == 0 {
		return nil
	}
	isWithheld := file.Path != "" && p.isWithheld(file.Path)
	for _, entry := range file.Entries {
		switch {
		case entry.Included != nil:
			settings = append(settings, p.includeIf(entry.Condition, p.carryFile(entry.Included))...)
		case !isWithheld || shapesCommits(entry.Setting):
			settings = append(settings, p.carry(gitconfig.Sourced{Setting: entry.Setting, File: file.Path})...)
		}
	}
	return settings
}

// shapesCommits is true of the settings that come along even from a file that a command may not read.
func shapesCommits(s gitconfig.Setting) bool {
	return (s.RunsNothing() && !s.IsAddress() && s.Role() == gitconfig.Plain) || s.IsAboutSigning()
}

// includeIf returns settings that make others hold under a condition, which may be "".
func (p *planner) includeIf(condition string, settings []gitconfig.Setting) []gitconfig.Setting {
	if condition == "" || len(settings) == 0 {
		return settings
	}
	include := gitconfig.Setting{Key: "includeif." + condition + ".path"}
	if p.isSecretSetting(include) {
		return nil
	}
	include.Value = p.addGitFile(gitconfig.Format(settings))
	return []gitconfig.Setting{include}
}

func (p *planner) addGitFile(content []byte) string {
	p.userGit.files++
	name := link.OwnDir + "/gitfile-" + strconv.Itoa(p.userGit.files)
	p.addOwn(link.Mount{Op: link.File, Path: name, Source: string(content)})
	return name
}

// carryRepositoryIncludes stands in for the files that the repository's config includes, and git inside cannot see.
// The repository has chosen them, so only what shapes commits comes along.
func (p *planner) carryRepositoryIncludes() {
	g := &p.userGit
	var settings []gitconfig.Setting
	for _, s := range gitconfig.Flatten(g.place.Holds, g.repository...) {
		switch resolved := p.fs.Resolve(s.File).Path; {
		case p.isVisible(resolved):
		case shapesCommits(s.Setting):
			settings = append(settings, p.carry(s)...)
		case strings.HasPrefix(s.Key, "filter."):
			p.warn("git will not run the filters in %s, which the repository's config includes; "+
				"show it with --read", resolved)
		}
	}
	g.carried = append(g.carried, p.includeIf("gitdir:"+paths.Spell(g.place.GitDir, "/"), settings)...)
}

func (p *planner) isSecretSetting(s gitconfig.Setting) bool {
	if p.secrets.Disguiser == nil {
		return !s.IsHarmless() || s.IsAddress()
	}
	text := s.Key + " " + s.Value
	return p.secrets.Disguiser.IsSecretSetting(s) || p.secrets.Hide(text) != text
}

// carry returns what stands for one setting in the sandbox.
func (p *planner) carry(s gitconfig.Sourced) []gitconfig.Setting {
	role := s.Role()
	switch {
	case role == gitconfig.HostOnly, role == gitconfig.Signer:
		return nil
	case role == gitconfig.Rewrite:
		return p.carryRewrite(s.Setting)
	case p.isSecretSetting(s.Setting):
		return p.failInstead(s.Setting)
	}
	isKept := true
	switch {
	case s.Value == "":
	case role == gitconfig.Text:
		s.Value, isKept = p.carryText(s)
	case role == gitconfig.Folder:
		s.Value = p.carryFolder(s)
	case role == gitconfig.Command:
		s.Value = p.carryCommand(s)
	case role == gitconfig.Viewer:
		s.Value, isKept = p.carryViewer(s)
	case s.Key == "user.signingkey", s.Key == "safe.directory":
		s.Value = cmp.Or(p.hostPath(s.Value), s.Value)
	case s.Key == "lfs.storage":
		s.Value, isKept = p.carryLFSStorage(s)
	case s.Name() == "sslcapath":
		s.Value = p.hostPath(s.Value)
		isKept = p.isVisible(p.fs.Resolve(s.Value).Path)
	}
	if !isKept {
		return nil
	}
	return []gitconfig.Setting{s.Setting}
}

// carryLFSStorage keeps LFS from putting its objects into the private home, where git on the host never looks.
func (p *planner) carryLFSStorage(s gitconfig.Sourced) (dir string, isKept bool) {
	dir = p.hostPath(s.Value)
	if dir == "" || p.isWritable(p.fs.Resolve(dir).Path) {
		return s.Value, true
	}
	attributes, _ := readReal(p.Workspace+"/.gitattributes", maxGitFile)
	if bytes.Contains(attributes, []byte("filter=lfs")) && slices.Contains(p.userGit.active, s) {
		p.warn("LFS will keep its objects in .git/lfs, and not in %s (lfs.storage); allow that with --write %s",
			dir, printable.ShellWord(dir))
	}
	return "", false
}

// hostPath returns the absolute path that a value names on the host, or "" if it is relative.
func (p *planner) hostPath(value string) string { return gitconfig.AbsolutePath(value, p.Host.Home) }

// failInstead replaces a command that holds a secret by one that says so. Any other such setting is left out.
func (p *planner) failInstead(s gitconfig.Setting) []gitconfig.Setting {
	if s.Role() != gitconfig.Command || p.isSecretSetting(gitconfig.Setting{Key: s.Key}) {
		return nil
	}
	pattern, _ := s.Split()
	s.Value = "echo 'cordon: your git setting " + pattern + " holds a secret, so it is not in the sandbox' >&2; false"
	if strings.HasPrefix(s.Key, "alias.") {
		s.Value = "!" + s.Value
	}
	p.requireFilter(s)
	return []gitconfig.Setting{s}
}

// requireFilter makes git stop if a filter fails. By default it would store the file unfiltered.
func (p *planner) requireFilter(s gitconfig.Setting) {
	g := &p.userGit
	required := gitconfig.Setting{Key: s.Section() + ".required", Value: "true"}
	if strings.HasPrefix(s.Key, "filter.") && !slices.Contains(g.defaults, required) {
		// A required filter needs a command for each direction.
		g.defaults = append(g.defaults, required,
			gitconfig.Setting{Key: s.Section() + ".clean", Value: "cat"},
			gitconfig.Setting{Key: s.Section() + ".smudge", Value: "cat"})
	}
}

// carryRewrite drops the logins from an insteadOf. It drops the setting if it would turn an address that can work
// into one that cannot.
func (p *planner) carryRewrite(s gitconfig.Setting) []gitconfig.Setting {
	s, _ = p.rerouted(s)
	_, base := s.Split()
	base = gitconfig.WithoutLogin(base)
	s.Key = "url." + base + "." + s.Name()
	isFromHTTP := strings.HasPrefix(s.Value, "https://") || strings.HasPrefix(s.Value, "http://")
	if base == s.Value || p.isSecretSetting(s) || (isFromHTTP && p.isWorseThan(base, s.Value)) {
		return nil
	}
	return []gitconfig.Setting{s}
}

// isWorseThan compares the start of an address with that of an HTTP address.
func (p *planner) isWorseThan(rewritten, original string) bool {
	if local := strings.TrimPrefix(rewritten, "file://"); path.IsAbs(local) {
		return !p.isVisible(p.fs.Resolve(local).Path)
	}
	server, isRead := gitconfig.Server(rewritten)
	isReached := isRead && p.Policy.Reaches(server)
	if !strings.Contains(rewritten, "://") || strings.HasPrefix(rewritten, "ssh://") {
		return !isReached || !p.hasSSHAgent()
	}
	server, isRead = gitconfig.Server(original)
	return !isReached && isRead && p.Policy.Reaches(server)
}

func (p *planner) hasSSHAgent() bool {
	agent := p.Host.PathVariable("SSH_AUTH_SOCK", "")
	return agent != "" && slices.ContainsFunc(p.Policy.Granted(policy.Sockets), func(entry policy.Entry) bool {
		return entry.Path().Covers(agent) || entry.Path().Covers(hostfs.Resolve(agent).Path)
	})
}
