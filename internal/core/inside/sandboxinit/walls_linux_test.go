package sandboxinit

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/test/testenv"
)

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

func TestOnlyWhatIsMountedCanBeRead(t *testing.T) {
	t.Parallel()
	dir := testenv.Tree(t, map[string]string{"file": "content"})
	read := program("cat", dir+"/file")
	if _, output := startWalled(t, bind(dir, 0)).run(read); output != "content" {
		t.Fatalf("with the mount: %q", output)
	}
	if _, output := startWalled(t).run(read); !strings.Contains(output, "No such file") {
		t.Errorf("with no mount: %q", output)
	}
	mask := link.Mount{Op: link.Copy, Path: dir + "/file", Source: link.EmptyFile}
	if code, output := startWalled(t, bind(dir, 0), mask).run(read); code != 0 || output != "" {
		t.Errorf("with a mask: %d, %q", code, output)
	}
}

// The error tells which wall refused: a mount that the guard is to write to is writable, so only Landlock holds it.
func TestMountsAndLandlockEachRefuseWrites(t *testing.T) {
	t.Parallel()
	for flags, wantError := range map[link.Flags]string{
		link.Writable:                     "",
		0:                                 "Read-only file system",
		link.Writable | link.GuardWritten: "Permission denied",
	} {
		dir := testenv.Tree(t, nil)
		_, output := startWalled(t, bind(dir, flags)).run(program("touch", dir+"/new"))
		if made := exists(dir + "/new"); made != (wantError == "") || !strings.Contains(output, wantError) {
			t.Errorf("flags %b: made is %t, with %q", flags, made, output)
		}
	}
}

func TestAMountFollowsNoLink(t *testing.T) {
	t.Parallel()
	dir := testenv.Tree(t, map[string]string{"real/": "", "link": "->real"})
	startWalled(t, bind(dir+"/link", 0)).wantFailure(link.FailSetup, "cannot set up "+dir+"/link")
}

func TestSeccompRefusesAUserNamespace(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "unshare")
	unshare := program("unshare", "--user", "true")
	if code, output := startInit(t, link.Bare).run(unshare); code != 0 {
		testenv.Lacks(t, "user namespaces: "+output)
	}
	if code, output := startWalled(t).run(unshare); code == 0 || !strings.Contains(output, "not permitted") {
		t.Errorf("got %d, %q", code, output)
	}
}

func TestTheCommandHasNoPrivilege(t *testing.T) {
	t.Parallel()
	_, status := startWalled(t).run(program("cat", "/proc/self/status"))
	const none = "\t0000000000000000\n"
	for _, line := range []string{
		"PPid:\t1\n", "NoNewPrivs:\t1\n", "Seccomp:\t2\n", "CapPrm:" + none, "CapBnd:" + none, "CapAmb:" + none,
	} {
		if !strings.Contains(status, line) {
			t.Errorf("no %q in:\n%s", line, status)
		}
	}
}

func TestTheCommandHoldsOnlyItsStreams(t *testing.T) {
	inEachMode(t, func(t *testing.T, start func() *session) {
		if _, output := start().run(shell(`ls /proc/$$/fd; :`)); output != "0\n1\n2\n" {
			t.Errorf("its descriptors are %q", output)
		}
	})
}

func TestInitOutlivesSignalsFromInside(t *testing.T) {
	t.Parallel()
	script := `for s in TERM INT HUP QUIT STOP KILL; do kill -$s 1; done 2>/dev/null; exit 7`
	if code, output := startWalled(t).run(shell(script)); code != 7 {
		t.Errorf("got %d, %q", code, output)
	}
}

func TestTheHostsLoopbackIsOutOfReach(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bash")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	connect := program("bash", "-c", fmt.Sprintf(": </dev/tcp/127.0.0.1/%d", listener.Addr().(*net.TCPAddr).Port))
	if code, output := startInit(t, link.Bare).run(connect); code != 0 {
		t.Fatalf("with no walls: %q", output)
	}
	if code, _ := startWalled(t).run(connect); code == 0 {
		t.Error("the command connected")
	}
}

func TestAFileOnStandardInputStaysReadOnly(t *testing.T) {
	t.Parallel()
	modeAfterChmod := func(s *session) os.FileMode {
		name := testenv.Tree(t, map[string]string{"input": "text"}) + "/input"
		must(t, os.Chmod(name, 0o600))
		fd, err := syscall.Open(name, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
		must(t, err)
		defer syscall.Close(fd)
		null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
		must(t, err)
		defer null.Close()
		chmod := program("chmod", "666", "/proc/self/fd/0")
		s.send(&link.Message{Kind: link.Exec, Command: chmod}, fd, int(null.Fd()), int(null.Fd()))
		s.await(link.Exited)
		info, err := os.Stat(name)
		must(t, err)
		return info.Mode()
	}
	if mode := modeAfterChmod(startInit(t, link.Bare)); mode != 0o666 {
		t.Fatalf("with no walls, the mode is %v", mode)
	}
	if mode := modeAfterChmod(startWalled(t)); mode != 0o600 {
		t.Errorf("the mode is %v", mode)
	}
}

func TestLimitsAreSetOnTheCommand(t *testing.T) {
	inEachMode(t, func(t *testing.T, start func() *session) {
		command := shell("ulimit -Hn; nproc")
		command.Limits = link.Limits{NoFile: 77, Cores: 1}
		if _, output := start().run(command); output != "77\n1\n" {
			t.Errorf("got %q", output)
		}
	})
}

func TestAFullTmpfsIsReported(t *testing.T) {
	t.Parallel()
	s := startWalled(t, link.Mount{Op: link.Tmpfs, Flags: link.Create | link.Writable, Path: "/tmp", Source: "65536"})
	command := shell("yes >/tmp/big")
	command.Limits.TmpSize = 65536
	s.exec(command)
	if limit := s.await(link.Limited).Limit(); limit != link.LimitTmpSize {
		t.Errorf("the limit is %q", limit)
	}
}
