package protect

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/origin"
)

const alternatesFile = "info/alternates"

// objectCheck is one pass over the files that a command has written in a store.
type objectCheck struct {
	git      *gitrepo.Repo
	verifier *gitrepo.Verifier
	// store ends with a slash.
	store     string
	notes     []string
	survivors origin.Survivors
	// isMade says that a sandbox made the repository, as `git clone --reference` does with alternates.
	isMade bool
	packs  map[string]bool // those that have been checked
	forged []string
}

func (c *objectCheck) check(rel string) {
	name, folded := c.store+rel, foldCase(rel)
	folder, base := path.Split(folded)
	id := gitrepo.FromHex(strings.Replace(folded, "/", "", 1))
	switch extension := path.Ext(base); {
	case len(id) == c.git.IDSize() && len(folder) == len("00/"):
		if c.canStillChange(name) || c.verifier.IsForgedObject(name, id) {
			c.forged = append(c.forged, name)
		}
	case folder == "pack/" && (extension == ".idx" || extension == ".pack"):
		c.checkPack(strings.TrimSuffix(name, path.Ext(name)))
	case folded == alternatesFile:
		isNew := hostfs.Lstat(name).Size > 0 && !slices.Contains(c.notes, alternatesNote(name))
		if !c.isMade && (isNew || c.canStillChange(name)) {
			c.forged = append(c.forged, name)
		}
	case folder == "info/commit-graphs/":
		c.dropCache(name, c.store+folder+"commit-graph-chain")
	case folder == multiPackFolder:
		c.dropCache(name, c.store+multiPackChain)
	case folded == "info/commit-graph", folded == multiPackIndex, extension == ".rev", extension == ".bitmap":
		c.dropCache(name)
	}
}

// canStillChange is true for a file that a process has open for writing. Git closes an object before it names it.
func (c *objectCheck) canStillChange(name string) bool {
	return bool(c.survivors) && hostfs.HasWriter(name)
}

// A multi-pack index lists the objects of several packs. It is one file, or a chain of them.
const (
	multiPackIndex  = "pack/multi-pack-index"
	multiPackFolder = multiPackIndex + ".d/"
	multiPackChain  = multiPackFolder + "multi-pack-index-chain"
)

func (c *objectCheck) checkPack(pack string) {
	if c.packs[pack] {
		return
	}
	c.packs[pack] = true
	checksums := c.git.PackChecksums(pack)
	if slices.Contains(c.notes, itemNote(pack, checksums)) && c.git.MatchesChecksums(pack, checksums) {
		return
	}
	if c.canStillChange(pack+".idx") || c.canStillChange(pack+".pack") || c.verifier.IsForgedPack(pack) {
		c.forged = append(c.forged, pack+".idx")
	}
	// The user's caches would point into a pack that has been replaced.
	c.dropCache(pack+".rev", pack+".bitmap")
	indexes := map[string]string{c.store + multiPackIndex: multiPackIndex}
	layers, _, _ := hostfs.List(c.store+multiPackFolder, maxSuspects)
	for _, layer := range layers {
		indexes[c.store+multiPackFolder+layer.Name()] = multiPackChain
	}
	for _, index := range slices.Sorted(maps.Keys(indexes)) {
		if gitrepo.NamesPack(index, foldCase(path.Base(pack))) {
			c.dropCache(c.store + indexes[index])
		}
	}
}

// dropCache removes files that git trusts without a check, and works without.
func (c *objectCheck) dropCache(names ...string) {
	for _, name := range names {
		if hostfs.Lstat(name).Mode == 0 {
			continue
		}
		if err := hostfs.With(name, true, hostfs.Entry.Remove); err != nil && !hostfs.IsAbsent(err) {
			c.forged = append(c.forged, name)
		}
	}
}
