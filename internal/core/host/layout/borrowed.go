package layout

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// A workspace may borrow its history from a folder elsewhere, which a pointer file names. Anyone could have written
// that file. So the folder is granted only if it points back, and otherwise the user is told the flag.

const jjRepoSuffix = "/.jj/repo"

// jjRepo returns the real path of the workspace's jj repository, or "".
func (p *planner) jjRepo() string {
	place := p.fs.Resolve(p.Workspace + jjRepoSuffix)
	repo := place.Path
	if place.Exists && place.Mode.IsRegular() {
		repo = p.follow(p.Workspace+jjRepoSuffix, "")
	}
	if !place.Exists || repo == "" || !p.fs.Exists(repo+"/op_store") {
		return ""
	}
	return repo
}

// grantJJRepo shows a second jj workspace its repository, and the git directory that is colocated with that.
func (p *planner) grantJJRepo(g grant) {
	repo := p.jjRepo()
	top, isUsual := strings.CutSuffix(repo, jjRepoSuffix)
	if !isUsual || paths.Within(repo, p.Workspace) || !p.listsWorkspace(repo) {
		return
	}
	p.addGrant(repo, g)
	// A command can change git_target, so it only ever selects this one folder.
	gitDir := top + "/.git"
	if p.repository == "" && p.follow(repo+"/store/git_target", "") == gitDir && p.isGitDir(gitDir) {
		p.repository = gitDir
		p.addGrant(gitDir, g)
	}
}

// listsWorkspace reports whether a jj repository names the workspace in return. Its list is a protocol buffer, in which
// each workspace's path is field 2.
func (p *planner) listsWorkspace(repo string) bool {
	const pathTag = 2<<3 | 2
	list, _ := hostfs.ReadFile(repo+"/workspace_store/index", maxGitFile)
	relative, _ := filepath.Rel(repo, p.Workspace) // both are absolute
	return slices.ContainsFunc([]string{relative, p.Workspace}, func(name string) bool {
		field := binary.AppendUvarint([]byte{pathTag}, uint64(len(name)))
		return bytes.Contains(list, append(field, name...))
	})
}

// warnOfBorrowed names the flags for the borrowed folders that the sandbox lacks.
func (p *planner) warnOfBorrowed() error {
	if p.gitDir != "" {
		p.warnOfAlternates(gitrepo.CommonDir(p.gitDir))
	}
	if repo := p.jjRepo(); repo != "" {
		folders := []string{repo}
		gitDir := p.follow(repo+"/store/git_target", "")
		if gitDir != "" && !paths.Within(gitDir, repo) && p.isGitDir(gitDir) {
			folders = append(folders, gitDir)
		}
		p.warnOfUnseen("jj keeps this workspace's history", "--write", folders)
	}
	if shared := p.follow(p.Workspace+"/.hg/sharedpath", ""); shared != "" && p.fs.Exists(shared+"/store") {
		p.warnOfUnseen("hg keeps this workspace's history", "--write", []string{shared})
	}
	return nil
}

func (p *planner) warnOfAlternates(gitDir string) {
	stores := p.withAlternates(nil, gitDir+"/objects")
	if len(stores) == 0 {
		return
	}
	// The submodules of such a clone may borrow too.
	modules, _ := hostfs.Walk(gitDir+"/modules", func(_ string, entry fs.DirEntry) (match, descend bool) {
		isStore := entry.Name() == "objects"
		return isStore, !isStore && entry.IsDir()
	})
	for _, objects := range modules {
		stores = p.withAlternates(stores, objects)
	}
	p.warnOfUnseen("git keeps objects of this clone", "--read", stores)
}

// withAlternates adds the object stores that one borrows from, and those that they borrow from.
func (p *planner) withAlternates(stores []string, objects string) []string {
	const mostStores = 20
	list, _ := hostfs.ReadFile(objects+"/info/alternates", maxSmallPointer)
	for line := range strings.Lines(string(list)) {
		line = strings.TrimSuffix(line, "\n")
		if unquoted, err := strconv.Unquote(line); err == nil {
			line = unquoted
		}
		if line == "" || line[0] == '#' || len(stores) >= mostStores {
			continue
		}
		// The user is never advised to show a folder that is no object store, such as ~/.ssh.
		store := p.realFrom(objects, line)
		if path.Base(store) == "objects" && p.fs.Exists(store+"/pack") && !slices.Contains(stores, store) {
			stores = p.withAlternates(append(stores, store), store)
		}
	}
	return stores
}

// maxSmallPointer bounds the paths that a start has to resolve.
const maxSmallPointer = 16 << 10

func (p *planner) warnOfUnseen(what, flag string, folders []string) {
	var flags []string
	for _, dir := range folders {
		if !p.isVisible(dir) {
			flags = append(flags, flag, printable.ShellWord(dir))
		}
	}
	if len(flags) > 0 {
		const format = "%s outside the sandbox; if you set that up, add %s"
		p.warn(format, what, printable.Line(strings.Join(flags, " ")))
	}
}
