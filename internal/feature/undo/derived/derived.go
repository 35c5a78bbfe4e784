// Package derived recognises dependency and build folders, whose content a tool can make again. Undo does not save
// such folders by default. Start at Finder.Is.
package derived

import (
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// class says what a folder's name shows about it.
type class uint8

const (
	// cache is for a folder that holds nothing which anyone would miss.
	cache class = iota + 1
	// always is for a name that only tools use.
	always
	// ifIgnored is for a name that people use for sources too. Such a folder is derived only if git ignores it.
	ifIgnored
)

// docs/undo.md lists these.
var classes = map[string]class{
	"__pycache__": cache, ".pytest_cache": cache, ".mypy_cache": cache, ".ruff_cache": cache,
	".parcel-cache": cache, ".turbo": cache,

	"node_modules": always, "bower_components": always, ".pnpm-store": always, "site-packages": always,
	".venv": always, ".tox": always, ".nox": always, ".next": always, ".nuxt": always, ".svelte-kit": always,
	".dart_tool": always, ".zig-cache": always, ".stack-work": always,

	"build": ifIgnored, "_build": ifIgnored, ".build": ifIgnored, "dist": ifIgnored, "target": ifIgnored,
	"obj": ifIgnored, "vendor": ifIgnored, "venv": ifIgnored, "Pods": ifIgnored, ".gradle": ifIgnored,
}

// IsCache reports whether a derived folder is only a cache, whose loss is not worth reporting.
func IsCache(folder string) bool { return classes[path.Base(folder)] == cache }

// Finder keeps its first verdict on each folder, as a command may later delete the files that the verdict rests on.
// The zero value is ready. It is not safe for concurrent use.
type Finder struct {
	verdicts map[string]bool
	// tracked has, for each work tree, the folders with a name from classes in which git tracks a file.
	tracked map[string]map[string]bool
}

// Around returns the outermost derived folder that lies beneath root and holds a path, or "".
func (f *Finder) Around(root, name string) string {
	for at := len(strings.TrimSuffix(root, "/")); at < len(name); {
		part, _, isFolder := strings.Cut(name[at+1:], "/")
		at += 1 + len(part)
		if !isFolder || part == ".git" {
			break
		}
		if classes[part] != 0 && f.Is(name[:at]) {
			return name[:at]
		}
	}
	return ""
}

// Is reports whether a folder is derived. A folder is not if git tracks a file in it, or if it is a work tree.
func (f *Finder) Is(folder string) bool {
	kind := classes[path.Base(folder)]
	verdict, isKnown := f.verdicts[folder]
	if kind == 0 || isKnown {
		return verdict
	}
	if f.verdicts == nil {
		f.verdicts, f.tracked = map[string]bool{}, map[string]map[string]bool{}
	}
	top := workTreeOf(folder)
	if top == "" {
		verdict = kind != ifIgnored
	} else {
		verdict = top != folder && !f.trackedIn(top)[folder] && (kind != ifIgnored || isIgnored(top, folder))
	}
	f.verdicts[folder] = verdict
	return verdict
}

// workTreeOf returns the top of the innermost work tree that is or holds a folder, or "".
func workTreeOf(folder string) string {
	for ; folder != "/"; folder = path.Dir(folder) {
		if hostfs.Lstat(folder+"/.git").Mode != 0 {
			return folder
		}
	}
	return ""
}

func (f *Finder) trackedIn(top string) map[string]bool {
	if folders := f.tracked[top]; folders != nil {
		return folders
	}
	folders := map[string]bool{}
	f.tracked[top] = folders
	gitDir := gitrepo.GitDir(top)
	if gitDir == "" {
		return folders
	}
	gitrepo.Open(gitrepo.CommonDir(gitDir)).Index(gitDir, func(entry gitrepo.IndexEntry) bool {
		start := 0
		for at, c := range entry.Path {
			if c != '/' {
				continue
			}
			if classes[string(entry.Path[start:at])] != 0 {
				folders[top+"/"+string(entry.Path[:at])] = true
			}
			start = at + 1
		}
		return true
	})
	return folders
}
