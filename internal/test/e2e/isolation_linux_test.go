package e2e

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	isolator         = "cordon-isolator"
	isolatedVariable = "CORDON_TEST_ISOLATED"
)

// isolated runs a test in a network namespace of its own, so that an agent can reach nothing but the test's mock.
func isolated(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		if os.Getenv(isolatedVariable) != "" {
			test(t)
			return
		}
		needSandbox(t)
		needGuard(t)
		only := "-test.run=^" + strings.ReplaceAll(t.Name(), "/", "$/^") + "$"
		cmd := &exec.Cmd{
			Path: os.Getenv(binVariable) + "/probe", Args: []string{isolator, "-test.v", only},
			Env: append(os.Environ(), isolatedVariable+"=1"),
		}
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
			cmd.SysProcAttr = &syscall.SysProcAttr{
				Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWUSER, AmbientCaps: []uintptr{unix.CAP_NET_ADMIN},
				UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}},
				GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
			}
		}
		output, err := cmd.CombinedOutput()
		t.Logf("%s", output)
		if err != nil {
			t.Fatal(err)
		} else if !strings.Contains(string(output), "--- PASS: "+t.Name()+" ") {
			t.Skip("it was skipped there")
		}
	})
}

// enterIsolation brings loopback up, and starts anew without the capability that this took.
func enterIsolation() error {
	runtime.LockOSThread()
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	loopback, _ := unix.NewIfreq("lo")
	loopback.SetUint16(unix.IFF_UP)
	err = errors.Join(err, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback), unix.Prctl(unix.PR_CAP_AMBIENT,
		unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0))
	if err != nil {
		return err
	}
	return unix.Exec("/proc/self/exe", append([]string{"cordon.test"}, os.Args[1:]...), os.Environ())
}
