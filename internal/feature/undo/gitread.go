package undo

import (
	"bytes"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// This file has the questions about a repository that only undo asks. Each rel is a path from a git directory.

// holdsRefs reports whether git reads refs from a file.
func holdsRefs(rel string) bool {
	holdsMany := rel == gitrepo.PackedRefs || rel == gitrepo.StashLog || rel == gitrepo.TableList || isTableFile(rel)
	return holdsMany || gitrepo.IsRefName(rel)
}

// isTableFile reports whether a file is one of the tables of a reftable.
func isTableFile(rel string) bool {
	return strings.HasPrefix(rel, "reftable/") && strings.HasSuffix(rel, ".ref")
}

// isObjectFile reports whether a file is a loose object or part of a pack. Git never changes such a file.
func isObjectFile(rel string) bool {
	inner, isInStore := strings.CutPrefix(rel, "objects/")
	folder, name, _ := strings.Cut(inner, "/")
	if !isInStore || strings.Contains(name, "/") {
		return false
	}
	if folder != "pack" {
		return len(folder) == 2 && gitrepo.IsHexID(folder+name)
	}
	_, extension, _ := strings.Cut(name, ".")
	isPartOfPack := slices.Contains([]string{"pack", "idx", "rev", "promisor", "mtimes"}, extension)
	return isPartOfPack && !strings.HasPrefix(name, "multi-pack-index")
}

// refsInFile returns the refs whose values may depend on a file. If the file can hold several refs, covers tests
// whether a name could be among them. The caller needs that to notice a deleted ref, which is not listed.
func refsInFile(store *gitrepo.RefStore, rel string) (refs []gitrepo.Ref, covers func(name string) bool) {
	switch {
	case store.IsReftable || rel == gitrepo.PackedRefs || strings.HasPrefix(rel, "reftable/"):
		return store.All(), func(string) bool { return true }
	case rel == gitrepo.StashRef || rel == gitrepo.StashLog:
		return store.Stashes(), func(name string) bool { return strings.HasPrefix(name, gitrepo.Stash) }
	}
	return []gitrepo.Ref{{Name: rel, Value: store.Get(rel)}}, nil
}

// refChangedAt returns the latest time at which a ref can have got its value: the ctime of the file that holds it.
func refChangedAt(store *gitrepo.RefStore, gitDir, name string) int64 {
	files := []string{name, gitrepo.PackedRefs}
	if store.IsReftable {
		files = []string{gitrepo.TableList}
	} else if strings.HasPrefix(name, gitrepo.Stash) {
		files = []string{gitrepo.StashLog}
	}
	for _, file := range files {
		if info := hostfs.Lstat(gitDir + "/" + file); info.Mode != 0 {
			return info.Changed
		}
	}
	return 0
}

// descends reports whether commit is ancestor, or comes after it. Both are in hex. It gives up, and returns false,
// once it has read limit commits.
func descends(repo *gitrepo.Repo, commit, ancestor string, limit int) bool {
	seen := map[string]bool{}
	for queue := []string{commit}; len(queue) > 0 && len(seen) < limit; queue = queue[1:] {
		if slices.Contains(queue, ancestor) {
			return true
		}
		if seen[queue[0]] {
			continue
		}
		seen[queue[0]] = true
		if kind, data := repo.Object(gitrepo.FromHex(queue[0])); kind == "commit" {
			queue = append(queue, parents(data)...)
		}
	}
	return false
}

// parents returns the parents of a commit, in hex.
func parents(commit []byte) (ids []string) {
	const maxParents = 64
	header, _, _ := bytes.Cut(commit, []byte("\n\n"))
	for line := range strings.Lines(string(header)) {
		if id, isParent := strings.CutPrefix(line, "parent "); isParent && len(ids) < maxParents {
			ids = append(ids, strings.TrimSpace(id))
		}
	}
	return ids
}

// verifierFor returns a Verifier for a file in one of an object store's folders.
func verifierFor(name string) *gitrepo.Verifier {
	const patience = time.Minute
	gitDir := path.Dir(path.Dir(path.Dir(name)))
	return gitrepo.Open(gitDir).NewVerifier(time.Now().Add(patience))
}

// isForged reports whether a loose object does not hold what its name says. Git would trust the file, and so never
// write the real object.
func isForged(name string) bool {
	id := path.Base(path.Dir(name)) + path.Base(name)
	return gitrepo.IsHexID(id) && verifierFor(name).IsForgedObject(name, gitrepo.FromHex(id))
}

// isForgedIndex is isForged for the index of a pack, without which git ignores the pack. It can take seconds.
func isForgedIndex(name string) bool {
	pack, isIndex := strings.CutSuffix(name, ".idx")
	return isIndex && verifierFor(name).IsForgedPack(pack)
}
