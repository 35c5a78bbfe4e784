package gitrepo

import (
	"bufio"
	"bytes"
	"compress/flate"
	"encoding/hex"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

const (
	maxStores = 64
	// maxPackFiles is for the pack folders of all stores together. A pack has up to six files.
	maxPackFiles = 50_000
)

// object is a commit, a tree, a tag or a blob. Its kind is "" if it could not be read.
type object struct {
	kind string
	data []byte
}

// Object reads an object of at most MaxObject bytes. The kind is "" unless the object is found, and its content
// matches its ID. The caller must not change the data.
func (r *Repo) Object(id string) (kind string, data []byte) {
	if len(id) != r.IDSize() {
		return "", nil
	}
	found, isCached := r.objects.get(id)
	if isCached {
		return found.kind, found.data
	}
	found = r.search(id)
	if found.kind == "" && r.listPacks() {
		found = r.search(id)
	}
	if found.kind != "" {
		r.objects.put(id, found, cap(found.data))
	}
	return found.kind, found.data
}

// search tries each copy of an object in the stores and packs that were listed last.
func (r *Repo) search(id string) object {
	matches := func(o object) bool { return o.kind != "" && r.idOf(o.kind, o.data) == id }
	r.unpacker.begin(MaxObject)
	for i, file := range r.packs {
		var found object
		file.with(func(p *pack) { found = r.unpacker.read(p, p.locate(id)) })
		if matches(found) {
			r.packs[0], r.packs[i] = file, r.packs[0] // the next object is likely to be there too
			return found
		}
		if found.kind != "" {
			r.unpacker.bases = cache[packOffset, object]{}
		}
	}
	for _, store := range r.stores {
		if found := r.readLoose(store, id); matches(found) {
			return found
		}
	}
	return object{}
}

// IsStored reports whether the repository lists an object. It does not check the content, which may be of any size.
func (r *Repo) IsStored(id string) bool {
	if len(id) != r.IDSize() {
		return false
	}
	r.listPacks()
	isLoose := func(store string) bool { return hostfs.Lstat(loosePath(store, id)).Size > 0 }
	isPacked := func(file *packFile) (isListed bool) {
		file.with(func(p *pack) { isListed = p.locate(id) >= 0 })
		return isListed
	}
	return slices.ContainsFunc(r.stores, isLoose) || slices.ContainsFunc(r.packs, isPacked)
}

// Close releases the packs and the caches. The Repo stays usable.
func (r *Repo) Close() {
	for _, file := range r.packs {
		file.close()
	}
	r.objectStore = objectStore{}
}

// objectStore is what a Repo keeps between reads of objects.
type objectStore struct {
	// stores are the repository's own folder of objects, and then its alternates.
	stores   []string
	packs    []*packFile
	unpacker unpacker
	objects  cache[string, object]
	trees    cache[string, map[string]Entry]
}

// listPacks renews the stores and the packs, and reports whether any is new or has changed.
func (r *Repo) listPacks() (hasNew bool) {
	stores := listStores(r.dir + "/objects")
	hasNew = !slices.Equal(stores, r.stores)
	known := map[packStatus]*packFile{}
	for _, file := range r.packs {
		known[file.packStatus] = file
	}
	r.stores, r.packs = stores, nil
	for _, name := range packsIn(stores) {
		status := packStatus{name, hostfs.Lstat(name + ".idx"), hostfs.Lstat(name + ".pack")}
		file := known[status]
		delete(known, status)
		if file == nil {
			file, hasNew = &packFile{packStatus: status, idSize: r.IDSize()}, true
		}
		r.packs = append(r.packs, file)
	}
	for _, file := range known {
		file.close()
	}
	return hasNew
}

func listStores(own string) []string {
	stores := []string{own}
	alternates, _ := hostfs.ReadFile(own+"/info/alternates", maxSmallFile)
	for line := range strings.Lines(string(alternates)) {
		line = strings.TrimSpace(line)
		if !path.IsAbs(line) {
			line = own + "/" + line
		}
		if len(stores) < maxStores && !slices.Contains(stores, line) {
			stores = append(stores, line)
		}
	}
	return stores
}

// packsIn returns the paths of the stores' packs, without the extension.
func packsIn(stores []string) (names []string) {
	left := maxPackFiles
	for _, store := range stores {
		files, _, _ := hostfs.List(store+"/pack", max(left, 1))
		left -= len(files)
		for _, file := range files {
			if name, isIndex := strings.CutSuffix(file.Name(), ".idx"); isIndex {
				names = append(names, store+"/pack/"+name)
			}
		}
	}
	return names
}

func loosePath(store, id string) string {
	name := hex.EncodeToString([]byte(id))
	return store + "/" + name[:2] + "/" + name[2:]
}

// readLoose reads a compressed file of the form "KIND SIZE\x00DATA".
func (r *Repo) readLoose(store, id string) object {
	file, err := hostfs.OpenRegular(loosePath(store, id))
	if err != nil {
		return object{}
	}
	defer file.Close()
	stream := r.unpacker.inflater.open(bufio.NewReader(io.LimitReader(file, 2*MaxObject)))
	var start [32]byte
	n, _ := io.ReadFull(stream, start[:])
	head, first, _ := bytes.Cut(start[:n], []byte{0})
	kind, digits, _ := strings.Cut(string(head), " ")
	size, err := strconv.ParseUint(digits, 10, 32)
	if err != nil || size > MaxObject {
		return object{}
	}
	data := make([]byte, size)
	_, _ = io.ReadFull(stream, data[copy(data, first):]) // a cut stream fails the check against the ID
	return object{kind, data}
}

// inflater decompresses one zlib stream after another, with the same buffers.
type inflater struct{ stream io.Reader }

// open skips zlib's header, and never reads its checksum: the check against the object's ID is stronger.
func (f *inflater) open(in flate.Reader) io.Reader {
	_, _ = in.ReadByte()
	_, _ = in.ReadByte()
	if used, ok := f.stream.(flate.Resetter); ok {
		_ = used.Reset(in, nil)
	} else {
		f.stream = flate.NewReader(in)
	}
	return f.stream
}
