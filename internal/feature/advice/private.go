package advice

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/core/shared/reach"
)

// toolFolders are made at the top of a home by tools, for their own use.
const toolFolders = `go bin lib node_modules snap Library R perl5 nltk_data scikit_learn_data tensorflow_datasets
	seaborn-data miniconda3 miniforge3 anaconda3 micromamba sdk Android Desktop Downloads Documents tmp`

// explainPrivate names what the command put beside the workspace, where the host never gets it.
func (e ending) explainPrivate() {
	told := 0
	for _, kind := range []link.ClueKind{link.PrivateWorktree, link.PrivateFolder, link.PrivateFile} {
		for _, name := range e.Clues.Of(kind) {
			if told < mostListed && e.isMeantForHost(kind, name) {
				told++
				e.warn(e.describePrivate(kind, name))
			}
		}
	}
}

// isMeantForHost tells a user's files from those that programs keep in their home and in /tmp.
func (e ending) isMeantForHost(kind link.ClueKind, name string) bool {
	dir := path.Dir(name)
	if name != path.Clean(name) || !paths.Within(e.Config().Workspace, dir) || e.Plan().MayWrite(name) {
		return false
	}
	mount := e.mountAt(dir)
	switch {
	case kind != link.PrivateWorktree && e.isAgentsOwn(name):
		return false
	case kind == link.PrivateWorktree, mount.Path != dir:
		return true
	case kind == link.PrivateFolder && e.isHome(dir) && !slices.Contains(strings.Fields(toolFolders), path.Base(name)):
		return true
	}
	return slices.ContainsFunc(e.command().paths, func(p namedPath) bool {
		return (strings.HasPrefix(p.spelled, "..") || e.isHome(dir)) && (paths.Within(p.name, name) || p.name == dir)
	})
}

// isAgentsOwn is true for a name in a whole agent's home that is hidden, or that its profile lists. A worktree lies in
// ~/.local/share, where agents make folders too.
func (e ending) isAgentsOwn(name string) bool {
	launch := e.Config().Launch
	inHome, isInHome := strings.CutPrefix(name, hostfs.Resolve(e.Config().Host.Home).Path+"/")
	isListed := func(place config.SetupPlace) bool { return paths.Within("/"+place.Name, "/"+inHome) }
	dir := path.Dir(name)
	isBesideWorkspace := dir == path.Dir(e.Config().Workspace) && !e.isHome(dir)
	return launch != nil && isInHome && !isBesideWorkspace &&
		(inHome[0] == '.' || slices.ContainsFunc(launch.Setup.Places, isListed))
}

func (e ending) mountAt(name string) link.Mount {
	return reach.New(e.Plan().Walls.Mounts).MountAt(name)
}

func (e ending) isHome(dir string) bool {
	return dir == e.Plan().Env["HOME"] || dir == hostfs.Resolve(e.Config().Host.Home).Path
}

func (e ending) describePrivate(kind link.ClueKind, name string) string {
	mount := e.mountAt(path.Dir(name))
	where := "the sandbox's own " + mount.Path + ", which ends with the sandbox"
	if mount.Op == link.Bind {
		where = "the sandbox's private home, at " + mount.Source + strings.TrimPrefix(name, mount.Path)
	}
	return name + " was written only in " + where + "; " + e.howToWrite(kind, name)
}

// howToWrite names the narrowest grant. That must exist, so the folder above is offered too where it is safe to grant.
func (e ending) howToWrite(kind link.ClueKind, name string) string {
	dir := path.Dir(name)
	advice := "to write it on the host, use " + e.flag("write", name)
	if hostfs.Resolve(name).Exists {
		if e.mayHoldCredentials(name) {
			advice += ", but it may hold credentials"
		}
		return advice
	}
	create := "mkdir "
	if kind == link.PrivateFile {
		create = "touch "
	}
	advice += " after `" + create + printable.ShellWord(name) + "`"
	if e.mountAt(dir).Path != dir && !e.mayHoldCredentials(dir) {
		advice += ", or " + e.flag("write", dir)
	}
	return advice
}

// flag returns the flag that grants exactly one path.
func (s sandbox) flag(access, name string) string {
	return "--" + access + " " + printable.ShellWord(paths.Spell(name, s.Config().Workspace))
}
