// Package search finds the files that may hold credentials, and keeps what it found so that the next search only has to
// check each folder's stamp. It reads no file's content.
//
// Start at Cache.Walk, in walk.go. cache.go says when an answer may be kept. index.go asks git's index about a file,
// and links.go finds a file's other names.
package search

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Query says where to search, and for what.
type Query struct {
	// Root is a real path.
	Root string
	// Depth is how many levels of folders to search, with the root as the first. MostFolders bounds their number.
	Depth, MostFolders int
	// IsHostile means that a command may have locked a folder, and can unlock it.
	IsHostile bool
	// Modes asks for Found.OwnerOnly.
	Modes bool
	// Wants picks files by their paths. Its answers are cached, so they may depend only on the cache's context.
	Wants func(name string) bool
	// Skips reports whether to leave out a folder.
	Skips func(parent Folder, name string) bool
}

// Folder is a folder that was searched.
type Folder struct {
	Path string
	Info hostfs.Info
	// listing has a slash, and then each name of interest with its kind before it and a slash after it.
	listing string
}

// The kinds of name in a listing.
const (
	subfolder = 'd'
	wanted    = 'w'
	dotLink   = 'l'
	// watched is for a file that is owner-only, or could become so with no change to its folder.
	watched = 'm'
	// head is for git's HEAD.
	head = 'h'
)

// HasFolder reports whether a folder with this name lies in f.
func (f Folder) HasFolder(name string) bool {
	return strings.Contains(f.listing, "/"+string(subfolder)+name+"/")
}

// HasHead reports whether f has a file called HEAD, as git's folders do.
func (f Folder) HasHead() bool { return strings.Contains(f.listing, "/"+string(head)+"HEAD/") }

// GitFolder stands for any folder that HasHead.
var GitFolder = Folder{listing: "/" + string(head) + "HEAD/"}

// Found is the result of a walk. Each list has the shallowest paths first.
type Found struct {
	Folders []Folder
	// Files has all that Query.Wants, other than folders.
	Files []string
	// DotLinks has the symbolic links whose names start with a dot. Some, such as .claude, give a file its meaning.
	DotLinks []string
	// OwnerOnly has the files, other than programs, that only their owner may read.
	OwnerOnly []string
	// Unlisted has the folders that could not be searched, though a command might open something in them.
	Unlisted []string
	// IsCut means that there were over Query.MostFolders.
	IsCut bool
}

// longestFolder leaves room for a file's name, in a path that can be mounted on.
const longestFolder = unix.PathMax - 300

// Walk searches a tree, level by level. It follows no links.
func (c *Cache) Walk(q Query) (found Found) {
	level := []string{q.Root}
	for depth := 0; depth < q.Depth && len(level) > 0; depth++ {
		var next []string
		if room := q.MostFolders - len(found.Folders); len(level) > room {
			level, found.IsCut = level[:room], true
		}
		// Fresh memory costs a start about as much as the system calls do, so the level is filtered in place.
		found.Folders = slices.Grow(found.Folders, len(level))
		folders := found.Folders[len(found.Folders):][:len(level)]
		c.statAll(q.Root, level, folders)
		for _, folder := range folders {
			dir := folder.Path
			if err := c.fill(&q, &folder); err == nil {
				found.Folders = append(found.Folders, folder)
				next = found.take(&q, folder, next)
			} else if mayBeEntered(dir, err) {
				found.Unlisted = append(found.Unlisted, dir)
			}
		}
		level = next
	}
	return found
}

func mayBeEntered(dir string, listErr error) bool {
	if errors.Is(listErr, unix.EACCES) {
		owner, _ := hostfs.Owner(dir)
		return unix.Access(dir, unix.X_OK) == nil || int(owner) == os.Geteuid()
	}
	return !hostfs.IsCutOff(listErr)
}

// take adds what is in a folder, and appends the folders that are still to be searched.
func (found *Found) take(q *Query, folder Folder, next []string) []string {
	for item := range strings.SplitSeq(folder.listing, "/") {
		if item == "" {
			continue
		}
		switch name := join(folder.Path, item[1:]); item[0] {
		case subfolder:
			if !q.Skips(folder, name) {
				next = append(next, name)
			}
		case wanted:
			found.Files = append(found.Files, name)
		case dotLink:
			found.DotLinks = append(found.DotLinks, name)
		case watched:
			if info := hostfs.Lstat(name); IsOwnerOnly(info) && !isProgram(info) {
				found.OwnerOnly = append(found.OwnerOnly, name)
			}
		}
	}
	return next
}

func join(dir, base string) string { return strings.TrimSuffix(dir, "/") + "/" + base }

// IsOwnerOnly reports whether a file or folder exists, and is closed to all but its owner.
func IsOwnerOnly(info hostfs.Info) bool { return info.Mode != 0 && info.Mode&0o055 == 0 }

func isProgram(info hostfs.Info) bool { return info.Mode&0o100 != 0 }

// statAll takes the status of some folders beneath a root. That is most of the work of a cached search.
func (c *Cache) statAll(root string, dirs []string, folders []Folder) {
	const share = 256
	from, skip := unix.AT_FDCWD, 0
	if len(dirs) > share/8 { // the kernel then need not follow the root's path each time
		if fd, err := hostfs.OpenFolder(root); err == nil {
			defer unix.Close(fd)
			from, skip = fd, len(join(root, ""))
		}
	}
	var taken atomic.Int64
	work := func() {
		for start := 0; start < len(dirs); {
			start = int(taken.Add(share)) - share
			for i := start; i < min(start+share, len(dirs)); i++ {
				folders[i].Path = dirs[i]
				folders[i].Info, _ = c.stat(hostfs.Entry{Dir: from, Name: dirs[i][skip:]})
			}
		}
	}
	var helpers sync.WaitGroup
	for range min(len(dirs)/share, runtime.GOMAXPROCS(0)-1) {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
}

// fill sets a folder's listing.
func (c *Cache) fill(q *Query, folder *Folder) (err error) {
	dir := folder.Path
	if len(dir) > longestFolder {
		return unix.ENAMETOOLONG
	}
	if _, isKnown := c.devices[folder.Info.Device]; !isKnown && folder.Info.Mode != 0 {
		c.devices[folder.Info.Device] = keepsTimes(dir)
	}
	list := func() (listing string, cost int) {
		listing, cost, err = q.list(dir)
		return listing, cost
	}
	switch {
	case folder.Info.Kind() != unix.S_IFDIR: // it is gone, or lies in a locked folder
		folder.listing, _ = list()
	case q.Modes:
		folder.listing = c.Answer("modes "+dir, "", list, folder.Info)
	default:
		folder.listing = c.Answer(dir, "", list, folder.Info)
	}
	return err
}

func (q *Query) list(dir string) (listing string, cost int, err error) {
	const costOfOpening = 20
	mayList := unix.Access(dir, unix.R_OK|unix.X_OK) == nil
	if !mayList && !q.IsHostile {
		return "/", 0, nil // Each would change its mode
	}
	var items []string
	err = hostfs.With(dir, false, func(folder hostfs.Entry) error {
		return folder.Each(0, func(child hostfs.Entry, kind uint32) error {
			cost++
			for _, kind := range q.kindsOf(dir, child, kind) {
				items = append(items, string(kind)+child.Name+"/")
			}
			return nil
		})
	})
	if err != nil {
		return "", 0, err
	}
	slices.Sort(items)
	return "/" + strings.Join(items, ""), cost + costOfOpening, nil
}

func (q *Query) kindsOf(dir string, child hostfs.Entry, kind uint32) (kinds []rune) {
	switch {
	case kind == unix.S_IFDIR:
		return []rune{subfolder}
	case q.Wants(join(dir, child.Name)):
		kinds = append(kinds, wanted)
	case kind == unix.S_IFLNK && child.Name[0] == '.':
		return []rune{dotLink}
	}
	if child.Name == "HEAD" {
		kinds = append(kinds, head)
	}
	var stat unix.Stat_t
	if q.Modes && kind == unix.S_IFREG && unix.Fstatat(child.Dir, child.Name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
		// Another user's file stays out of reach, unless it is given to this one.
		info := hostfs.InfoOf(&stat)
		if !isProgram(info) && (int(stat.Uid) == os.Geteuid() || IsOwnerOnly(info)) {
			kinds = append(kinds, watched)
		}
	}
	return kinds
}
