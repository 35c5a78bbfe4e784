package emulate

import (
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/feature/subreaper"
)

// socketCopies holds a copy of each socket that the guard has made for the command. Docker refuses pidfd_getfd, so
// there is no other way to get at one. A copy is closed once its socket connects or listens, since it would keep the
// connection open. It is safe for concurrent use.
type socketCopies struct {
	mu      sync.Mutex
	byInode map[uint64]socketCopy
}

type socketCopy struct {
	fd int
	// seenAt is the path in /proc where the command last had the socket.
	seenAt string
}

// add takes over fd, which a process got as that number.
func (c *socketCopies) add(fd, pid, number int) {
	const pruneEvery = 64
	c.mu.Lock()
	c.byInode[inodeNumber(fd)] = socketCopy{fd, descriptorPath(pid, number)}
	isDue := len(c.byInode)%pruneEvery == 0
	c.mu.Unlock()
	if isDue {
		c.prune()
	}
}

// open returns a new descriptor on a thread's socket. It fails with EISCONN if that is connected or listens.
func (c *socketCopies) open(tid, number int) (int, error) {
	inode := socketAt(descriptorPath(tid, number))
	c.mu.Lock()
	defer c.mu.Unlock()
	if held, found := c.byInode[inode]; found {
		return unix.FcntlInt(uintptr(held.fd), unix.F_DUPFD_CLOEXEC, 0)
	}
	if inode == 0 {
		return -1, unix.ENOTSOCK
	}
	return -1, unix.EISCONN
}

// drop closes the copy of the socket that fd is open on, and returns its inode number.
func (c *socketCopies) drop(fd int) uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	inode := inodeNumber(fd)
	if held, found := c.byInode[inode]; found {
		_ = unix.Close(held.fd)
		delete(c.byInode, inode)
	}
	return inode
}

// prune closes the copies of sockets that no process has any more.
func (c *socketCopies) prune() {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := sync.OnceValue(findSockets)
	for inode, held := range c.byInode {
		if socketAt(held.seenAt) == inode {
			continue
		}
		held.seenAt = all()[inode]
		if held.seenAt != "" {
			c.byInode[inode] = held
			continue
		}
		_ = unix.Close(held.fd)
		delete(c.byInode, inode)
	}
}

// findSockets returns a path in /proc for each socket that a process of the sandbox has, by its inode number.
func findSockets() map[uint64]string {
	found := map[uint64]string{}
	for _, pid := range subreaper.Descendants() {
		dir := "/proc/" + strconv.Itoa(pid) + "/fd/"
		entries, _ := os.ReadDir(dir) //nolint:forbidigo // no command can shape /proc
		for _, entry := range entries {
			found[socketAt(dir+entry.Name())] = dir + entry.Name()
		}
	}
	return found
}

func inodeNumber(fd int) uint64 {
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat)
	return stat.Ino
}

// socketAt returns the inode number of the socket that a path leads to, or 0 if it leads to none.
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
