package protect

import (
	"bytes"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// A push to a local path runs the hooks of the repository there. So the path must lead to a place where the guard
// judges hooks, now and later. Git tries the path with and without ".git", and follows a regular file there as a
// pointer.

const remotePathReason = "git would follow it to a remote, and run that remote's hooks"

// localPath returns the path in an address, unless git reaches the address over the network.
func localPath(address string) (name string, isLocal bool) {
	if name, isFile := strings.CutPrefix(address, "file://"); isFile {
		return name, true
	}
	host, _, hasColon := strings.Cut(address, ":")
	return address, !hasColon || strings.Contains(host, "/")
}

func notInWorkspace(address string) error {
	return fmt.Errorf("git would run the hooks at %.200s, which is not a full, plain path in the workspace", address)
}

// checkAddress judges where a remote is. If it is the source of a clone, it may also be in a read-only place.
func (r *Rules) checkAddress(address string, isSource bool) error {
	name, isLocal := localPath(address)
	switch {
	case !(gitconfig.Setting{Key: "remote.any.url", Value: address}).IsHarmless():
		return fmt.Errorf("the address %.200s could make git on the host run code", address)
	case !isLocal || address == ".":
		return nil
	case !path.IsAbs(name), name != address && strings.Contains(name, "%"):
		return notInWorkspace(address) // it would mean another place after a rename, or in another work tree
	}
	place := hostfs.Resolve(name)
	hasLink := slices.ContainsFunc(place.Links, func(step hostfs.Link) bool { return parent(step.Path) != "" })
	switch {
	case hasLink || place.Barrier != "":
	case r.Root(place.Path) == "":
		if isSource && place.Exists && r.git.isReadOnly(place.Path) && r.turnsInPlace(name) {
			return nil
		}
	case r.turnsInPlace(name) && isPlainRemote(place.Path) && isPlainRemote(place.Path+".git"):
		return nil
	}
	return notInWorkspace(address)
}

// turns returns the folders that a path leaves again by "..".
func turns(name string) (folders []string) {
	at := "/"
	for part := range strings.SplitSeq(name, "/") {
		if part == ".." {
			folders = append(folders, at)
		}
		at = path.Join(at, part)
	}
	return folders
}

// turnsInPlace reports whether each ".." of a path is in a guarded folder, which can be kept from becoming a link.
func (r *Rules) turnsInPlace(name string) bool {
	return !slices.ContainsFunc(turns(name), func(dir string) bool {
		return r.Root(dir) == "" || len(hostfs.Resolve(dir).Links) > 0
	})
}

// isPlainRemote reports whether git would stop at a path, and not follow it elsewhere.
func isPlainRemote(name string) bool {
	switch hostfs.Lstat(name).Kind() {
	case 0, unix.S_IFDIR:
		return true
	case unix.S_IFREG:
		return isDotGit(path.Base(name)) || isBundle(name)
	}
	return false
}

func isBundle(name string) bool {
	file, err := hostfs.OpenRegular(name)
	if err != nil {
		return false
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, int64(len("# v2 git bundle"))))
	return bytes.HasSuffix(start, []byte(" git bundle"))
}

// checkModuleAddress judges a URL in the .gitmodules file of a work tree. A relative one starts at the address of a
// remote, or at the work tree if there is none.
func (r *Rules) checkModuleAddress(address, top string) error {
	if !strings.HasPrefix(address, "./") && !strings.HasPrefix(address, "../") {
		return r.checkAddress(address, true)
	}
	var bases []string
	if gitDir := gitrepo.GitDir(top); gitDir != "" {
		for _, s := range r.loadConfig(gitDir).Settings {
			if pattern, _ := s.Split(); pattern == "remote.*.url" {
				bases = append(bases, s.Value)
			}
		}
	}
	if bases == nil {
		bases = []string{top}
	}
	for _, base := range bases {
		name, isLocal := localPath(base)
		if isLocal {
			if err := r.checkAddress(path.Join(absolute(name, top), address), true); err != nil {
				return err
			}
		} else if strings.Count(address, "../") > pathDepth(base) {
			return notInWorkspace(address) // git makes a local path of what climbs past the host
		}
	}
	return nil
}

// pathDepth counts the names in the path of a network address.
func pathDepth(address string) int {
	address = strings.TrimRight(address, "/")
	if _, rest, isURL := strings.Cut(address, "://"); isURL {
		return strings.Count(rest, "/")
	}
	return strings.Count(address, "/") + 1
}

// protectRemotePaths keeps the guarded paths that a config gives as remotes from leading elsewhere. It reports
// whether there are any.
func (r *Rules) protectRemotePaths(gitDir string, config *gitconfig.Loader, tops []string) (found bool) {
	values, namedBy := gitconfig.ValuesOf(config.Settings), gitrepo.CommonDir(gitDir)+"/config"
	for _, s := range config.Settings {
		name, isLocal := localPath(s.Value)
		isAddress := s.IsAddress() || (s.NamesRemote() && values["remote."+s.Value+".url"] == nil)
		if !isAddress || !isLocal || name == "." {
			continue
		}
		for _, top := range tops {
			full := config.Path(name, top)
			target := hostfs.Resolve(full).Path
			if r.Root(target) == "" && len(turns(full)) == 0 {
				continue
			}
			found = true
			for _, each := range append(turns(full), target, target+".git") {
				r.forbidLinks(each, namedBy)
			}
			r.git.remotePaths[target] = namedBy
			r.git.remotePaths[target+".git"] = namedBy
		}
	}
	return found
}
