package emulate

import (
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// streams holds, for each command, copies of its standard streams that are regular files. They serve /dev/stderr and
// the like, which Landlock would not let init open anew.
type streams map[int64][]int

func (s streams) keep(command int64, fds []int) {
	for _, fd := range fds {
		var stat unix.Stat_t
		if unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG {
			copied, _ := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
			s[command] = append(s[command], copied)
		}
	}
}

func (s streams) drop(command int64) {
	link.CloseAll(s[command])
	delete(s, command)
}

// find returns the stream that a path has led to, if it was given for the access that flags ask for. Else it is -1.
func (s streams) find(p *guard.Place, flags int) int {
	if p.Name != "" || p.Info.Kind() != unix.S_IFREG {
		return -1
	}
	for _, fds := range s {
		for _, fd := range fds {
			given, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
			given &= unix.O_ACCMODE
			if (given == unix.O_RDWR || given == flags&unix.O_ACCMODE) && isOpenOn(fd, p.Info) {
				return fd
			}
		}
	}
	return -1
}

func isOpenOn(fd int, file hostfs.Info) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Dev == file.Device && stat.Ino == file.Inode
}

// terminals holds an O_PATH descriptor on each of the sandbox's own ptys, by its path. The file loses its link when the
// pty is freed, so a pty of the host's that gets the same number is not mistaken for it.
type terminals map[string]int

func (t terminals) add(master int) {
	for name, held := range t {
		if !t.has(name) {
			_ = unix.Close(held)
			delete(t, name)
		}
	}
	if number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN); err == nil {
		name := "/dev/pts/" + strconv.Itoa(int(number))
		t[name], _ = unix.Open(name, unix.O_PATH|unix.O_CLOEXEC, 0)
	}
}

func (t terminals) has(name string) bool {
	var stat unix.Stat_t
	held, found := t[name]
	return found && unix.Fstat(held, &stat) == nil && stat.Nlink > 0
}

// controlling returns the descriptor on a thread's controlling terminal, which need not be init's.
func (t terminals) controlling(tid int) (fd int, isOwn bool) {
	const terminalField, firstPtyMajor = 4, 136
	fields := statFields(tid)
	if len(fields) <= terminalField {
		return -1, false
	}
	device, _ := strconv.ParseUint(fields[terminalField], 10, 64)
	name := "/dev/pts/" + strconv.Itoa(int(unix.Major(device)-firstPtyMajor)<<8+int(unix.Minor(device)))
	return t[name], t.has(name)
}
