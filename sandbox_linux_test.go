package cordon_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/test/testenv"
)

func newSandbox(t *testing.T, policy *cordon.Policy) *cordon.Sandbox {
	t.Helper()
	sandbox, err := cordon.NewSandbox(policy)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = sandbox.Close() })
	if warnings := sandbox.Warnings(); len(warnings) > 0 {
		testenv.Lacks(t, warnings[0])
	}
	return sandbox
}

func wantOutput(t *testing.T, cmd *cordon.Cmd, want string) {
	t.Helper()
	if output, err := cmd.CombinedOutput(); err != nil || string(output) != want {
		t.Errorf("%q gave %q, %v; want %q", cmd.Args, output, err, want)
	}
}

func TestSandboxKeepsCommandsApart(t *testing.T) {
	sandbox := newSandbox(t, newPolicy(t))
	var all sync.WaitGroup
	for i := range 24 {
		all.Go(func() {
			// Each waits until all are running.
			cmd := sandbox.Shell(t.Context(),
				fmt.Sprintf(`cat > /tmp/in%d; until [ $(ls /tmp/in* | wc -l) = 24 ]; do sleep .05; done
				cat /tmp/in%[1]d; touch made%[1]d; mkdir -p sub/%[1]d; touch sub/%[1]d/.envrc 2>/dev/null; exit %[1]d`,
					i+1))
			cmd.Stdin = strings.NewReader(fmt.Sprint("for ", i))
			output, err := cmd.Output()
			if string(output) != fmt.Sprint("for ", i) || cordon.ExitCode(err) != i+1 || !cmd.Report.Sandboxed {
				t.Errorf("command %d: %q, %v", i, output, err)
			}
			if !strings.Contains(fmt.Sprint(cmd.Report.Held), fmt.Sprintf("sub/%d/.envrc", i+1)) ||
				!slices.Contains(cmd.Report.Changed, fmt.Sprint("made", i+1)) {
				t.Errorf("command %d: %+v", i, cmd.Report)
			}
		})
	}
	all.Wait()
}

func TestSandboxOutlivesItsCommands(t *testing.T) {
	sandbox := newSandbox(t, newPolicy(t))
	// What is left behind holds the pipe open, and writes to it later.
	wantOutput(t, sandbox.Shell(t.Context(),
		"mkfifo /tmp/in /tmp/out; (read line < /tmp/in; echo late; echo $line > /tmp/out) & echo early"), "early\n")
	wantOutput(t, sandbox.Shell(t.Context(), "echo alive > /tmp/in; cat /tmp/out"), "alive\n")

	ctx, cancel := context.WithCancel(t.Context())
	cancelled := sandbox.CommandContext(ctx, "sleep", "600")
	closed := sandbox.Command("sleep", "600")
	if err := errors.Join(cancelled.Start(), closed.Start()); err != nil {
		t.Fatal(err)
	}
	cancel()
	if !errors.Is(cancelled.Wait(), context.Canceled) {
		t.Error("the command was not cancelled")
	}
	wantOutput(t, sandbox.Shell(t.Context(), "kill -9 1 2>/dev/null; grep -al '^sleep' /proc/[0-9]*/cmdline | wc -l"),
		"1\n")
	_ = sandbox.Close()
	if cordon.ExitCode(closed.Wait()) != 137 || !errors.Is(sandbox.Command("true").Run(), cordon.ErrUnavailable) {
		t.Errorf("after Close: %+v", closed.Report)
	}
}

func TestSandboxPolicyChange(t *testing.T) {
	open := newPolicy(t)
	closed, _ := open.With(cordon.Set("filesystem.deny_read", "secret"), cordon.Set("commands.deny", "id"))
	sandbox := newSandbox(t, open)
	running := sandbox.Shell(t.Context(), "read go; cat secret")
	stdin, inErr := running.StdinPipe()
	stdout, outErr := running.StdoutPipe()
	if err := errors.Join(inErr, outErr, running.Start()); err != nil {
		t.Fatal(err)
	}
	sandbox.SetPolicy(closed)
	wantOutput(t, sandbox.Command("cat", "secret"), "")
	if err := sandbox.Command("id").Run(); !errors.Is(err, cordon.ErrRefused) {
		t.Errorf("id: %v", err)
	}
	wantOutput(t, sandbox.Shell(t.Context(), `$(echo di | rev) >/dev/null 2>&1; echo $?`), "126\n")
	_ = stdin.Close()
	if text, _ := bufio.NewReader(stdout).ReadString(0); running.Wait() != nil || text != "classified" {
		t.Errorf("the running command gave %q", text)
	}
	cmd := sandbox.Command("true")
	cmd.Undoable = true
	if !errors.Is(cmd.Run(), cordon.ErrConfig) {
		t.Error("an undoable command was run")
	}
}

func TestSandboxLeaksNoDescriptors(t *testing.T) {
	sandbox := newSandbox(t, newPolicy(t))
	count := func() int {
		for _, program := range []string{"true", "nothing", "./secret"} {
			_, _ = sandbox.Command(program).CombinedOutput()
		}
		time.Sleep(time.Millisecond)
		open, _ := os.ReadDir("/proc/self/fd")
		return len(open) + runtime.NumGoroutine()
	}
	fewest := func() int {
		least := count()
		for range 30 {
			least = min(least, count())
		}
		return least
	}
	fewest()
	if before, least := fewest(), fewest(); least > before+2 {
		t.Errorf("descriptors and goroutines went from %d to %d", before, least)
	}
}
