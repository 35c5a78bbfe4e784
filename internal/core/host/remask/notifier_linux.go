package remask

import (
	"bytes"
	"context"
	"encoding/binary"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/quickexit"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// mostWatches leaves some of the user's allowance to their editor, whatever a command makes.
const mostWatches = 20_000

// notifier is an inotify instance. If the kernel grants none, it watches nothing.
type notifier struct {
	fd int
	// ended is a pipe's end that hangs up when the sandbox ends.
	ended  int
	most   int
	buffer [64 << 10]byte
}

func newNotifier(ctx context.Context) *notifier {
	n := &notifier{most: mostWatches}
	n.fd, _ = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	quickexit.Defer(n.fd) // the last close waits for milliseconds
	ends := []int{-1, -1}
	_ = unix.Pipe2(ends, unix.O_CLOEXEC) // without it, the end shows at the next timeout
	n.ended = ends[0]
	context.AfterFunc(ctx, func() { _ = unix.Close(ends[1]) })
	return n
}

// add returns the number of the watch on an open folder, or 0 if there can be none. IN_MODIFY is left out, as it would
// slow each write of a build.
func (n *notifier) add(folder, inUse int) int {
	const events = unix.IN_CREATE | unix.IN_CLOSE_WRITE | unix.IN_MOVE | unix.IN_DELETE | unix.IN_EXCL_UNLINK
	if inUse >= n.most {
		return 0
	}
	watch, _ := unix.InotifyAddWatch(n.fd, "/proc/self/fd/"+strconv.Itoa(folder), events)
	return max(watch, 0)
}

func (n *notifier) remove(watch int) { _, _ = unix.InotifyRmWatch(n.fd, uint32(watch)) }

// read waits for events, and takes those that have come. It waits in the kernel, which wakes it sooner than Go would.
func (n *notifier) read(patience time.Duration, take func(event)) {
	ready := []unix.PollFd{{Fd: int32(n.fd), Events: unix.POLLIN}, {Fd: int32(n.ended), Events: unix.POLLIN}}
	_, _ = unix.Poll(ready, int((patience + time.Millisecond - 1).Milliseconds()))
	if ready[0].Revents == 0 {
		return
	}
	size, _ := unix.Read(n.fd, n.buffer[:])
	for rest := n.buffer[:max(size, 0)]; len(rest) > 0; {
		watch, mask := int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:])
		end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
		name := bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")
		rest = rest[end:]
		if mask&unix.IN_Q_OVERFLOW != 0 {
			take(event{})
		} else if len(name) > 0 {
			isGone := mask&(unix.IN_DELETE|unix.IN_MOVED_FROM) != 0
			take(event{watch: int(watch), name: string(name), isFolder: mask&unix.IN_ISDIR != 0, isGone: isGone})
		}
	}
}

func (n *notifier) close() { link.CloseAll([]int{n.fd, n.ended}) }
