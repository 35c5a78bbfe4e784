package undo

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// MaxRewritten is the size above which a file that is rewritten in place is not copied, unless all is saved.
const MaxRewritten = 64 << 20

// state is what is at a path. The zero value is nothing.
type state struct {
	// Size is unknownSize in a log of version 1.
	hostfs.Info
	// slot names the saved file with a file's content or a link's target. digest is of that, or "" if it is not known.
	slot, digest string
}

const unknownSize = -1

type inode [2]uint64

func inodeOf(info hostfs.Info) inode { return inode{info.Device, info.Inode} }

func (s state) exists() bool     { return s.Mode != 0 }
func (s state) isDir() bool      { return s.Kind() == unix.S_IFDIR }
func (s state) isFile() bool     { return s.Kind() == unix.S_IFREG }
func (s state) hasContent() bool { return s.isFile() || s.Kind() == unix.S_IFLNK }

// format returns the head of a line. last is the slot or the digest.
func (s state) format(word, last string) string {
	return fmt.Sprintf("%s %o %d %d %d %d %d %d :%s",
		word, s.Mode, s.Modified, s.Device, s.Inode, s.Links, s.Size, s.Changed, last)
}

// parseState reads what follows the word. Version 1 lacks the last two numbers.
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
		Mode: uint32(unsigned(0, 8, 32)), Modified: signed(1), Device: unsigned(2, 10, 64), Inode: unsigned(3, 10, 64),
		Links: unsigned(4, 10, 64), Size: signed(5), Changed: signed(6),
	}
	return s, last, ok
}

// isUntouched reports whether a path's status shows that nobody has written to it, or replaced it, since it had
// that state.
func (s state) isUntouched(now hostfs.Info) bool {
	if !s.hasContent() {
		return s.Mode == now.Mode
	}
	return s.Mode == now.Mode && s.Inode == now.Inode && s.Size == now.Size && s.Modified == now.Modified
}

// version is a state whose content can be read, if it still exists.
type version struct {
	state
	// name is the path that has or had it.
	name string
	// source has the content: the path itself, or a saved file. It is "" if none is known.
	source string
	// isSaved says that source is one of Cordon's own files.
	isSaved bool
}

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

// sum returns "" if the content is out of reach.
func (v *version) sum() string {
	if v.digest == "" && v.source != "" {
		_ = v.withSource(func(entry hostfs.Entry) (err error) {
			v.digest, err = digestOf(entry, v.name)
			return err
		})
	}
	return v.digest
}

// sameAs compares kinds, modes and contents. It goes by the size and the time where it must, or where reading
// would take long.
func (v *version) sameAs(other *version) bool {
	hasSizes := v.Size != unknownSize && other.Size != unknownSize
	switch {
	case v.Mode != other.Mode:
		return false
	case !v.hasContent():
		return true
	case hasSizes && v.Size != other.Size && !isIndexName(v.name):
		return false
	case hasSizes && v.Info == other.Info && v.Changed != 0 && !v.isSaved && !other.isSaved:
		return true
	case hasSizes && v.Size > MaxRewritten && v.digest == "" && other.digest == "" && v.Modified != other.Modified:
		return false
	}
	isReadable := func(v *version) bool { return v.digest != "" || v.source != "" }
	isVeryFile := inodeOf(v.Info) == inodeOf(other.Info) && v.Size > MaxRewritten && v.Modified == other.Modified
	if !isVeryFile && isReadable(v) && isReadable(other) && v.sum() != "" && other.sum() != "" {
		return v.digest == other.digest
	}
	return hasSizes && v.Modified == other.Modified
}

// read returns a file's content or a link's target, or EFBIG if that is over limit.
func (v *version) read(limit int64) (data []byte, err error) {
	if !v.hasContent() {
		return nil, nil
	} else if v.source == "" {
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
