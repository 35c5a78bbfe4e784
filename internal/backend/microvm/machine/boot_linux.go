package machine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/backend/microvm/vmimage"
)

// These are at the top of the guest's own root, out of the command's sight.
const (
	copiesDir  = "/.copies"
	recordsDir = "/.records"
)

// boot makes the image the root, under a writable layer in memory, and returns the port that leads to the host.
func boot() (port *os.File, err error) {
	modules, openPort := vmimage.SerialModules, openSerial
	if os.Getenv(linkVariable) != "" {
		modules, openPort = vmimage.VsockModules, openVsock
	}
	if err := mount("devtmpfs", "devtmpfs", "/dev", 0, ""); err != nil {
		return nil, err
	}
	if err := loadModules(slices.Concat(vmimage.BaseModules, modules)); err != nil {
		return nil, err
	}
	if err := switchRoot(); err != nil {
		return nil, err
	}
	return openPort()
}

// loadModules loads kernel modules from the initramfs.
//
//nolint:forbidigo // the guest's own root, before any command runs
func loadModules(names []string) error {
	for _, name := range names {
		file, err := os.Open(ModulesDir + "/" + name + ".ko")
		if err != nil {
			continue // it is built in
		}
		if err = errors.Join(unix.FinitModule(int(file.Fd()), "", 0), file.Close()); err != nil {
			return fmt.Errorf("cannot load the module %s: %w", name, err)
		}
	}
	return nil
}

// mount makes the target if it is missing.
//
//nolint:forbidigo // the guest's own root, before any command runs
func mount(kind, source, target string, flags uintptr, options string) error {
	_ = os.MkdirAll(target, 0o755) // if this fails, so does the mount
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("cannot mount %s: %w", target, err)
	}
	return nil
}

// awaitDevices waits until count devices match pattern, as drivers find them in the background.
func awaitDevices(pattern string, count int) ([]string, error) {
	deadline := time.Now().Add(20 * time.Second)
	for ; time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if names, _ := filepath.Glob(pattern); len(names) >= count {
			return names, nil
		}
	}
	return nil, fmt.Errorf("there is no %s; the kernel needs ACPI and virtio over MMIO", pattern)
}

// switchRoot mounts the image's disk and the disk for the copies, and leaves the initramfs.
//
//nolint:forbidigo // the guest's own root, before any command runs
func switchRoot() error {
	disks, err := awaitDevices("/dev/vd?", 2)
	if err != nil {
		return err
	}
	first, err := os.Open(disks[0])
	if err != nil {
		return err
	}
	// The VMM chooses the order of the disks. The image is the read-only one.
	if readOnly, _ := unix.IoctlGetUint32(int(first.Fd()), unix.BLKROGET); readOnly == 0 {
		slices.Reverse(disks)
	}
	const copiesOptions = "noinit_itable,no_prefetch_block_bitmaps,nobarrier,noauto_da_alloc"
	const inert = unix.MS_NOSUID | unix.MS_NODEV
	err = errors.Join(
		first.Close(),
		mount("ext4", disks[0], "/image", unix.MS_RDONLY|inert, "no_prefetch_block_bitmaps"),
		mount("tmpfs", "tmpfs", "/layer", inert, ""),
		os.Mkdir("/layer/upper", 0o755),
		os.Mkdir("/layer/work", 0o755),
		mount("overlay", "overlay", "/new", inert, "lowerdir=/image,upperdir=/layer/upper,workdir=/layer/work"),
		mount("ext4", disks[1], "/new"+copiesDir, inert|unix.MS_NOATIME, copiesOptions),
		mount("tmpfs", "tmpfs", "/new"+recordsDir, inert, ""),
		mount("proc", "proc", "/new/proc", inert, ""),
		mount("sysfs", "sysfs", "/new/sys", inert, ""),
		mount("", "/dev", "/new/dev", unix.MS_MOVE, ""))
	if err != nil {
		return err
	}
	// pivot_root cannot leave an initramfs.
	return errors.Join(
		unix.Chdir("/new"),
		unix.Mount(".", "/", "", unix.MS_MOVE, ""),
		unix.Chroot("."),
		unix.Chdir("/"),
		unix.Sethostname([]byte("localhost")))
}

func openSerial() (*os.File, error) {
	ports, err := awaitDevices("/dev/vport*", 1)
	if err != nil {
		return nil, err
	}
	// The first write waits for the host's side, so the port stays a blocking one.
	fd, err := unix.Open(ports[0], unix.O_RDWR|unix.O_CLOEXEC, 0)
	return os.NewFile(uintptr(fd), ports[0]), err
}

func openVsock() (*os.File, error) {
	fd, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("vsock", err)
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Connect(fd, &unix.SockaddrVM{CID: unix.VMADDR_CID_HOST, Port: VsockPort})
	}
	return os.NewFile(uintptr(fd), "vsock"), os.NewSyscallError("vsock", err)
}

// becomeUser gives up root for the host's user.
func becomeUser(setup Setup, home string) error {
	const openFiles = 65536
	user, group := int(setup.User), int(setup.Group)
	if !strings.ContainsAny(home, ":\n") {
		addAccount("/etc/passwd", user, fmt.Sprintf("cordon:x:%d:%d::%s:/bin/sh", user, group, home))
	}
	addAccount("/etc/group", group, fmt.Sprintf("cordon:x:%d:", group))
	return errors.Join(
		os.Chown(copiesDir, user, group), os.Chown(recordsDir, user, group),
		syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: openFiles, Max: openFiles}),
		syscall.Setresgid(group, group, group), syscall.Setresuid(user, user, user),
		unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0)) // or no child could write its own uid_map
}

// addAccount puts a line first in an account file. If the image has a name for the number, the line takes that name.
//
//nolint:forbidigo // the guest's own root, before any command runs
func addAccount(file string, number int, line string) {
	data, _ := os.ReadFile(file)
	for known := range strings.Lines(string(data)) {
		if fields := strings.Split(known, ":"); len(fields) > 2 && fields[2] == strconv.Itoa(number) {
			line = fields[0] + strings.TrimPrefix(line, "cordon")
			break
		}
	}
	_ = os.WriteFile(file, append([]byte(line+"\n"), data...), 0o644) // most programs do without
}
