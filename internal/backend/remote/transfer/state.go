package transfer

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// state is what a path holds. The zero value is nothing. It goes by content, as
// times miss a quick edit, and change when another hard link does.
type state struct {
	mode   uint32
	digest [sha256.Size]byte
}

func (s state) exists() bool { return s.mode != 0 }
func (s state) isDir() bool  { return kindOf(s.mode) == unix.S_IFDIR }

// stateOf reads a record's content, and writes that to a second place too.
func stateOf(r record, content io.Reader, also io.Writer, buffer []byte) (state, error) {
	s, sum := state{mode: r.mode}, sha256.New()
	if s.isDir() {
		return s, nil
	}
	err := copyExactly(io.MultiWriter(sum, also), content, r.size, buffer)
	sum.Sum(s.digest[:0])
	return s, err
}

func stateAt(entry hostfs.Entry, buffer []byte) (state, error) {
	info, err := entry.Stat()
	if !canTravel(info.Mode) {
		return state{mode: info.Mode}, err
	}
	r, content, err := found{Entry: entry, info: info}.open()
	if err != nil {
		return state{}, err
	}
	defer content.Close()
	return stateOf(r, content, io.Discard, buffer)
}

func isIndex(name string, mode uint32) bool {
	return kindOf(mode) == unix.S_IFREG && path.Base(name) == "index" && protect.IsGitDir(parent(name))
}

// listing returns the state of what a git index lists, without the times and inodes, which any
// `git status` rewrites. It is zero for an index that is malformed, or split over several files.
func listing(name string, index io.Reader) (s state) {
	siblings, _, _ := hostfs.List(parent(name), 0)
	for _, sibling := range siblings {
		if isSharedIndex(sibling.Name()) {
			return s
		}
	}
	sum := sha256.New()
	idSize := gitrepo.Open(gitrepo.CommonDir(parent(name))).IDSize()
	err := gitrepo.ScanIndex(index, idSize, func(entry gitrepo.IndexEntry) bool {
		sum.Write(binary.BigEndian.AppendUint64(nil, uint64(entry.Mode)<<32|uint64(entry.Flags)))
		sum.Write(entry.ID)
		sum.Write(entry.Path)
		sum.Write([]byte{0})
		return true
	})
	if err == nil {
		s.mode = unix.S_IFREG
		sum.Sum(s.digest[:0])
	}
	return s
}

func isSharedIndex(base string) bool { return strings.HasPrefix(base, "sharedindex.") }

func listingAt(name string, entry hostfs.Entry) state {
	data, _ := entry.Read(protect.Index.MaxSize())
	return listing(name, bytes.NewReader(data))
}
