package setup

import (
	"maps"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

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
	masks := make([]string, len(names))
	workers := runtime.GOMAXPROCS(0)
	var reading sync.WaitGroup
	for first := range min(workers, len(names)) {
		reading.Go(func() {
			for i := first; i < len(names); i += workers {
				masks[i] = maskOf(names[i])
			}
		})
	}
	reading.Wait()
	for i, name := range names {
		if masks[i] == "" {
			continue
		}
		if _, isDenied := g.denial(g.Config.Policy, hostfs.Place{Path: name}); !isDenied {
			g.Masks[name] = masks[i]
			g.leaveOut("a token in "+g.short(name), onlyInSettings)
		}
	}
}

// maskOf returns what to show in place of a file, or "" if it has no token.
func maskOf(name string) string {
	data, err := read(hostfs.Place{Path: name}, largestText)
	if err != nil || slices.Contains(data, 0) {
		return ""
	}
	text := string(data)
	if shown := withoutTokens(text); shown != text {
		return shown
	}
	return ""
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
