package sandboxinit

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/inside/seccomp"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// walls is the sandbox, from its first mount until the command has started.
type walls struct {
	mode     string
	root     int // the new root
	onGVisor bool
	namePort uint16 // where the stub is
	landlock *landlock
	folders  map[string]int // those of the new root that are open
	seal     []int          // tmpfs mounts to make read-only once they are filled
	scratch  []string       // writable tmpfs mounts
	hasProc  bool
	disarmed bool // every thread has dropped its capabilities
	input    *inputFile
	served   []string // mounts that only the guard writes to
	sockets  []string // the host's that the policy names
	plan     link.Walls
	guard    *guard.Guard // nil if there is none
	listener *uintptr     // where the guard's descriptor will be
}

// raiseWalls does first what needs no plan, while the supervisor is still making that.
func raiseWalls(g *guest, mode string) (*walls, error) {
	w := &walls{mode: mode, folders: map[string]int{}, landlock: &landlock{fd: -1}}
	if err := w.begin(); err != nil {
		return nil, failure{link.FailHost, err}
	}
	request, _, err := g.expect(link.Build)
	if err != nil {
		return nil, err
	}
	place := w.mount
	if w.plan = request.Walls; w.isAdopted() {
		place = w.adopt
	} else if mode == link.Unmounted {
		place = w.allowPath
	}
	if mode != link.Staged && mode != link.Unmounted {
		if err := w.openNetwork(g, request.Walls); err != nil {
			return nil, err
		}
	}
	for _, mount := range request.Walls.Mounts {
		if err := place(mount); err != nil {
			return nil, fmt.Errorf("cannot set up %s: %w", mount.Path, err)
		}
	}
	if request.Number == link.Probe {
		return nil, w.probeGuard()
	} else if w.isAdopted() && w.plan.ImagePath {
		return w, w.checkUnplanned()
	}
	return w, nil
}

func (w *walls) isAdopted() bool { return w.mode == link.Adopted || w.mode == link.Bridged }

func (w *walls) begin() (err error) {
	if w.mode == link.Unmounted {
		return w.beginUnmounted()
	} else if os.Getpid() != 1 {
		return errors.New("init must be the first process of its own namespace")
	} else if err = shieldInit(); err != nil {
		return err
	}
	if w.isAdopted() {
		return w.beginAdopting()
	} else if err = w.makeRoot(); err != nil || w.mode == link.Staged {
		return err
	} else if err = raiseLoopback(); err == nil {
		w.landlock, err = newLandlock(0, 0)
	}
	return err
}

// enter leaves the host's file tree and gives up the means to return.
func (w *walls) enter(l *launch, request link.Guard) error {
	streams := l.streams
	if w.isAdopted() {
		if err := w.checkQuota(l.limits.Quota); err != nil {
			return err
		} else if len(streams) > 0 && !request.Writes {
			pipeInput(streams[0])
		}
	} else if w.mode != link.Unmounted {
		if len(streams) > 0 {
			w.guardInput(streams[0])
		}
		if err := w.pivot(); err != nil {
			return fmt.Errorf("cannot enter the new root: %w", err)
		}
	}
	if w.mode == link.Staged {
		// A mask that is mounted again must reach the copies that the program makes of this tree.
		return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")
	}
	if err := guardNull(streams); err != nil {
		return err
	}
	for _, fd := range streams {
		if w.mode != link.Unmounted {
			w.landlock.allowReopening(fd)
		}
	}
	return os.NewSyscallError("dropping capabilities", w.dropCapabilities())
}

// confine has the child put itself under Landlock and seccomp. Init stays
// outside the Landlock domain, which so also shields it.
func (w *walls) confine(script *spawn.Script, limits link.Limits) error {
	if w.mode == link.Staged {
		return nil
	} else if !w.hasProc && (limits.Memory > 0 || limits.Processes > 0) {
		return errors.New("memory and pids limits cannot be enforced without a cgroup or /proc, and this container allows neither; set them on the container instead")
	}
	options, flags := seccomp.Options{PinnedCores: limits.Cores > 0, WatchedMemory: limits.Memory > 0}, uintptr(0)
	if options.OnHost = w.mode == link.Unmounted; w.guard != nil {
		options.ConfinesSignals = w.guard.ConfinesSignals
		options.StaysDumpable = tracing() == 0
		options.Guarded, options.GuardsWrites, flags = w.guard.Handed(), w.guard.Writes, guard.FilterFlags()
	}
	if user := uintptr(os.Geteuid()); w.onGVisor {
		script.Call("leaving init's user", unix.SYS_SETRESUID, user, user, user)
	}
	script.Call("setting no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	if w.landlock.fd >= 0 {
		script.Call("applying Landlock", unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(w.landlock.fd))
	}
	script.Call("applying seccomp", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, spawn.Address(script, seccomp.Command(options).Program()))
	w.listener = script.Result()
	return nil
}
