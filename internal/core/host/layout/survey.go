package layout

import (
	"fmt"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/search"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// mostSecrets bounds the time that the masks take to mount.
const mostSecrets = 5_000

// findings is what must be masked at one moment.
type findings struct {
	// secrets has the most important files first, as only so many get a copy.
	secrets []*secretFile
	byPath  map[string]*secretFile
	// closed has the paths that are hidden whatever they hold, each with the reason.
	closed map[string]string
	// folders has those of the workspace and its repository.
	folders [][]search.Folder
	// cut has the write grants that were too large to be searched in full.
	cut []string
}

// survey searches the scope as it is now. It is not safe for concurrent use.
func (p *planner) survey() (findings, error) {
	f := findings{byPath: map[string]*secretFile{}, closed: map[string]string{}}
	cache := p.scope.cache
	in := p.newInspector(cache)
	var all [][]search.Folder
	for _, q := range p.scope.own {
		found := cache.Walk(q)
		if found.IsCut {
			return f, fmt.Errorf("%s has over %d folders, too many to search for credential files; "+
				"work in a smaller folder, or hide the largest with --deny-read", q.Root, q.MostFolders)
		}
		if q.Root == p.Workspace {
			for _, name := range p.repositoryConfigs() {
				f.add(in.inspect(path.Clean(name), paths.GitConfigFormat))
			}
		}
		f.take(in, found)
		all = append(all, found.Folders)
		if q.Root != p.Origin || q.Root == p.Workspace {
			f.folders = all
		}
	}
	for _, q := range p.scope.outside {
		found := cache.Walk(q)
		if !q.IsHostile { // what the user cannot read, no command can
			found.Files = slices.DeleteFunc(found.Files, func(name string) bool { return !isReadable(name) })
		}
		f.take(in, found)
		all = append(all, found.Folders)
		if q.Modes {
			p.closeOwnerOnly(found, f.closed)
		} else if found.IsCut && q.IsHostile && q.MostFolders == mostGrantFolders {
			f.cut = append(f.cut, q.Root)
		}
	}
	f.addHardLinks(in, all)
	if len(f.secrets) > mostSecrets {
		return f, fmt.Errorf("there are over %d files with credentials to mask, such as %s; "+
			"delete them, or hide their folder with --deny-read", mostSecrets, f.secrets[mostSecrets/2].path)
	}
	return f, nil
}

func isReadable(name string) bool { return unix.Access(name, unix.R_OK) == nil }

func (f *findings) take(in *inspector, found search.Found) {
	for _, name := range found.Files {
		if len(f.secrets) <= mostSecrets {
			f.add(in.inspect(name, in.p.formatOf(name)))
		}
	}
	for _, dir := range found.Unlisted {
		f.closed[dir] = "it cannot be searched for credential files"
	}
	// A file may have its format only by way of a link to its folder, as settings.json has in .claude.
	const mostLinks, mostEntries = 200, 200
	for _, dir := range found.DotLinks[:min(len(found.DotLinks), mostLinks)] {
		if place := hostfs.Resolve(dir); place.Mode.IsDir() && in.p.scope.shows(place.Path) {
			entries, _, _ := hostfs.List(place.Path, mostEntries)
			for _, entry := range entries {
				if name := dir + "/" + entry.Name(); !in.p.mayHoldCredentials(place.Path + "/" + entry.Name()) {
					f.add(in.inspect(name, in.p.formatOf(name)))
				}
			}
		}
	}
}

func (f *findings) add(file *secretFile) {
	if file == nil {
		return
	}
	first := f.byPath[file.path]
	if first == nil {
		f.byPath[file.path] = file
		f.secrets = append(f.secrets, file)
		return
	}
	first.links = append(first.links, file.links...)
	if first.format != file.format {
		first.shown = nil // a command may have made a link, to have the file read by a parser that misses its secrets
	}
}

// addHardLinks gives each secret file's other names the same mask.
func (f *findings) addHardLinks(in *inspector, folders [][]search.Folder) {
	inodes, linked := map[search.Inode]bool{}, map[search.Inode]*secretFile{}
	for _, file := range f.secrets {
		if inode := search.InodeOf(file.info); file.info.Links > 1 && !inodes[inode] {
			inodes[inode], linked[inode] = true, file
		}
	}
	for _, name := range in.cache.HardLinks(inodes, folders...) {
		info, _ := hostfs.Look(name)
		if file := linked[search.InodeOf(info)]; file != nil && !in.p.isAskedFor(name) {
			f.add(&secretFile{path: name, info: info, format: file.format, shown: file.shown})
		}
	}
}
