package trust

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

const (
	hooksReason  = "git runs its hooks"
	configReason = "git runs commands that it names"
)

func (v *survey) repository(top string) {
	if gitDir := gitrepo.GitDir(top); gitDir != "" && protect.IsGitDir(gitDir) {
		v.gitDir(gitDir, top)
	}
}

func (v *survey) gitDir(gitDir, top string) {
	common := gitDir
	if named, err := hostfs.ReadFile(gitDir+"/commondir", gitconfig.MaxFileSize); err == nil {
		common = v.paths.Resolve(new(gitconfig.Loader).Path(strings.TrimRight(string(named), "\r\n"), gitDir)).Path
	}
	if common != gitDir && !protect.IsGitDir(common) {
		common = gitDir
	}
	v.gitDirs = append(v.gitDirs, gitDir, common)
	if v.userGit == nil {
		user := gitconfig.User(v.user, gitDir)
		v.userGit = &user
	}
	folders := append(v.userGit.Paths("core.hookspath"), common+"/hooks")
	files := []string{common + "/config", gitDir + "/config.worktree"}
	var chosen []string // by the repository, and not by the user
	for i := 0; i < len(files); i++ {
		if hostfs.Lstat(files[i]).Mode == 0 {
			continue
		}
		v.add(files[i], configReason, gitSettings)
		if file := v.files[v.rel(files[i])]; file != nil {
			for _, s := range gitconfig.Parse(file.Content) {
				included := v.paths.Resolve(v.userGit.Path(s.Value, path.Dir(files[i])))
				if s.Key == "core.hookspath" {
					folders, chosen = append(folders, gitconfig.Readings(s.Value)...), append(chosen, gitconfig.Readings(s.Value)...)
				} else if strings.HasPrefix(s.Key, "include") && v.isOwn(included.Path) && !slices.Contains(files, included.Path) {
					files = append(files, included.Path)
					v.addLinks(included.Links, configReason)
				}
			}
		}
	}
	for _, folder := range folders {
		v.hooks(path.Clean(v.userGit.Path(folder, top)), top, slices.Contains(chosen, folder))
	}
}

func (v *survey) addLinks(links []hostfs.Link, reason string) {
	for _, link := range links {
		if v.isOwn(link.Path) {
			v.read(link.Path, reason, whole)
		}
	}
}

// hookNames are all that git looks for in a folder of hooks.
const hookNames = `applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg post-commit
	pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive post-update reference-transaction
	push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman post-index-change
	p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit`

func (v *survey) hooks(folder, top string, evenOutside bool) {
	switch isOwn := v.isOwn(folder) || v.isOwn(v.paths.Resolve(folder).Path); {
	case !isOwn && !evenOutside:
	case isOwn && v.paths.Resolve(folder).Path != top && hostfs.Lstat(folder).Mode != 0:
		v.addTree(folder, hooksReason)
	default:
		for name := range strings.FieldsSeq(hookNames) {
			if hostfs.Lstat(folder+"/"+name).Mode != 0 {
				v.add(folder+"/"+name, hooksReason, whole)
			}
		}
	}
}
