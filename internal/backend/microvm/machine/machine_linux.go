// Package machine is PID 1 of a microVM. It stands in for the host there: it holds copies of the host's files, and
// starts the native backend's init on them. Start with Main.
package machine

import (
	"encoding/binary"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/backend/remote/bridge"
	"github.com/cordon/cordon/internal/backend/remote/copies"
	"github.com/cordon/cordon/internal/backend/remote/transfer"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/backend/native"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Program is where the initramfs has Cordon's binary, and ModulesDir its modules.
const (
	Program    = "/cordon-machine"
	ModulesDir = "/modules"
)

// The link is a virtio serial port, unless the kernel's arguments hold OnVsock.
const (
	OnVsock   = linkVariable + "=vsock"
	VsockPort = 1

	linkVariable = "cordon_link"
)

// Hello is the first byte that a guest sends. Everything after it is multiplexed. On the first stream the host sends a
// Setup and a Build, and then goes on as package copies describes.
const Hello = 'H'

// Setup is what a command inherits from its caller.
type Setup struct{ User, Group, Umask, Now int64 }

// IsAsked reports whether this process is a microVM's PID 1.
func IsAsked() bool { return len(os.Args) > 0 && os.Args[0] == Program && os.Getpid() == 1 }

// Main is the microVM's PID 1, and returns only if it fails. The kernel then panics at the exit, which ends the
// machine.
func Main() int {
	fmt.Fprintln(os.Stderr, "the guest failed:", run())
	_ = unix.IoctlSetInt(2, unix.TCSBRK, 1) // wait until the console has sent the message
	return 1
}

func run() error {
	port, err := boot()
	if err != nil {
		return err
	}
	if _, err := port.Write([]byte{Hello}); err != nil {
		return err
	}
	session := bridge.Multiplex(port, false)
	files, err := session.Accept()
	if err != nil {
		return err
	}
	var setup Setup
	if err := binary.Read(files, binary.LittleEndian, &setup); err != nil {
		return err
	}
	now := unix.NsecToTimespec(setup.Now)
	if err := unix.ClockSettime(unix.CLOCK_REALTIME, &now); err != nil {
		return err
	}
	build, err := link.ReadMessage(files, link.MaxToInit)
	if err != nil {
		return err
	}
	mounts, err := withImage(build.Walls.Mounts)
	if err != nil {
		return err
	}
	if err := becomeUser(setup, build.Text); err != nil {
		return err
	}
	far := copies.Far{
		Session:    session,
		Walls:      walls{mounts, int(setup.Umask)},
		Places:     transfer.PlacesOf(build.Walls.Mounts),
		RecordsDir: recordsDir,
		Locate:     func(name string) string { return copiesDir + name },
	}
	return far.Serve(files)
}

// walls are the native backend's.
type walls struct {
	mounts []link.Mount
	umask  int
}

func (w walls) Start(build *link.Message) (*initproc.Process, error) {
	build.Walls.Mounts = w.mounts
	unix.Umask(w.umask)
	return native.Backend{}.Start(nil)
}

func (walls) Fit(*link.Command) error { return nil }
