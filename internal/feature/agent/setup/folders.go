package setup

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

// The bounds of the search in one folder.
const (
	mostEntries = 20_000
	// manyLinks is how many links into one folder it takes to show that as a whole, which saves a mount for each.
	manyLinks = 8
)

// searchFolder finds what a carried folder needs from elsewhere: the targets of its links, and its imports. It also
// finds the .env files of skills.
func (g *gatherer) searchFolder(top spot) {
	targets := map[string][]spot{}
	queue := []spot{top}
	for budget := mostEntries; len(queue) > 0 && budget > 0; queue = queue[1:] {
		dir := queue[0]
		entries, _, _ := hostfs.List(dir.onHost, budget)
		budget -= len(entries) + 1
		// Beyond the top of a skill or a plugin, all is its author's.
		isPackage := dir != top && slices.ContainsFunc(entries, marksPackage)
		for _, entry := range entries {
			s := spot{path.Join(dir.name, entry.Name()), dir.onHost + "/" + entry.Name()}
			isFolder := entry.IsDir()
			if entry.Type()&fs.ModeSymlink != 0 {
				isFolder = g.noteLink(top, s, targets) && dir == top
			}
			switch {
			case dir == top && entry.Name() == g.openIn(top):
			case isFolder && !isPackage && entry.Name()[0] != '.' && !paths.HoldsDependencies(entry.Name()):
				queue = append(queue, s)
			case entry.Type().IsRegular() && entry.Name() == ".env":
				g.carryFile(s)
			case path.Base(top.name) == "rules" && path.Ext(s.name) == ".md" && g.isShown(g.fs.Resolve(s.onHost).Path):
				g.carryFile(s)
			}
		}
	}
	for _, twin := range slices.Sorted(maps.Keys(targets)) {
		g.showTargets(twin, targets[twin])
	}
}

func marksPackage(entry fs.DirEntry) bool {
	return wordlist.Has("SKILL.md .git .claude-plugin .codex-plugin package.json", entry.Name())
}

// noteLink adds a link's target to those that are to be shown, and reports whether it is a folder to search. Targets
// are grouped by the folder that mirrors top, if there is one.
//
// The user makes the links at the top of a folder. One further down may have come with a download, and is followed only
// to Markdown, or to a file at the same place in a mirror, which is how stow links.
func (g *gatherer) noteLink(top, s spot, targets map[string][]spot) (isFolder bool) {
	place := g.fs.Resolve(s.onHost)
	if !place.Exists {
		return false
	}
	beneath := s.onHost[len(top.onHost):]
	mirror, isMirrored := strings.CutSuffix(place.Path, beneath)
	isMirrored = isMirrored && path.Base(mirror) == path.Base(top.name)
	isMarkdown := path.Ext(s.name) == ".md" && path.Ext(place.Path) == ".md"
	isOwn := path.Dir(beneath) == "/" || isMirrored || isMarkdown
	switch {
	case g.isShown(place.Path) && !g.isCovered(place.Path) && !g.crossesHiddenLink(top, place):
		return place.Mode.IsDir()
	case !isOwn:
		g.leaveOut(g.short(s.onHost), "a link out of its folder; show the target with --read")
		return false
	case !g.admits(s, place):
		return false
	case place.Mode.IsRegular() && paths.CredentialFormat(place.Path) != paths.NoFormat:
		g.carryFile(s)
		return false
	case !isMirrored || g.crossesHiddenLink(top, place):
		mirror = ""
	}
	targets[mirror] = append(targets[mirror], s)
	return place.Mode.IsDir()
}

// crossesHiddenLink reports whether the way from a folder to a place has a link that the sandbox would lack.
func (g *gatherer) crossesHiddenLink(top spot, place hostfs.Place) bool {
	onTheWay := place.Links[min(len(g.fs.Resolve(top.onHost).Links), len(place.Links)):]
	return slices.ContainsFunc(onTheWay, func(l hostfs.Link) bool {
		_, isPlace := g.places[g.spotAt(l.Path).name]
		return !isPlace && !g.isShown(path.Dir(l.Path))
	})
}

func (g *gatherer) showTargets(mirror string, links []spot) {
	if place := g.fs.Resolve(mirror); mirror != "" && len(links) >= manyLinks && g.refusal(place) == "" {
		g.show(spot{onHost: mirror}, place)
		g.folders[mirror] = true
		return
	}
	for _, s := range links {
		place := g.fs.Resolve(s.onHost)
		g.show(spot{onHost: s.onHost}, place)
		g.folders[place.Path] = place.Mode.IsDir()
	}
}
