package trust

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

const (
	hooksReason  = "git runs its hooks"
	configReason = "git runs commands that it names"
)

func (v *survey) addRepository(top string) {
	if v.isForAgent {
		return
	}
	if gitDir := gitrepo.GitDir(top); gitDir != "" && protect.IsGitDir(gitDir) {
		v.addGitDir(gitDir, top)
	}
}

// addGitDir adds the config and the hooks of a git directory. top is where a relative core.hooksPath starts.
func (v *survey) addGitDir(gitDir, top string) {
	common := gitDir
	if named, err := hostfs.ReadFile(gitDir+"/commondir", gitconfig.MaxFileSize); err == nil {
		common = v.resolver.Resolve(new(gitconfig.Loader).Path(strings.TrimRight(string(named), "\r\n"), gitDir)).Path
	}
	if common != gitDir && !protect.IsGitDir(common) {
		common = gitDir
	}
	v.gitDirs = append(v.gitDirs, gitDir, common)
	if v.userGit == nil {
		user := gitconfig.User(v.user, gitDir)
		v.userGit = &user
	}
	if remotes := common + "/info/" + paths.LefthookRemotes; v.resolver.Exists(remotes) {
		v.match(remotes, unix.S_IFDIR)
	}
	usualHooks := append(v.userGit.Paths("core.hookspath"), common+"/hooks")
	repositoryHooks := v.addGitConfig(common+"/config", gitDir+"/config.worktree")
	for _, folder := range slices.Concat(usualHooks, repositoryHooks) {
		dir := path.Clean(v.userGit.Path(folder, top))
		// Hooks outside the workspace are the user's own, unless the repository's config points to them.
		isInside := v.isInside(dir) || v.isInside(v.resolver.Resolve(dir).Path)
		switch {
		case isInside && v.resolver.Resolve(dir).Path != top && hostfs.Lstat(dir).Mode != 0:
			v.addTree(dir, hooksReason)
		case isInside || slices.Contains(repositoryHooks, folder):
			v.addHooksByName(dir)
		}
	}
}

// addGitConfig adds a repository's config files, and the workspace's files that they include. It returns the
// folders that they give as core.hooksPath.
func (v *survey) addGitConfig(files ...string) (hookDirs []string) {
	for i := 0; i < len(files); i++ {
		if hostfs.Lstat(files[i]).Mode == 0 {
			continue
		}
		v.add(files[i], configReason, gitSettings)
		file := v.files[v.rel(files[i])]
		if file == nil {
			continue
		}
		for _, s := range gitconfig.Parse(file.Content) {
			if s.Key == "core.hookspath" {
				hookDirs = append(hookDirs, gitconfig.PossiblePaths(s.Value)...)
			}
			if !strings.HasPrefix(s.Key, "include") {
				continue
			}
			included := v.resolver.Resolve(v.userGit.Path(s.Value, path.Dir(files[i])))
			if v.isInside(included.Path) && !slices.Contains(files, included.Path) {
				files = append(files, included.Path)
				v.addLinks(included.Links, configReason)
			}
		}
	}
	return hookDirs
}

func (v *survey) addLinks(links []hostfs.Link, reason string) {
	for _, link := range links {
		if v.isInside(link.Path) {
			v.read(link.Path, reason, whole)
		}
	}
}

// hookNames are all that git looks for in a folder of hooks.
const hookNames = `applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg
	commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive
	post-update reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate
	fsmonitor-watchman post-index-change p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit`

// addHooksByName adds only the files that git would run, for a folder that holds more than hooks.
func (v *survey) addHooksByName(dir string) {
	for name := range strings.FieldsSeq(hookNames) {
		if hostfs.Lstat(dir+"/"+name).Mode != 0 {
			v.add(dir+"/"+name, hooksReason, whole)
		}
	}
}
