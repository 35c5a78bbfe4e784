package wasm

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"

	wasi "github.com/tetratelabs/wazero/experimental/sys"
	"github.com/tetratelabs/wazero/sys"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/files"
)

// fileSystem gives a module the host's files, under the policy's rules. It makes no link, and sets no mode or time.
type fileSystem struct {
	wasi.UnimplementedFS
	*run
}

// hostPath turns a module's path, which has no leading slash, into the host's. C and Rust take their current directory
// to be the root. So a path whose first name is not in the host's root is taken from where a command would start.
func (s *fileSystem) hostPath(name string) string {
	if first, _, _ := strings.Cut(name, "/"); first == "." || hostfs.Lstat("/"+first).Mode == 0 {
		return s.config.StartDir() + "/" + name
	}
	return "/" + name
}

func (s *fileSystem) errno(err error) wasi.Errno {
	if refusal, ok := errors.AsType[*files.DeniedError](err); ok {
		s.block(refusal.Category, refusal.Path, refusal.Hint)
		return wasi.EACCES
	}
	if number, ok := errors.AsType[syscall.Errno](err); ok {
		err = number
	}
	return wasi.UnwrapOSError(err)
}

func (s *fileSystem) OpenFile(name string, flags wasi.Oflag, _ fs.FileMode) (wasi.File, wasi.Errno) {
	mode := map[wasi.Oflag]int{wasi.O_RDWR: os.O_RDWR, wasi.O_WRONLY: os.O_WRONLY}[flags&(wasi.O_RDWR|wasi.O_WRONLY)]
	for flag, own := range map[wasi.Oflag]int{
		wasi.O_CREAT: os.O_CREATE, wasi.O_EXCL: os.O_EXCL, wasi.O_TRUNC: os.O_TRUNC,
	} {
		if flags&flag != 0 {
			mode |= own
		}
	}
	if s.openFiles >= s.limits.NoFile {
		s.block("limit", "nofile reached "+strconv.FormatInt(s.limits.NoFile, 10), "raise it with --nofile")
		return nil, wasi.EPERM
	}
	if flags&wasi.O_NOFOLLOW != 0 && s.isLink(name) {
		return nil, wasi.ELOOP
	}
	opened, err := s.files.OpenFile(s.hostPath(name), mode, 0o666)
	if err != nil && name == "." {
		return closedRoot{}, 0 // the module needs a root to open any other path
	}
	if err != nil {
		return nil, s.errno(err)
	}
	s.openFiles++
	return &file{opened: opened, run: s.run, appends: flags&wasi.O_APPEND != 0}, 0
}

func (s *fileSystem) isLink(name string) bool {
	_, err := s.files.Readlink(s.hostPath(name))
	return err == nil
}

func (s *fileSystem) Readlink(name string) (string, wasi.Errno) {
	target, err := s.files.Readlink(s.hostPath(name))
	return target, s.errno(err)
}

func (s *fileSystem) Stat(name string) (sys.Stat_t, wasi.Errno) {
	opened, err := s.files.OpenFile(s.hostPath(name), os.O_RDONLY, 0)
	if errors.Is(err, files.ErrSpecial) {
		return sys.Stat_t{Mode: fs.ModeIrregular, Nlink: 1}, 0
	}
	if err != nil {
		return sys.Stat_t{}, s.errno(err)
	}
	defer opened.Close()
	return (&file{opened: opened}).Stat()
}

func (s *fileSystem) Lstat(name string) (sys.Stat_t, wasi.Errno) {
	if s.isLink(name) {
		return sys.Stat_t{Mode: fs.ModeSymlink | 0o777, Nlink: 1}, 0
	}
	return s.Stat(name)
}

func (s *fileSystem) Mkdir(name string, _ fs.FileMode) wasi.Errno {
	if err := s.files.CheckRead(s.hostPath(name)); err == nil {
		if _, errno := s.Lstat(name); errno == 0 {
			return wasi.EEXIST
		}
		if !hostfs.Resolve(path.Dir(s.hostPath(name))).Exists {
			return wasi.ENOENT
		}
	}
	return s.errno(s.files.MkdirAll(s.hostPath(name), 0o777))
}

func (s *fileSystem) Rename(from, to string) wasi.Errno {
	return s.errno(s.files.Rename(s.hostPath(from), s.hostPath(to)))
}

func (s *fileSystem) Rmdir(name string) wasi.Errno  { return s.remove(name, true, wasi.ENOTDIR) }
func (s *fileSystem) Unlink(name string) wasi.Errno { return s.remove(name, false, wasi.EISDIR) }

func (s *fileSystem) remove(name string, isDir bool, otherwise wasi.Errno) wasi.Errno {
	if s.files.CheckRead(s.hostPath(name)) == nil {
		if stat, errno := s.Lstat(name); errno == 0 && stat.Mode.IsDir() != isDir {
			return otherwise
		}
	}
	return s.errno(s.files.Remove(s.hostPath(name)))
}

// closedRoot is the root of a module that may not list it.
type closedRoot struct{ wasi.UnimplementedFile }

func (closedRoot) IsDir() (bool, wasi.Errno)               { return true, 0 }
func (closedRoot) Stat() (sys.Stat_t, wasi.Errno)          { return sys.Stat_t{Mode: fs.ModeDir, Nlink: 1}, 0 }
func (closedRoot) Readdir(int) ([]wasi.Dirent, wasi.Errno) { return nil, wasi.EACCES }

type file struct {
	wasi.UnimplementedFile
	opened  *os.File
	run     *run
	appends bool
}

func moved(size int, err error) (int, wasi.Errno) { return size, wasi.UnwrapOSError(err) }

func (f *file) Read(buffer []byte) (int, wasi.Errno) { return moved(f.opened.Read(buffer)) }
func (f *file) Pread(buffer []byte, at int64) (int, wasi.Errno) {
	return moved(f.opened.ReadAt(buffer, at))
}
func (f *file) Pwrite(data []byte, at int64) (int, wasi.Errno) {
	return moved(f.opened.WriteAt(data, at))
}
func (f *file) Truncate(size int64) wasi.Errno { return wasi.UnwrapOSError(f.opened.Truncate(size)) }
func (f *file) Sync() wasi.Errno               { return wasi.UnwrapOSError(f.opened.Sync()) }
func (f *file) Datasync() wasi.Errno           { return f.Sync() }
func (f *file) IsAppend() bool                 { return f.appends }

func (f *file) SetAppend(appends bool) wasi.Errno {
	f.appends = appends
	return 0
}

func (f *file) Write(data []byte) (int, wasi.Errno) {
	if f.appends {
		_, _ = f.opened.Seek(0, io.SeekEnd)
	}
	return moved(f.opened.Write(data))
}

func (f *file) Stat() (sys.Stat_t, wasi.Errno) {
	info, err := f.opened.Stat()
	if err != nil {
		return sys.Stat_t{}, wasi.UnwrapOSError(err)
	}
	return sys.NewStat_t(info), 0
}

func (f *file) IsDir() (bool, wasi.Errno) {
	stat, errno := f.Stat()
	return stat.Mode.IsDir(), errno
}

func (f *file) Ino() (sys.Inode, wasi.Errno) {
	stat, errno := f.Stat()
	return stat.Ino, errno
}

func (f *file) Readdir(count int) (entries []wasi.Dirent, _ wasi.Errno) {
	infos, err := f.opened.Readdir(count)
	for _, info := range infos {
		entry := wasi.Dirent{Ino: sys.NewStat_t(info).Ino, Name: info.Name(), Type: info.Mode().Type()}
		entries = append(entries, entry)
	}
	return entries, wasi.UnwrapOSError(err)
}

func (f *file) Close() wasi.Errno {
	if f.opened.Close() == nil {
		f.run.openFiles--
	}
	return 0
}

// Seek's offset has an alias for its type. With int64, go vet would want the results of io.Seeker.
func (f *file) Seek(offset position, whence int) (int64, wasi.Errno) {
	at, err := f.opened.Seek(offset, whence)
	return at, wasi.UnwrapOSError(err)
}

type position = int64
