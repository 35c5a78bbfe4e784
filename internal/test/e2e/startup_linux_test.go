package e2e

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/test/testenv"
)

// One new import can put a hook behind most libraries, and nothing but the start-up time would show it.
func TestHooksRunEarly(t *testing.T) {
	t.Parallel()
	cmd := exec.Command("cordon", "--help")
	cmd.Env = append(os.Environ(), "GODEBUG=inittrace=1")
	trace, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, trace)
	}
	place := func(name string) int {
		before, _, found := strings.Cut(string(trace), "init "+name+" @")
		if !found {
			t.Fatalf("%s has no init:\n%s", name, trace)
		}
		return len(before)
	}
	for hook, later := range map[string]string{
		"core/shared/bigstack": "os", "entry/ahead": "unicode", "entry/early": "net",
	} {
		if place("github.com/cordon/cordon/internal/"+hook) > place(later) {
			t.Errorf("%s is initialised after %s; see Start-up in docs/architecture.md", hook, later)
		}
	}
}

// Init, and the process that frees the memory, end a moment after Cordon has.
func TestCleanUpHoldsNothingOfTheCallers(t *testing.T) {
	testenv.Need(t, "flock")
	p := newProject(t)
	// Each shell is gone before the next takes the lock, which is an extra descriptor and two streams.
	cmd := p.command("sh", "-ec",
		`: >../lock; for i in $(seq 40); do (flock -n 9; exec cordon run -- true <&9 2>&9) 9<../lock; done`)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("the lock was still held: %v %s", err, output)
	}
	p.await("the end of the process group", func() bool { return syscall.Kill(-cmd.Process.Pid, 0) != nil })
}

func TestSignalEndsWhatFollowsTheCommand(t *testing.T) {
	p := newProject(t)
	p.write("unguarded.toml", "filesystem.guard = false\n")
	reader, writer, err := os.Pipe()
	p.check(err)
	defer reader.Close()
	// With the pipe full, Cordon cannot report the held write.
	cmd := p.command("cordon", "run", "--config", "../unguarded.toml", "-c",
		"echo x >.envrc; : >ready; timeout 0.3 cat /dev/zero >&2")
	cmd.Stderr = writer
	p.check(errors.Join(cmd.Start(), writer.Close()))
	p.await("the sweep", func() bool { return p.exists("ready") && !p.exists(".envrc") })
	p.check(cmd.Process.Signal(syscall.SIGTERM))
	defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait()
	if cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGTERM {
		t.Error(cmd.ProcessState)
	}
}

func TestFirstRunHidesTheStateDirectory(t *testing.T) {
	p := newProject(t)
	p.write("ephemeral.toml", "filesystem.home = 'ephemeral'\n")
	cmd := p.command("cordon", "run", "--config", "../ephemeral.toml", "--read", p.root+"/shown", "-c", "find ../shown")
	cmd.Env = append(cmd.Env, "XDG_STATE_HOME="+p.root+"/shown")
	p.check(os.Mkdir(p.root+"/shown", 0o700))
	if output, _ := cmd.Output(); string(output) != "../shown\n../shown/cordon\n" || !p.exists("../shown/cordon/runs") {
		t.Errorf("inside there is %q", output)
	}
}
