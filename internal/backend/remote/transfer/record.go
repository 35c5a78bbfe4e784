package transfer

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// These bound what travels, each way.
const (
	maxBytes     = 8 << 30
	maxEntries   = 1_000_000
	maxNameBytes = 256 << 20
)

// verb says what a record is. Both ends are one binary, so the stream has no versions.
type verb uint8

const (
	put verb = iota + 1
	remove
	// made says that a sandbox made the git directory or pointer at the path.
	made
	// leftOut says that a path has changed, and cannot travel.
	leftOut
	// conflict says that the sandbox did not take the host's change of a path. Its own change follows, if it has one.
	conflict
	// heartbeat shows that a long search is alive.
	heartbeat
	end
)

// record is followed by size bytes: a file's content, or a link's target.
type record struct {
	verb           verb
	mode           uint32
	modified, size int64
	path           string
}

const headSize = 1 + 4 + 8 + 8 + 2

func kindOf(mode uint32) uint32 { return mode & unix.S_IFMT }

// plainMode drops the set-ID and sticky bits, and a link's permissions.
func plainMode(mode uint32) uint32 {
	if kindOf(mode) == unix.S_IFLNK {
		return unix.S_IFLNK
	}
	return mode & (unix.S_IFMT | 0o777)
}

func canTravel(mode uint32) bool {
	return kindOf(mode) == unix.S_IFREG || kindOf(mode) == unix.S_IFDIR || kindOf(mode) == unix.S_IFLNK
}

func (r record) write(out *bufio.Writer) error {
	if len(r.path) > math.MaxUint16 {
		return fmt.Errorf("%.200s...: %w", r.path, unix.ENAMETOOLONG)
	}
	head := binary.LittleEndian.AppendUint32(append(out.AvailableBuffer(), byte(r.verb)), r.mode)
	head = binary.LittleEndian.AppendUint64(head, uint64(r.modified))
	head = binary.LittleEndian.AppendUint64(head, uint64(r.size))
	_, err := out.Write(append(binary.LittleEndian.AppendUint16(head, uint16(len(r.path))), r.path...))
	return err
}

func readRecord(in io.Reader) (record, error) {
	var head [headSize]byte
	if _, err := io.ReadFull(in, head[:]); err != nil {
		return record{}, err
	}
	name := make([]byte, binary.LittleEndian.Uint16(head[21:]))
	if _, err := io.ReadFull(in, name); err != nil {
		return record{}, err
	}
	r := record{
		verb: verb(head[0]), mode: binary.LittleEndian.Uint32(head[1:]), path: string(name),
		modified: int64(binary.LittleEndian.Uint64(head[5:])), size: int64(binary.LittleEndian.Uint64(head[13:])),
	}
	return r, r.check()
}

func (r record) check() error {
	switch kind := kindOf(r.mode); {
	case r.verb < put || r.verb > end:
		return errors.New("a record is of no known kind")
	case r.size < 0,
		r.size > 0 && (r.verb != put || kind == unix.S_IFDIR),
		kind == unix.S_IFLNK && (r.size == 0 || r.size >= unix.PathMax):
		return fmt.Errorf("%.200q has a size that cannot be", r.path)
	case r.verb == heartbeat || r.verb == end:
		return nil
	case !path.IsAbs(r.path) || r.path == "/" || path.Clean(r.path) != r.path || strings.Contains(r.path, "\x00"):
		return fmt.Errorf("%.200q is not a plain path", r.path)
	case r.verb == put && (!canTravel(r.mode) || plainMode(r.mode) != r.mode):
		return fmt.Errorf("%.200q is a special file, or has a special mode", r.path)
	}
	return nil
}

// budget counts what has travelled.
type budget struct{ bytes, entries, names int64 }

var errTooMuch = fmt.Errorf("over %d GiB or %d files", maxBytes>>30, maxEntries)

// spend takes nothing if it fails.
func (b *budget) spend(name string, size int64) error {
	if size > maxBytes-b.bytes || b.entries == maxEntries || b.names > maxNameBytes {
		return errTooMuch
	}
	b.bytes += size
	b.entries++
	b.names += int64(len(name))
	return nil
}

// open returns the record for a file, a folder or a link, and its content.
func (f found) open() (record, io.ReadCloser, error) {
	r := record{verb: put, mode: plainMode(f.info.Mode), modified: f.info.Modified, path: f.path}
	var target string
	var err error
	switch f.info.Kind() {
	case unix.S_IFLNK:
		target, err = f.Readlink()
		r.size = int64(len(target))
	case unix.S_IFREG:
		file, err := f.Open(unix.O_RDONLY)
		if err != nil {
			return r, nil, err
		}
		// The name may lead to another file by now.
		stat, err := file.Stat()
		if err != nil {
			return r, nil, errors.Join(err, file.Close())
		}
		r.size = stat.Size()
		return r, file, nil
	}
	return r, io.NopCloser(strings.NewReader(target)), err
}

// copyExactly pads a file that has shrunk since its size was sent.
func copyExactly(to io.Writer, from io.Reader, size int64, buffer []byte) error {
	copied, err := io.CopyBuffer(struct{ io.Writer }{to}, io.LimitReader(from, size), buffer)
	clear(buffer[:min(size-copied, int64(len(buffer)))])
	for ; err == nil && copied < size; copied += int64(len(buffer)) {
		_, err = to.Write(buffer[:min(size-copied, int64(len(buffer)))])
	}
	return err
}

// bufferSize keeps the calls on a slow link few.
const bufferSize = 256 << 10

func sizeOf(info hostfs.Info) int64 {
	if info.Kind() == unix.S_IFDIR {
		return 0
	}
	return info.Size
}
