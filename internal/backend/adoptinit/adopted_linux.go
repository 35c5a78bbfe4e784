package adoptinit

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/landlock"
	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/inside/seccomp"
	"github.com/cordon/cordon/internal/core/shared/kernel"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// Adopted is the mode link.Adopted.
type Adopted struct {
	sandboxinit.Namespaced
	root int
}

// Begin says that init is there, and starts a Landlock ruleset if the kernel has Landlock.
func (a *Adopted) Begin(s *sandboxinit.Sandbox) (err error) {
	s.Supervisor.Tell(&link.Message{Kind: link.Ready, Text: link.Version()})
	if err := sandboxinit.ShieldInit(); err != nil {
		return err
	}
	_, _ = unix.Setsid() // init may lead a session already
	if a.root, err = unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	self, _ := os.Readlink("/proc/self")
	s.HasProc = self == "1"
	if kernel.LandlockABI() == 0 {
		return nil
	}
	if s.Ruleset, err = landlock.New(landlock.Options{}); err != nil {
		return err
	}
	return s.Ruleset.Allow(a.root, landlock.Read)
}

// Build opens the ports, and checks the mounts.
func (a *Adopted) Build(s *sandboxinit.Sandbox) error {
	return build(s, func(m link.Mount) error { return a.adopt(s, m) }, podmanMounts())
}

// build calls adopt for each planned mount. In an image, only the mounts in tolerated may be there unplanned.
func build(s *sandboxinit.Sandbox, adopt func(link.Mount) error, tolerated []string) error {
	if err := s.ReceivePlan(); err != nil {
		return err
	}
	if err := s.OpenPorts(); err != nil {
		return err
	}
	for _, m := range s.Plan.Mounts {
		if m.Op == link.Tmpfs && m.Flags&link.Writable != 0 {
			s.Scratch = append(s.Scratch, m.Path)
		}
	}
	if err := s.PlaceMounts(adopt); err != nil {
		return err
	}
	if err := s.AnswerProbe(); err != nil || !s.Plan.ImagePath {
		return err
	}
	return checkUnplanned(s.Plan.Mounts, tolerated)
}

// Enter checks the CPU quota, protects standard input, and gives up init's privileges.
func (*Adopted) Enter(s *sandboxinit.Sandbox, request *sandboxinit.Request) error {
	// podman may ignore a limit and say nothing.
	if !HasQuota(request.Limits.Quota) {
		return errors.New("limits.cpus cannot be enforced, as podman has ignored it here; " +
			"use a whole number, or have systemd delegate the cpu controller")
	}
	if len(request.Streams) > 0 && !request.Guard.Writes {
		pipeInput(request.Streams[0])
	}
	return s.Seal(request)
}

// Confine applies Landlock and seccomp.
func (*Adopted) Confine(s *sandboxinit.Sandbox, script *spawn.Script, limits link.Limits) error {
	return s.Confine(script, limits, seccomp.Options{})
}

// Lingers is false.
func (*Adopted) Lingers() bool { return false }

// adopt checks one mount, and gives the command its rights on it.
func (a *Adopted) adopt(s *sandboxinit.Sandbox, m link.Mount) error {
	if m.Op == link.Symlink {
		return nil
	}
	fd, err := sandboxinit.OpenPath(a.root, "."+m.Path, 0)
	// An image may have links on the way, which no command has made.
	if errors.Is(err, unix.ELOOP) && s.Plan.ImagePath && m.Flags&link.Create != 0 {
		fd, err = unix.Open(m.Path, unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	switch {
	case errors.Is(err, unix.ENOENT) && m.Flags&link.Device != 0:
		return nil
	case errors.Is(err, unix.EACCES):
		return fmt.Errorf("%w, so this backend cannot check its mount; "+
			"give yourself access to the folders above it", err)
	case err != nil:
		return err
	}
	defer unix.Close(fd)
	if err := checkMount(fd, m); err != nil {
		return err
	}
	return s.Grant(fd, m)
}

// checkMount returns an error unless fd is the mount that m describes.
func checkMount(fd int, m link.Mount) error {
	var stat unix.Stat_t
	var system unix.Statfs_t
	var extended unix.Statx_t
	err := errors.Join(
		unix.Fstat(fd, &stat),
		unix.Fstatfs(fd, &system),
		unix.Statx(fd, "", unix.AT_EMPTY_PATH, 0, &extended))
	if err != nil {
		return err
	}
	isNoMountPoint := extended.Attributes_mask&^extended.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
	isOtherFile := m.Inode != 0 && (int64(stat.Dev) != m.Device || int64(stat.Ino) != m.Inode)
	switch {
	case m.Flags&link.Device != 0 && m.Inode == 0, m.Op == link.Proc:
		return nil
	case isNoMountPoint, isOtherFile, m.Op == link.Tmpfs && system.Type != unix.TMPFS_MAGIC:
		return errors.New("it changed while the walls were being made; try again")
	case m.Flags&(link.Writable|link.Device) == 0 && system.Flags&unix.ST_RDONLY == 0:
		return errors.New("it is not read-only")
	case m.Flags&link.NoExec != 0 && m.Op == link.Tmpfs && system.Flags&unix.ST_NOEXEC == 0:
		return errors.New("it lets programs run")
	}
	return nil
}

// HasQuota reports whether this container's cgroup holds it to so many thousandths of a core. Zero asks for no quota.
func HasQuota(thousandths int64) bool {
	if thousandths == 0 {
		return true
	}
	// cgroup v2 has both numbers in the first file, and v1 has one in each of the others.
	var text []byte
	for _, name := range []string{"cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"} {
		data, _ := os.ReadFile("/sys/fs/cgroup/" + name) //nolint:forbidigo // in /sys
		text = append(text, data...)
	}
	var quota, period int64
	_, err := fmt.Sscan(string(text), &quota, &period)
	return err == nil && quota > 0 && 1000*quota <= (thousandths+1)*period
}

// pipeInput replaces a file at fd with a pipe that carries its content. Init cannot make a read-only mount here, and
// with no guard the command could change the file through its descriptor.
func pipeInput(fd int) {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return
	}
	var pipe [2]int
	if unix.Pipe2(pipe[:], unix.O_CLOEXEC) != nil {
		return
	}
	original, _ := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	_ = unix.Dup3(pipe[0], fd, unix.O_CLOEXEC)
	_ = unix.Close(pipe[0])
	from := os.NewFile(uintptr(original), "input")
	to := os.NewFile(uintptr(pipe[1]), "pipe")
	go func() {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}()
}
