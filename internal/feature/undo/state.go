package undo

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// MaxRewritten is the size above which a file is not copied before a rewrite in place, unless Scope.All is set.
const MaxRewritten = 64 << 20

// state describes what is at a path. The zero value means that the path is absent.
type state struct {
	// Size is unknownSize in a log of version 1.
	hostfs.Info
	// slot names the saved copy of the file's content, or of the link's target.
	slot string
	// digest is the digest of that content, or "" if it is not known.
	digest string
}

const unknownSize = -1

type inode [2]uint64

func inodeOf(info hostfs.Info) inode { return inode{info.Device, info.Inode} }

func (s state) exists() bool     { return s.Mode != 0 }
func (s state) isDir() bool      { return s.Kind() == unix.S_IFDIR }
func (s state) isFile() bool     { return s.Kind() == unix.S_IFREG }
func (s state) hasContent() bool { return s.isFile() || s.Kind() == unix.S_IFLNK }

// format returns the head of a log line. last is the slot or the digest.
func (s state) format(word, last string) string {
	return fmt.Sprintf("%s %o %d %d %d %d %d %d :%s",
		word, s.Mode, s.Modified, s.Device, s.Inode, s.Links, s.Size, s.Changed, last)
}

// parseState reads what format wrote after the word. Version 1 lacks the last two numbers.
func parseState(text string) (s state, last string, ok bool) {
	numbers, last, _ := strings.Cut(text, " :")
	fields := strings.Fields(numbers)
	if len(fields) == 5 {
		fields = append(fields, strconv.Itoa(unknownSize), "0")
	}
	ok = len(fields) == 7 && strings.Trim(last, "0123456789abcdef") == ""
	if !ok {
		return s, "", false
	}
	signed := func(i int) int64 {
		value, err := strconv.ParseInt(fields[i], 10, 64)
		ok = ok && err == nil
		return value
	}
	unsigned := func(i, base, bits int) uint64 {
		value, err := strconv.ParseUint(fields[i], base, bits)
		ok = ok && err == nil
		return value
	}
	s.Info = hostfs.Info{
		Mode:     uint32(unsigned(0, 8, 32)),
		Modified: signed(1),
		Device:   unsigned(2, 10, 64),
		Inode:    unsigned(3, 10, 64),
		Links:    unsigned(4, 10, 64),
		Size:     signed(5),
		Changed:  signed(6),
	}
	return s, last, ok
}

// isUntouched reports whether a path's status shows that nobody has written or replaced it since it had this state.
func (s state) isUntouched(now hostfs.Info) bool {
	if !s.hasContent() {
		return s.Mode == now.Mode
	}
	return s.Mode == now.Mode && s.Inode == now.Inode && s.Size == now.Size && s.Modified == now.Modified
}

// version is a state together with the place where its content can be read.
type version struct {
	state
	// name is the path that has or had this state.
	name string
	// source is the file with the content: a path in the workspace, or a saved file. It is "" if the content is lost.
	source string
	// isSaved says that source is one of Cordon's own files.
	isSaved bool
}

// withSource calls use for the file that has the content.
func (v *version) withSource(use func(hostfs.Entry) error) error {
	if v.isSaved {
		return use(hostfs.Own(v.source))
	}
	return hostfs.With(v.source, false, use)
}

// current returns what is at a path now.
func current(name string) (*version, error) {
	info, err := hostfs.Look(name)
	return &version{state: state{Info: info}, name: name, source: name}, err
}

// sum returns the content's digest, or "" if the content cannot be read.
func (v *version) sum() string {
	if v.digest == "" && v.source != "" {
		_ = v.withSource(func(entry hostfs.Entry) (err error) {
			v.digest, err = digestOf(entry, v.name)
			return err
		})
	}
	return v.digest
}

// sameAs compares the kinds, modes and contents of two versions. It falls back on size and mtime if a content
// cannot be read, or is too large to read quickly.
func (v *version) sameAs(other *version) bool {
	hasSizes := v.Size != unknownSize && other.Size != unknownSize
	switch {
	case v.Mode != other.Mode:
		return false
	case !v.hasContent():
		return true
	case hasSizes && v.Size != other.Size && !isIndexName(v.name):
		return false // an index is exempt, as its digest leaves out what git caches
	case hasSizes && v.Info == other.Info && v.Changed != 0 && !v.isSaved && !other.isSaved:
		return true // the same file, and not even its ctime has changed
	case hasSizes && v.Size > MaxRewritten && v.digest == "" && other.digest == "" && v.Modified != other.Modified:
		return false // a large file, and written in between
	}
	isReadable := func(v *version) bool { return v.digest != "" || v.source != "" }
	isSameLargeFile := inodeOf(v.Info) == inodeOf(other.Info) && v.Size > MaxRewritten && v.Modified == other.Modified
	if !isSameLargeFile && isReadable(v) && isReadable(other) && v.sum() != "" && other.sum() != "" {
		return v.digest == other.digest
	}
	return hasSizes && v.Modified == other.Modified
}

// read returns a file's content or a link's target, or EFBIG if that is over limit.
func (v *version) read(limit int64) (data []byte, err error) {
	if !v.hasContent() {
		return nil, nil
	}
	if v.source == "" {
		return nil, errNotSaved
	}
	err = v.withSource(func(entry hostfs.Entry) (err error) {
		target, linkErr := entry.Readlink()
		if linkErr == nil {
			data = []byte(target)
		} else {
			data, err = entry.Read(limit)
		}
		return err
	})
	return data, err
}
