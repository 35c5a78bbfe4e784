package setup

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/host/search"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

const (
	// downloads end the paths of the folders that an agent fills from a marketplace. No token of the user's is there.
	downloads = "/plugins/cache /plugins/marketplaces /installed-plugins /agent/npm /agent/git"
	// notText are the endings of files that are not worth opening.
	notText = ".png .jpg .jpeg .gif .webp .ico .pdf .ttf .otf .woff .woff2 .zip .gz .mp3 .mp4 .wasm .pyc .so .xsd .map"
)

// maskShownFiles hides the tokens in the files that are shown as they are, such as a skill's scripts and a subagent.
func (g *gatherer) maskShownFiles() {
	names := g.listShownFiles()
	if len(names) == 0 {
		return
	}
	cache := search.Load(g.ScanFile, "")
	for _, name := range names {
		mask := cache.AnswerFor(name, func() (string, int) { return maskOf(name) })
		if mask == "" {
			continue
		}
		if _, isDenied := g.denial(g.Config.Policy, hostfs.Place{Path: name}); !isDenied {
			g.Masks[name] = mask
			g.leaveOut("a token in "+g.short(name), onlyInSettings)
		}
	}
	_ = hostfs.MakeDir(path.Dir(g.ScanFile), 0o700) // with no cache, a start only takes longer
	cache.Save()
}

// maskOf returns what to show in place of a file, or "" if it has no token. Only the latter is worth keeping, and so
// has a cost.
func maskOf(name string) (mask string, cost int) {
	const costOfFile = 100
	data, err := read(hostfs.Place{Path: name}, largestText)
	if err != nil {
		return "", 0
	}
	if text := string(data); !slices.Contains(data, 0) {
		if shown := withoutTokens(text); shown != text {
			return shown, 0
		}
	}
	return "", costOfFile
}

// listShownFiles leaves out credential files, which every sandbox hides by their format.
func (g *gatherer) listShownFiles() (names []string) {
	listed := map[string]bool{}
	add := func(name string) {
		_, isMasked := g.Masks[name]
		if !isMasked && !wordlist.Has(notText, path.Ext(name)) && paths.CredentialFormat(name) == paths.NoFormat {
			names = append(names, name)
		}
	}
	for _, top := range slices.Sorted(maps.Keys(g.folders)) {
		if g.Config.IsWritable(top) || isDownloaded(top) {
			continue
		}
		if !g.folders[top] { // it is the target of a link to a file
			add(top)
			continue
		}
		budget := mostEntries
		for queue := []string{top}; len(queue) > 0 && budget > 0; queue = queue[1:] {
			dir := queue[0]
			if listed[dir] || holdsPackages(path.Base(dir)) {
				continue
			}
			listed[dir] = true
			entries, _, _ := hostfs.List(dir, budget)
			budget -= len(entries)
			for _, entry := range entries {
				if entry.IsDir() {
					queue = append(queue, dir+"/"+entry.Name())
				} else if entry.Type().IsRegular() {
					add(dir + "/" + entry.Name())
				}
			}
		}
		if budget <= 0 {
			g.leaveOut("a full search for tokens in "+g.short(top), "it has over "+strconv.Itoa(mostEntries)+" files")
		}
	}
	return names
}

func isDownloaded(name string) bool {
	return slices.ContainsFunc(strings.Fields(downloads), func(end string) bool {
		return strings.Contains(name+"/", end+"/")
	})
}

func holdsPackages(name string) bool {
	return wordlist.Has(".git venv", name) || paths.HoldsDependencies(name)
}
