package gitrepo

import (
	"bytes"
	"compress/zlib"
	"encoding/hex"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Object reads a commit or a tree. The kind is "" unless the object is found, and its content matches its ID.
func (r *Repo) Object(id string) (kind string, data []byte) {
	if len(id) != r.IDSize() {
		return "", nil
	}
	for _, store := range r.stores() {
		kind, data = readLooseObject(store, id)
		if r.idOf(kind, data) == id {
			return kind, data
		}
		for _, name := range packsIn(store) {
			kind, data = readPackedObject(name, id)
			if r.idOf(kind, data) == id {
				return kind, data
			}
		}
	}
	return "", nil
}

// IsStored reports whether the repository lists an object. It does not check the content, which may be of any size.
func (r *Repo) IsStored(id string) bool {
	if len(id) != r.IDSize() {
		return false
	}
	isInPack := func(name string) bool {
		index, err := hostfs.OpenRegular(name + ".idx")
		if err != nil {
			return false
		}
		defer index.Close()
		p := pack{index: index, idSize: int64(len(id))}
		return p.locate(id) >= 0 && hostfs.Lstat(name+".pack").Size > 0
	}
	return slices.ContainsFunc(r.stores(), func(store string) bool {
		return hostfs.Lstat(loosePath(store, id)).Size > 0 || slices.ContainsFunc(packsIn(store), isInPack)
	})
}

// stores returns the repository's own folder of objects, and then its alternates.
func (r *Repo) stores() []string {
	stores := []string{r.dir + "/objects"}
	alternates, _ := hostfs.ReadFile(stores[0]+"/info/alternates", maxSmallFile)
	for line := range strings.Lines(string(alternates)) {
		line = strings.TrimSpace(line)
		if !path.IsAbs(line) {
			line = stores[0] + "/" + line
		}
		stores = append(stores, line)
	}
	return stores
}

// packsIn returns the paths of a store's packs, without the extension.
func packsIn(store string) (names []string) {
	files, _, _ := hostfs.List(store+"/pack", 0)
	for _, file := range files {
		if name, isIndex := strings.CutSuffix(file.Name(), ".idx"); isIndex {
			names = append(names, store+"/pack/"+name)
		}
	}
	return names
}

// inflate decompresses at most MaxObject bytes. A damaged or cut stream fails the check against the ID.
func inflate(in io.Reader) []byte {
	stream, err := zlib.NewReader(in)
	if err != nil {
		return nil
	}
	data, _ := io.ReadAll(io.LimitReader(stream, MaxObject))
	return data
}

func loosePath(store, id string) string {
	name := hex.EncodeToString([]byte(id))
	return store + "/" + name[:2] + "/" + name[2:]
}

func readLooseObject(store, id string) (kind string, data []byte) {
	file, err := hostfs.OpenRegular(loosePath(store, id))
	if err != nil {
		return "", nil
	}
	defer file.Close()
	head, data, _ := bytes.Cut(inflate(file), []byte{0})
	kind, _, _ = strings.Cut(string(head), " ")
	return kind, data
}

func readPackedObject(name, id string) (kind string, data []byte) {
	index, err := hostfs.OpenRegular(name + ".idx")
	if err != nil {
		return "", nil
	}
	defer index.Close()
	content, err := hostfs.OpenRegular(name + ".pack")
	if err != nil {
		return "", nil
	}
	defer content.Close()
	p := pack{index: index, content: content, idSize: int64(len(id)), budget: 4 * MaxObject}
	return p.read(p.locate(id))
}
