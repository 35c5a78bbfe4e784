package gitrepo

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// When git checks out a file, it does not compare the objects with their IDs. So whoever can write the store can change
// what any commit holds. This file makes that comparison, for the files of the store that a command has written.

// Verifier checks files of a repository's store.
type Verifier struct {
	repo     *Repo
	deadline time.Time
	// largestDelta bounds an object that is built from deltas, as that must be in memory.
	largestDelta int
	// Commits has the commits in the files that were checked.
	Commits []string
	// IsPartial says that some file could not be read, some object was too large, or the time ran out.
	IsPartial bool
}

// NewVerifier returns a Verifier that takes all files for sound after a deadline.
func (r *Repo) NewVerifier(deadline time.Time) *Verifier {
	return &Verifier{repo: r, deadline: deadline, largestDelta: 128 << 20}
}

func (v *Verifier) isLate() bool {
	isLate := time.Now().After(v.deadline)
	v.IsPartial = v.IsPartial || isLate
	return isLate
}

// IsForgedObject reports whether a loose object's file exists, and holds anything but the object with that ID.
func (v *Verifier) IsForgedObject(name, id string) bool {
	file, err := hostfs.OpenRegular(name)
	if err != nil {
		v.IsPartial = v.IsPartial || !hostfs.IsAbsent(err)
		return false
	}
	defer file.Close()
	content := v.repo.unpacker.inflater.open(bufio.NewReader(file))
	var start [len("commit ")]byte
	n, _ := io.ReadFull(content, start[:])
	isSound := v.hashesTo(id, io.MultiReader(bytes.NewReader(start[:n]), content))
	if isSound && string(start[:]) == "commit " {
		v.Commits = append(v.Commits, id)
	}
	return !isSound && !v.isLate()
}

// hashesTo reports whether a stream that starts with an object's header has an ID. It is false once the time is up.
func (v *Verifier) hashesTo(id string, content io.Reader) bool {
	const chunk = 16 << 20
	sum := sha1.New()
	if len(id) == sha256.Size {
		sum = sha256.New()
	}
	for !v.isLate() {
		if _, err := io.CopyN(sum, content, chunk); err != nil {
			return err == io.EOF && string(sum.Sum(nil)) == id //nolint:errorlint // CopyN does not wrap it
		}
	}
	return false
}

// IsForgedPack reports whether a pack exists, and its index lists any object that the pack does not hold at that
// place. name has no extension.
func (v *Verifier) IsForgedPack(name string) bool {
	isSound, isRead := true, false
	v.repo.withPack(name, func(p *pack) {
		isSound = v.isSoundPack(p)
		isRead = true
	})
	// Git ignores half a pack, and a gc on the host may just have removed this one.
	isWhole := hostfs.Lstat(name+".idx").Mode != 0 && hostfs.Lstat(name+".pack").Mode != 0
	v.IsPartial = v.IsPartial || (isWhole && !isRead)
	return !isSound
}

func (v *Verifier) isSoundPack(p *pack) bool {
	const header = "\xfftOc\x00\x00\x00\x02"
	if !bytes.HasPrefix(p.index, []byte(header)) {
		v.IsPartial = true // git still reads the first version of the index
		return true
	}
	if len(p.index) < idsAt || p.count() != p.claimedCount() {
		return false
	}
	// In the pack's own order, the base of a delta has usually just been read.
	type entry struct{ offset, position int64 }
	entries := make([]entry, p.count())
	for at := range entries {
		entries[at] = entry{p.offsetAt(at), int64(at)}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.offset, b.offset) })
	var u unpacker
	for _, entry := range entries {
		if v.isLate() {
			break
		}
		if !v.isSoundEntry(&u, p, entry.offset, p.idAt(int(entry.position))) {
			return false
		}
	}
	return true
}

func (v *Verifier) isSoundEntry(u *unpacker, p *pack, offset int64, id string) bool {
	if head, data := p.recordAt(offset); head.kind != "" && head.size > MaxObject {
		header := bytes.NewBufferString(head.kind + " " + strconv.FormatUint(head.size, 10) + "\x00")
		return v.hashesTo(id, io.MultiReader(header, u.inflater.open(data))) || v.isLate()
	}
	u.begin(v.largestDelta)
	found := u.read(p, offset)
	if found.kind == "" && u.metLimit {
		v.IsPartial = true
		return true
	}
	if found.kind == "" || v.repo.idOf(found.kind, found.data) != id {
		return false
	}
	if found.kind == "commit" {
		v.Commits = append(v.Commits, id)
	}
	return true
}

// PackChecksums returns the checksums that end a pack's index, which stand for the content of both files, or "".
func (r *Repo) PackChecksums(name string) (checksums string) {
	r.withPack(name, func(p *pack) { checksums = string(p.index[max(len(p.index)-2*r.IDSize(), 0):]) })
	return checksums
}

// MatchesChecksums reports whether a pack is the one that PackChecksums stood for. That is far quicker to tell than
// whether it is forged.
func (r *Repo) MatchesChecksums(name, checksums string) (matches bool) {
	ownChecksum := func(data []byte) string {
		sum := r.newHash()
		sum.Write(data[:max(len(data)-r.IDSize(), 0)])
		if !bytes.HasSuffix(data, sum.Sum(nil)) {
			return ""
		}
		return string(sum.Sum(nil))
	}
	r.withPack(name, func(p *pack) { matches = ownChecksum(p.content)+ownChecksum(p.index) == checksums })
	return matches
}

func (r *Repo) withPack(name string, use func(*pack)) {
	file := &packFile{packStatus: packStatus{name: name}, idSize: r.IDSize()}
	defer file.close()
	file.with(use)
}

// NamesPack reports whether a multi-pack index may list a pack, which is given by its name without the extension.
func NamesPack(multiPackIndex, pack string) (isNamed bool) {
	file := mapFile(multiPackIndex)
	defer file.close()
	if file != nil {
		survivingFaults(func() { isNamed = bytes.Contains(file.data, []byte(pack+".")) })
	}
	return isNamed
}
