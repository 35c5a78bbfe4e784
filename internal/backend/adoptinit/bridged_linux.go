package adoptinit

import (
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// MainBridged is sandboxinit.Main for an init whose link goes over a bridge. carry serves the other end of the link.
func MainBridged(features sandboxinit.Features, carry func(*link.Conn)) int {
	ends, err := link.SocketPair()
	if err != nil {
		return 1
	}
	go carry(link.NewConn(ends[0], link.MaxToSupervisor))
	conn := link.NewConn(ends[1], link.MaxToInit)
	status := sandboxinit.Main(link.Bridged, conn, features)
	if status != 0 {
		// The bridge has yet to send the failure, so wait until the host hangs up.
		for err == nil {
			_, _, err = conn.Receive()
		}
	}
	return status
}

// Bridged is the mode link.Bridged, for gVisor and for a podman that runs on another machine.
type Bridged struct {
	Adopted
	isOnGVisor bool
}

// Begin is Adopted's. On gVisor it also takes init out of the command's reach.
func (b *Bridged) Begin(s *sandboxinit.Sandbox) error {
	if err := b.Adopted.Begin(s); err != nil || s.Ruleset.Exists() || !IsOnGVisor() {
		return err
	}
	// gVisor's PID 1 can be stopped and killed from inside. The right to signal a process goes by its real and saved
	// user, and access to files by its effective user. So init takes another number for the first two.
	user, err := strconv.Atoi(os.Getenv(link.UserVariable))
	if err != nil {
		user = os.Geteuid()
	}
	if err := syscall.Setresuid(user^1, user, user^1); err != nil {
		return os.NewSyscallError("setresuid", err)
	}
	b.isOnGVisor = true
	return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
}

// Build is Adopted's, but looks at the planned mounts only if there is a Landlock ruleset to fill.
func (b *Bridged) Build(s *sandboxinit.Sandbox) error {
	tolerated := podmanMounts()
	if !b.isOnGVisor {
		tolerated = append(tolerated, "/run/secrets") // a remote podman cannot be told to leave out its distribution's
	}
	adopt := func(m link.Mount) error {
		if !s.Ruleset.Exists() {
			return nil
		}
		return b.adopt(s, m)
	}
	return build(s, adopt, tolerated)
}

// Confine is Adopted's. On gVisor the child first gives up the user numbers that Begin took.
func (b *Bridged) Confine(s *sandboxinit.Sandbox, script *spawn.Script, limits link.Limits) error {
	if b.isOnGVisor {
		user := uintptr(os.Geteuid())
		script.Call("leaving init's user", unix.SYS_SETRESUID, user, user, user)
	}
	return b.Adopted.Confine(s, script, limits)
}

// Lingers is true because the bridge has yet to send what it holds.
func (*Bridged) Lingers() bool { return true }

// IsOnGVisor recognises gVisor by its lack of a field that Linux has had since 2.6.
func IsOnGVisor() bool {
	status, _ := os.ReadFile("/proc/self/status") //nolint:forbidigo // in /proc
	return !strings.Contains(string(status), "\nSigQ:")
}
