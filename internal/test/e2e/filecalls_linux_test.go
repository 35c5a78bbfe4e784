package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// fileCall is one call that the probe makes. A and B are paths.
type fileCall struct {
	Name, A, B  string
	Flags, Mode int
}

// replay reads lists of calls, and answers each with what they returned and the tree that they left.
func replay([]string) error {
	top, err := os.Getwd()
	for in := json.NewDecoder(bufio.NewReader(os.Stdin)); err == nil && in.More(); {
		var request struct {
			Dir   string
			Calls []fileCall
		}
		if err = in.Decode(&request); err != nil {
			break
		}
		r := replayer{top: filepath.Join(top, request.Dir), file: -1}
		unix.Umask(0o022)
		err = errors.Join(os.MkdirAll(r.top, 0o755), os.Chdir(r.top))
		r.dir, _ = unix.Open(".", unix.O_RDONLY, 0)
		var results []string
		for _, call := range request.Calls {
			r.said = ""
			callErr := r.make(call)
			results = append(results, fmt.Sprint(call, " -> ", callErr, r.said))
		}
		_, _ = unix.Close(r.file), unix.Close(r.dir)
		err = errors.Join(err, json.NewEncoder(os.Stdout).Encode(results))
	}
	return err
}

type replayer struct {
	top, said string
	dir, file int
}

func (r *replayer) path(text string) string {
	return strings.NewReplacer("TOP", r.top, "FILE", fmt.Sprint("/proc/self/fd/", r.file), "DIR", fmt.Sprint("/dev/fd/",
		r.dir)).Replace(text)
}

func (r *replayer) opened(fd int, err error) error {
	if err == nil {
		const ofInterest = ^0x8000 // O_LARGEFILE
		status, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		private, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		_, err := unix.Write(fd, []byte("data"))
		r.said = fmt.Sprintf(" flags %#o %d, write %v", status&ofInterest, private, err)
		_ = unix.Close(r.file)
		r.file = fd
	}
	return err
}

func raw(number uintptr, path string, args ...uintptr) error {
	args = append(args, 0, 0)
	_, _, errno := unix.Syscall(number, uintptr(unsafe.Pointer(&append([]byte(path), 0)[0])), args[0], args[1])
	if errno != 0 {
		return errno
	}
	return nil
}

var fileCallNames = []string{
	"open", "open", "open", "openat", "openat2", "tmpfile", "mkdir", "mkdir", "mkdirat", "mkfifo", "bind", "symlink",
	"symlink", "link", "linkfd",
	"unlink", "rmdir", "rename", "rename", "renameat2", "truncate", "chmod", "fchmod", "chown", "utimes", "futimes",
	"setxattr", "fsetxattr", "removexattr", "umask", "chdir", "opendir",
}

func (r *replayer) make(c fileCall) error {
	a, b, mode := r.path(c.A), r.path(c.B), uint32(c.Mode)
	flags, link := c.Flags|unix.O_NONBLOCK, c.Mode&1 != 0
	times := []unix.Timespec{{Sec: 1}, {Sec: int64(c.Mode)}}
	choose := func(values ...int) int { return values[(c.Mode+c.Flags/64)%len(values)] }
	return map[string]func() error{
		"open":   func() error { return r.opened(unix.Open(a, flags, mode)) },
		"openat": func() error { return r.opened(unix.Openat(r.dir, a, flags, mode)) },
		"openat2": func() error {
			limits := choose(0, unix.RESOLVE_BENEATH, unix.RESOLVE_IN_ROOT, unix.RESOLVE_NO_SYMLINKS,
				unix.RESOLVE_NO_MAGICLINKS)
			return r.opened(unix.Openat2(r.dir, a, &unix.OpenHow{
				Flags: uint64(flags), Mode: uint64(mode) * uint64(flags&unix.O_CREAT/unix.O_CREAT),
				Resolve: uint64(limits),
			}))
		},
		"tmpfile": func() error { return r.opened(unix.Open(a, unix.O_TMPFILE|unix.O_RDWR, mode)) },
		"mkdir":   func() error { return unix.Mkdir(a, mode) },
		"mkdirat": func() error { return unix.Mkdirat(r.dir, a, mode) },
		"mkfifo":  func() error { return unix.Mkfifo(a, mode) },
		"bind": func() error {
			socket, _ := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
			defer unix.Close(socket)
			return unix.Bind(socket, &unix.SockaddrUnix{Name: strings.TrimPrefix(a, r.top+"/")})
		},
		"symlink": func() error {
			return unix.Symlink(strings.NewReplacer("FILE", "a", "DIR", "b").Replace(strings.TrimPrefix(c.B, "TOP/")),
				a)
		},
		"link": func() error { return unix.Linkat(unix.AT_FDCWD, b, r.dir, a, choose(0, unix.AT_SYMLINK_FOLLOW)) },
		"linkfd": func() error {
			return unix.Linkat(unix.AT_FDCWD, r.path("FILE"), unix.AT_FDCWD, a, unix.AT_SYMLINK_FOLLOW)
		},
		"unlink": func() error { return unix.Unlink(a) },
		"rmdir":  func() error { return unix.Rmdir(a) },
		"rename": func() error { return unix.Rename(a, b) },
		"renameat2": func() error {
			return unix.Renameat2(r.dir, a, unix.AT_FDCWD, b, uint(choose(unix.RENAME_NOREPLACE, unix.RENAME_EXCHANGE)))
		},
		"truncate": func() error { return raw(unix.SYS_TRUNCATE, a, uintptr(c.Mode)) },
		"chmod":    func() error { return unix.Chmod(a, mode) },
		"fchmod":   func() error { return unix.Fchmod(r.file, mode) },
		"chown": func() error {
			return unix.Fchownat(r.dir, a, os.Getuid(), -1, choose(0, unix.AT_SYMLINK_NOFOLLOW))
		},
		"utimes":  func() error { return unix.UtimesNanoAt(r.dir, a, times, choose(0, unix.AT_SYMLINK_NOFOLLOW)) },
		"futimes": func() error { return unix.UtimesNanoAt(r.file, "", times, unix.AT_EMPTY_PATH) },
		"setxattr": func() error {
			if link {
				return unix.Lsetxattr(a, "user.test", []byte(c.B), 0)
			}
			return unix.Setxattr(a, "user.test", []byte(c.B), choose(0, unix.XATTR_CREATE))
		},
		"fsetxattr":   func() error { return unix.Fsetxattr(r.file, "user.test", nil, 0) },
		"removexattr": func() error { return unix.Removexattr(a, "user.test") },
		"umask":       func() error { return fmt.Errorf("it was %o", unix.Umask(^c.Mode&0o177)) },
		"chdir":       func() error { return unix.Chdir(a) },
		"opendir": func() error {
			fd, err := unix.Open(a, unix.O_PATH, 0)
			if err == nil {
				_ = unix.Close(r.dir)
				r.dir = fd
			}
			return err
		},
	}[c.Name]()
}

// describeTree lists all that a test compares of a tree. With details, that is also what undo does not restore.
func describeTree(top string, details bool) (lines []string) {
	var stat unix.Stat_t
	if unix.Lstat(top, &stat) != nil {
		return nil
	}
	line := fmt.Sprintf("%o", stat.Mode)
	kind := stat.Mode & unix.S_IFMT
	if kind != unix.S_IFLNK {
		_ = os.Chmod(top, 0o700)
		defer func() { _ = unix.Chmod(top, stat.Mode&0o7777) }()
	}
	if target, err := os.Readlink(top); err == nil {
		line += " -> " + target
	} else if kind == unix.S_IFREG {
		data, err := os.ReadFile(top)
		line += fmt.Sprintf(" %q %v, %d links", data, err, stat.Nlink)
	}
	if details {
		value := make([]byte, 100)
		size, _ := unix.Lgetxattr(top, "user.test", value)
		line += fmt.Sprintf(" %d %q %d", size, value[:max(size, 0)], min(stat.Mtim.Sec, 1e6))
	}
	var children []fs.DirEntry
	if kind == unix.S_IFDIR {
		children, _ = os.ReadDir(top)
	}
	for _, child := range children {
		for _, below := range describeTree(top+"/"+child.Name(), details) {
			lines = append(lines, "/"+child.Name()+below)
		}
	}
	return append(lines, " "+line)
}
