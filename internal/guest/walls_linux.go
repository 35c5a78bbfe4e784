package guest

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/internal/link"
	"github.com/cordon/cordon/internal/seccomp"
	"github.com/cordon/cordon/internal/spawn"
)

// walls is the sandbox, from its first mount until the command has started.
type walls struct {
	root     int // the new root
	landlock *landlock
	seal     []int    // tmpfs mounts to make read-only once they are filled
	scratch  []string // writable tmpfs mounts
	hasProc  bool
	disarmed bool // every thread has dropped its capabilities
	input    *inputFile
	served   []string     // mounts that only the guard writes to
	guard    *guard.Guard // nil if there is none
	listener *uintptr     // where the guard's descriptor will be
}

// raiseWalls does first what needs no plan, while the supervisor is still making that.
func raiseWalls(g *guest) (*walls, error) {
	if os.Getpid() != 1 {
		return nil, errors.New("init must be the first process of its own namespace")
	}
	w := &walls{}
	var err error
	if err = shieldInit(); err == nil {
		err = w.makeRoot()
	}
	if err == nil {
		err = raiseLoopback()
	}
	if err == nil {
		w.landlock, err = newLandlock()
	}
	if err != nil {
		return nil, failure{link.FailHost, err}
	}
	request, _, err := g.expect(link.Build)
	if err != nil {
		return nil, err
	}
	listener, err := listen(int(request.Walls.ProxyPort))
	if err != nil {
		return nil, fmt.Errorf("cannot open the proxy's port: %w", err)
	}
	defer unix.Close(listener)
	g.send(&link.Message{Kind: link.Listening}, listener)
	for _, mount := range request.Walls.Mounts {
		if err := w.mount(mount); err != nil {
			return nil, fmt.Errorf("cannot set up %s: %w", mount.Path, err)
		}
	}
	if request.Number == link.Probe {
		return nil, w.probeGuard()
	}
	return w, nil
}

// enter leaves the host's file tree and gives up the means to return.
func (w *walls) enter(streams []int) error {
	w.guardInput(streams[0])
	if err := w.pivot(); err != nil {
		return fmt.Errorf("cannot enter the new root: %w", err)
	}
	if err := guardNull(streams); err != nil {
		return err
	}
	for _, fd := range streams {
		w.landlock.allowReopening(fd)
	}
	return os.NewSyscallError("dropping capabilities", w.dropCapabilities())
}

// confine has the child put itself under Landlock and seccomp. Init stays
// outside the Landlock domain, which so also shields it.
func (w *walls) confine(script *spawn.Script, limits link.Limits) error {
	if !w.hasProc && (limits.Memory > 0 || limits.Processes > 0) {
		return errors.New("memory and pids limits need a cgroup or /proc, and this container allows neither; set them on the container instead")
	}
	options, flags := seccomp.Options{PinnedCores: limits.Cores > 0, WatchedMemory: limits.Memory > 0}, uintptr(0)
	if w.guard != nil {
		options.Guarded, flags = w.guard.Handed(), guard.FilterFlags()
	}
	script.Call("setting no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	script.Call("applying Landlock", unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(w.landlock.fd))
	script.Call("applying seccomp", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, spawn.Address(script, seccomp.Command(options).Program()))
	w.listener = script.Result()
	return nil
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return os.NewSyscallError("raising the loopback", unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request))
}

func listen(port int) (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return -1, err
	}
	if err := unix.Bind(fd, &unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return -1, err
	}
	return fd, unix.Listen(fd, unix.SOMAXCONN)
}
