package gitrepo

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Has reports whether the repository has an object, named in hex, and for a commit its tree too.
func (r *Repo) Has(object string) bool {
	id := fromHex(object)
	if tree, isCommit := r.tree(id)[""]; isCommit {
		return r.has(tree.ID) || r.name("tree", nil) == tree.ID // git knows the empty tree without storing it
	}
	return r.has(id)
}

// has goes by the name alone, as the object may be of any size.
func (r *Repo) has(id string) bool {
	if len(id) != r.IDSize() {
		return false
	}
	return slices.ContainsFunc(r.stores(), func(store string) bool {
		return hostfs.Lstat(loosePath(store, id)).Size > 0 || slices.ContainsFunc(packsIn(store), func(name string) bool {
			index, err := hostfs.OpenRegular(name + ".idx")
			if err != nil {
				return false
			}
			defer index.Close()
			p := pack{index: index, idSize: int64(len(id))}
			return p.locate(id) >= 0 && hostfs.Lstat(name+".pack").Size > 0
		})
	})
}

// Descends reports whether a commit is another or comes from it, as far as reading most commits shows. Both are in hex.
func (r *Repo) Descends(commit, ancestor string, most int) bool {
	seen := map[string]bool{}
	for queue := []string{commit}; len(queue) > 0 && len(seen) < most; queue = queue[1:] {
		if slices.Contains(queue, ancestor) {
			return true
		} else if seen[queue[0]] {
			continue
		}
		seen[queue[0]] = true
		if kind, data := r.object(fromHex(queue[0])); kind == "commit" {
			queue = append(queue, parents(data)...)
		}
	}
	return false
}

func parents(commit []byte) (ids []string) {
	const most = 64
	header, _, _ := bytes.Cut(commit, []byte("\n\n"))
	for line := range strings.Lines(string(header)) {
		if id, isParent := strings.CutPrefix(line, "parent "); isParent && len(ids) < most {
			ids = append(ids, strings.TrimSpace(id))
		}
	}
	return ids
}

// At returns what a commit, named in hex, holds at a path. With no commit, that is nothing.
// It returns false if an object is missing.
func (r *Repo) At(commit, rel string) (Entry, bool) {
	if commit == "" {
		return Entry{}, true
	}
	return r.find(fromHex(commit), rel)
}

// IsObjectFile reports whether a file of a git directory holds objects. Git never changes such a file.
func IsObjectFile(rel string) bool {
	inner, isInStore := strings.CutPrefix(rel, "objects/")
	folder, name, _ := strings.Cut(inner, "/")
	if !isInStore || strings.Contains(name, "/") {
		return false
	} else if folder != "pack" {
		return len(folder) == 2 && isHex(folder+name)
	}
	_, extension, _ := strings.Cut(name, ".")
	isPacks := slices.Contains([]string{"pack", "idx", "rev", "promisor", "mtimes"}, extension)
	return isPacks && !strings.HasPrefix(name, "multi-pack-index")
}

func loosePath(store, id string) string {
	name := hex.EncodeToString([]byte(id))
	return store + "/" + name[:2] + "/" + name[2:]
}

// IsForgedLoose reports whether a loose object's file exists, and does not hold the object that it is named for.
func IsForgedLoose(name string) bool {
	// A small file can inflate a thousandfold. Past this, it is given the benefit of the doubt.
	const mostRead = 1 << 30
	file, err := hostfs.OpenRegular(name)
	if err != nil {
		return false
	}
	defer file.Close()
	id, sum := path.Base(path.Dir(name))+path.Base(name), sha1.New()
	if len(id) == 2*sha256.Size {
		sum = sha256.New()
	}
	stream, err := zlib.NewReader(file)
	if err != nil {
		return true
	}
	size, err := io.Copy(sum, io.LimitReader(stream, mostRead))
	return size < mostRead && (err != nil || hex.EncodeToString(sum.Sum(nil)) != id)
}
