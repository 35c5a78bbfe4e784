package guard

import (
	"errors"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// freshSockets holds a copy of each socket that the guard has made, until that is in use. Docker
// refuses pidfd_getfd, so there is no other way to get at one. A copy must not keep a connection open.
type freshSockets struct {
	mu      sync.Mutex
	byInode map[uint64]freshSocket
}

type freshSocket struct {
	fd int
	// given is where the command last had it.
	given string
}

func inodeNumber(fd int) uint64 {
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat)
	return stat.Ino
}

// socketAt is 0 unless the path leads to a socket.
func socketAt(name string) uint64 {
	var stat unix.Stat_t
	if unix.Stat(name, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return 0
	}
	return stat.Ino
}

func descriptorPath(pid, fd int) string {
	return "/proc/" + strconv.Itoa(pid) + "/fd/" + strconv.Itoa(fd)
}

func (f *freshSockets) add(fd, pid, number int) {
	const sweepEvery = 64
	f.mu.Lock()
	f.byInode[inodeNumber(fd)] = freshSocket{fd, descriptorPath(pid, number)}
	isDue := len(f.byInode)%sweepEvery == 0
	if f.mu.Unlock(); isDue {
		f.sweep()
	}
}

// drop closes the copy of the socket that fd is on, and returns its inode.
func (f *freshSockets) drop(fd int) uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	inode := inodeNumber(fd)
	if held, found := f.byInode[inode]; found {
		_ = unix.Close(held.fd)
		delete(f.byInode, inode)
	}
	return inode
}

// sweep closes the copies of sockets that no process has any more.
func (f *freshSockets) sweep() {
	f.mu.Lock()
	defer f.mu.Unlock()
	elsewhere := sync.OnceValue(openSockets)
	for inode, held := range f.byInode {
		if socketAt(held.given) == inode {
			continue
		} else if held.given = elsewhere()[inode]; held.given != "" {
			f.byInode[inode] = held
		} else {
			_ = unix.Close(held.fd)
			delete(f.byInode, inode)
		}
	}
}

func openSockets() map[uint64]string {
	found := map[uint64]string{}
	for _, pid := range spawn.Descendants() {
		dir := "/proc/" + strconv.Itoa(pid) + "/fd/"
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			found[socketAt(dir+entry.Name())] = dir + entry.Name()
		}
	}
	return found
}

// freshSocket returns a copy of one of the caller's, or inUse for a socket that is connected or listens.
func (g *Guard) freshSocket(fd int, inUse error) (int, error) {
	inode := socketAt(descriptorPath(int(g.now.tid), fd))
	g.fresh.mu.Lock()
	defer g.fresh.mu.Unlock()
	if held, found := g.fresh.byInode[inode]; found {
		return g.keep(unix.FcntlInt(uintptr(held.fd), unix.F_DUPFD_CLOEXEC, 0))
	} else if inode == 0 {
		return -1, unix.ENOTSOCK
	}
	return -1, inUse
}

// used is told how a connect has ended. It may be called in the background.
func (f *freshSockets) used(socket int, err error) error {
	if f != nil && (err == nil || errors.Is(err, unix.EINPROGRESS)) {
		f.drop(socket)
	}
	return err
}
