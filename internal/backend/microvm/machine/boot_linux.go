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

// boot leaves the image as the root, beneath a layer in memory, and returns the link.
func boot() (port *os.File, err error) {
	modules, openPort := vmimage.SerialModules, openSerial
	if os.Getenv(linkVariable) != "" {
		modules, openPort = vmimage.VsockModules, openVsock
	}
	if err := mount("devtmpfs", "devtmpfs", "/dev", 0, ""); err != nil {
		return nil, err
	} else if err := loadModules(slices.Concat(vmimage.BaseModules, modules)); err != nil {
		return nil, err
	} else if err := switchRoot(); err != nil {
		return nil, err
	}
	return openPort()
}

func loadModules(names []string) error {
	for _, name := range names {
		file, err := os.Open(ModulesDir + "/" + name + ".ko")
		if err != nil {
			continue // it is built in
		} else if err = errors.Join(unix.FinitModule(int(file.Fd()), "", 0), file.Close()); err != nil {
			return fmt.Errorf("cannot load the module %s: %w", name, err)
		}
	}
	return nil
}

func mount(kind, source, target string, flags uintptr, options string) error {
	_ = os.MkdirAll(target, 0o755) // the mount says why not
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("cannot mount %s: %w", target, err)
	}
	return nil
}

// awaitDevices waits for a driver that finds them in the background.
func awaitDevices(pattern string, count int) ([]string, error) {
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if names, _ := filepath.Glob(pattern); len(names) >= count {
			return names, nil
		}
	}
	return nil, fmt.Errorf("there is no %s; the kernel needs ACPI and virtio over MMIO", pattern)
}

func switchRoot() error {
	disks, err := awaitDevices("/dev/vd?", 2)
	if err != nil {
		return err
	}
	first, err := os.Open(disks[0])
	if err != nil {
		return err
	}
	// Their order is the VMM's choice.
	if readOnly, _ := unix.IoctlGetUint32(int(first.Fd()), unix.BLKROGET); readOnly == 0 {
		slices.Reverse(disks)
	}
	const inert = unix.MS_NOSUID | unix.MS_NODEV
	err = errors.Join(
		first.Close(),
		mount("ext4", disks[0], "/image", unix.MS_RDONLY|inert, "no_prefetch_block_bitmaps"),
		mount("tmpfs", "tmpfs", "/layer", inert, ""), os.Mkdir("/layer/upper", 0o755), os.Mkdir("/layer/work", 0o755),
		mount("overlay", "overlay", "/new", inert, "lowerdir=/image,upperdir=/layer/upper,workdir=/layer/work"),
		mount("ext4", disks[1], "/new"+copiesDir, inert|unix.MS_NOATIME, "noinit_itable,no_prefetch_block_bitmaps,nobarrier,noauto_da_alloc"),
		mount("tmpfs", "tmpfs", "/new"+recordsDir, inert, ""),
		mount("proc", "proc", "/new/proc", inert, ""),
		mount("sysfs", "sysfs", "/new/sys", inert, ""),
		mount("", "/dev", "/new/dev", unix.MS_MOVE, ""))
	if err != nil {
		return err
	}
	// Nothing can pivot away from an initramfs.
	return errors.Join(unix.Chdir("/new"), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."), unix.Chdir("/"), unix.Sethostname([]byte("localhost")))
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

// become gives up root for the host's user.
func become(setup Setup, home string) error {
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

// addAccount keeps the name that the image has for a number.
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
