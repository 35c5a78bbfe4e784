package commandrules

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// location is the shell's current directory, as far as it is known. "" stands for an unknown directory.
type location struct {
	dir string
	// others are where the shell still is if a cd failed or was skipped.
	others []string
}

// Past these limits, a directory counts as unknown.
const mostDirs, longestDir = 8, 1024

func (w location) movedTo(dir word) location {
	move := func(from string) string {
		switch {
		case !dir.isKnown() || dir.text == "-" || len(from)+len(dir.text) > longestDir:
			return ""
		case path.IsAbs(dir.text):
			return path.Clean(dir.text)
		case from == "":
			return ""
		}
		return path.Join(from, dir.text)
	}
	next := location{dir: move(w.dir)}
	for _, other := range w.others {
		next.others = append(next.others, move(other))
	}
	if len(next.others) > mostDirs {
		next.others = []string{""}
	}
	return next
}

// or returns w, given that the shell may also be at other.
func (w location) or(other location) location {
	for _, dir := range append([]string{other.dir}, other.others...) {
		if dir != w.dir && !slices.Contains(w.others, dir) {
			w.others = append(slices.Clip(w.others), dir)
		}
	}
	if len(w.others) > mostDirs {
		w.others = []string{""}
	}
	return w
}

const devices = "/dev/null /dev/zero /dev/stdin /dev/stdout /dev/stderr /dev/tty /dev/fd/*"

// isOutside reports whether a path names a file that is not the command's to change. follows says that the program
// follows a link at the end of the path.
func (j *judge) isOutside(name word, follows bool) answer {
	if name.doubt > names {
		return maybe
	}
	text := strings.ReplaceAll(name.text, hole, "x")
	from := func(dir string) answer {
		full := text
		if !path.IsAbs(full) && dir == "" {
			return maybe
		}
		if !path.IsAbs(full) {
			full = dir + "/" + full
		}
		if text == "" || listed(devices, path.Clean(full)) {
			return no
		}
		// A final link is itself the file, unless a slash follows it.
		if folder, base := path.Split(full); !follows && base != "" && base != "." && base != ".." {
			return known(!j.isOwn(path.Join(j.paths.Resolve(folder).Path, base)))
		}
		return known(!j.isOwn(j.paths.Resolve(full).Path))
	}
	found := from(j.dir)
	for _, other := range j.others {
		if from(other) != found {
			return maybe
		}
	}
	return found
}

var privateFolders = []string{
	"/tmp/", "/var/tmp/", "/dev/shm/", "/run/cordon/home/", "/run/cordon/tmp/", "/private/tmp/",
}

// isOwn reports whether a real path is in the workspace, under a write grant, or in one of the sandbox's own folders.
func (r *Rules) isOwn(name string) bool {
	isGranted := func(grant link.Rule) bool { return paths.Covers(grant.Path, grant.Glob, name) }
	if paths.Within(name, r.Workspace) || slices.ContainsFunc(r.Writable, isGranted) || r.isInPrivateHome(name) {
		return true
	}
	for _, folder := range privateFolders {
		if rest, within := strings.CutPrefix(name, folder); within {
			first, _, _ := strings.Cut(rest, "/")
			return !paths.Within(r.Workspace, folder+first) && !paths.Within(r.Home, folder+first)
		}
	}
	return false
}

// isInPrivateHome is true for a path beneath the private home that neither lies in nor holds anything of the host's.
func (r *Rules) isInPrivateHome(name string) bool {
	isShown := func(at string) bool { return paths.Within(at, name) || (at != r.Home && paths.Within(name, at)) }
	return len(r.HomeMounts) > 0 && paths.Within(name, r.Home) && !slices.ContainsFunc(r.HomeMounts, isShown)
}

// isPlanted reports whether a command could have made a program. A grant must then name the program's path, and not
// only its name.
func (r *Rules) isPlanted(program string, paths *hostfs.Resolver) bool {
	dir := path.Dir(program)
	if slices.Contains(r.Path, dir) {
		return false
	}
	return r.isOwn(program) || r.isOwn(path.Join(paths.Resolve(dir).Path, path.Base(program)))
}
