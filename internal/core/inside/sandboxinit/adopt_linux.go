package sandboxinit

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// Where another program has made the mounts, init checks them, and adds Landlock and seccomp.

// MainBridged is Main for an init whose link goes over a bridge, which carry serves.
func MainBridged(features Features, carry func(far *link.Conn, isOnGVisor bool)) int {
	keepDescriptorsPrivate()
	ends, err := link.SocketPair()
	if err != nil {
		return 1
	}
	go carry(link.NewConn(ends[0], link.MaxToSupervisor), IsOnGVisor())
	return run(link.Bridged, ends[1], features)
}

func (w *walls) beginAdopting() (err error) {
	_, _ = unix.Setsid() // it may lead one already
	if w.root, err = unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	self, _ := os.Readlink("/proc/self")
	if w.hasProc = self == "1"; LandlockABI() == 0 {
		return w.leaveReach()
	} else if w.landlock, err = newLandlock(0, 0); err != nil {
		return err
	}
	return w.landlock.allow(w.root, readRights)
}

// leaveReach is for gVisor, whose PID 1 can be stopped and killed from inside. A signal
// goes by the real and the saved user of its target, and files go by the effective one.
func (w *walls) leaveReach() error {
	if w.mode != link.Bridged || !IsOnGVisor() {
		return nil
	}
	user, err := strconv.Atoi(os.Getenv(link.UserVariable))
	if err != nil {
		user = os.Geteuid()
	}
	if err := syscall.Setresuid(user^1, user, user^1); err != nil {
		return os.NewSyscallError("setresuid", err)
	}
	w.onGVisor = true
	return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
}

// IsOnGVisor goes by a field that Linux has had since 2.6.
func IsOnGVisor() bool {
	status, _ := os.ReadFile("/proc/self/status")
	return !strings.Contains(string(status), "\nSigQ:")
}

var errMisplaced = errors.New("it changed while the walls were being made; try again")

func (w *walls) adopt(m link.Mount) error {
	if m.Op == link.Tmpfs && m.Flags&link.Writable != 0 {
		w.scratch = append(w.scratch, m.Path)
	}
	if m.Op == link.Symlink || w.mode == link.Bridged && w.landlock.fd < 0 {
		return nil
	}
	// An image may have links on the way, which are no command's doing.
	fd, err := openPath(w.root, relative(m.Path), 0)
	if errors.Is(err, unix.ELOOP) && w.plan.ImagePath && m.Flags&link.Create != 0 {
		fd, err = unix.Open(m.Path, unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	switch {
	case errors.Is(err, unix.ENOENT) && m.Flags&link.Device != 0:
		return nil
	case errors.Is(err, unix.EACCES):
		return fmt.Errorf("%w, so this backend cannot check its mount; give yourself access to the folders above it", err)
	case err != nil:
		return err
	}
	defer unix.Close(fd)
	if err := checkMount(fd, m); err != nil {
		return err
	}
	return w.grant(fd, m)
}

func checkMount(fd int, m link.Mount) error {
	var stat unix.Stat_t
	var system unix.Statfs_t
	var extended unix.Statx_t
	if err := errors.Join(unix.Fstat(fd, &stat), unix.Fstatfs(fd, &system), unix.Statx(fd, "", unix.AT_EMPTY_PATH, 0, &extended)); err != nil {
		return err
	}
	switch {
	case m.Flags&link.Device != 0 && m.Inode == 0, m.Op == link.Proc:
		return nil
	case extended.Attributes_mask&^extended.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0,
		m.Op == link.Tmpfs && system.Type != unix.TMPFS_MAGIC,
		m.Inode != 0 && (int64(stat.Dev) != m.Device || int64(stat.Ino) != m.Inode):
		return errMisplaced
	case m.Flags&(link.Writable|link.Device) == 0 && system.Flags&unix.ST_RDONLY == 0:
		return errors.New("it is not read-only")
	case m.Flags&link.NoExec != 0 && m.Op == link.Tmpfs && system.Flags&unix.ST_NOEXEC == 0:
		return errors.New("it lets programs run")
	}
	return nil
}

// checkQuota is there since podman may ignore a limit and say nothing.
func (w *walls) checkQuota(thousandths int64) error {
	if !HasQuota(thousandths) {
		return errors.New("limits.cpus cannot be enforced, as podman has ignored it here; use a whole number, or have systemd delegate the cpu controller")
	}
	return nil
}

// HasQuota reports whether this container's cgroup holds it to so many thousandths of a core. Zero is any number.
func HasQuota(thousandths int64) bool {
	if thousandths == 0 {
		return true
	}
	var text []byte
	for _, name := range []string{"cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"} {
		data, _ := os.ReadFile("/sys/fs/cgroup/" + name)
		text = append(text, data...)
	}
	var quota, period int64
	_, err := fmt.Sscan(string(text), &quota, &period)
	return err == nil && quota > 0 && 1000*quota <= (thousandths+1)*period
}

// pipeInput keeps from the command a file that no mount makes read-only, and no guard watches.
func pipeInput(fd int) {
	var stat unix.Stat_t
	var pipe [2]int
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || unix.Pipe2(pipe[:], unix.O_CLOEXEC) != nil {
		return
	}
	original, _ := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	_, _ = unix.Dup3(pipe[0], fd, unix.O_CLOEXEC), unix.Close(pipe[0])
	go func(from, to *os.File) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}(os.NewFile(uintptr(original), "input"), os.NewFile(uintptr(pipe[1]), "pipe"))
}

// withImagePath goes on with the PATH that the image has given init.
func (w *walls) withImagePath(env []string) []string {
	if w == nil || !w.plan.ImagePath {
		return env
	}
	return WithOwnPath(env)
}

// WithOwnPath adds this process's PATH to the end of the one in env.
func WithOwnPath(env []string) []string {
	i := slices.IndexFunc(env, func(pair string) bool { return strings.HasPrefix(pair, "PATH=") })
	if i < 0 {
		return env
	}
	own := cmp.Or(os.Getenv("PATH"), "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	if env = slices.Clone(env); env[i] != "PATH=" {
		env[i] += ":"
	}
	env[i] += own
	return env
}
