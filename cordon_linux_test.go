package cordon_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/test/testenv"
)

// TestMain keeps the user's config and state out of the tests and examples.
// It does nothing for init: a host program has nothing to call.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "cordon-test")
	if err = errors.Join(err, os.Setenv("XDG_STATE_HOME", dir+"/state"), os.Setenv("XDG_CONFIG_HOME",
		dir+"/config")); err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	// Examples cannot skip themselves.
	if err := cordon.Command("true").Run(); errors.Is(err, cordon.ErrUnavailable) && os.Getenv("CI") == "" {
		println("skipped, as these tests need a sandbox:", err.Error())
		return
	}
	m.Run()
}

func newPolicy(t *testing.T, settings ...cordon.Setting) *cordon.Policy {
	t.Helper()
	policy, err := cordon.Load(cordon.Options{
		Dir: testenv.Tree(t, map[string]string{"secret": "classified", "sub/": ""}),
	})
	if err == nil {
		policy, err = policy.With(settings...)
	}
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func TestWithLeavesTheOriginalAlone(t *testing.T) {
	open := newPolicy(t)
	closed, err := open.With(cordon.Set("filesystem.deny_read", "secret"))
	if err != nil {
		t.Fatal(err)
	}
	for policy, want := range map[*cordon.Policy]string{open: "classified", closed: ""} {
		if output, err := policy.Command("cat", "secret").Output(); err != nil || string(output) != want {
			t.Errorf("got %q, %v; want %q", output, err, want)
		}
	}
}

func TestDirEnvAndPipes(t *testing.T) {
	policy := newPolicy(t)
	cmd := policy.Command("sh", "-c", `read line; echo "$line $EXTRA $PWD"; echo oops >&2`)
	cmd.Dir = "sub"
	cmd.Env = []string{"EXTRA=more"}
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	stderr, errErr := cmd.StderrPipe()
	if err := errors.Join(inErr, outErr, errErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	_, err := io.WriteString(stdin, "hello\n")
	output, readErr := io.ReadAll(io.MultiReader(stdout, stderr))
	if err := errors.Join(err, readErr, cmd.Wait()); err != nil ||
		string(output) != "hello more "+policy.Workspace()+"/sub\noops\n" {
		t.Errorf("got %q, %v", output, err)
	}
	if cmd.Start() == nil || cmd.Wait() == nil {
		t.Error("a Cmd was used twice")
	}
}

func startSleeper(t *testing.T, cmd *cordon.Cmd) {
	t.Helper()
	cmd.Args = []string{"sh", "-c", "sleep 600 & echo; wait"}
	stdout, err := cmd.StdoutPipe()
	if err = errors.Join(err, cmd.Start()); err == nil {
		_, err = bufio.NewReader(stdout).ReadString('\n')
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cmd := newPolicy(t).CommandContext(ctx, "")
	startSleeper(t, cmd)
	cancel()
	if err := cmd.Wait(); !errors.Is(err, context.Canceled) || cordon.ExitCode(err) != 137 {
		t.Errorf("Wait returned %v", err)
	}
	if err := newPolicy(t).CommandContext(ctx, "true").Run(); !errors.Is(err, context.Canceled) {
		t.Errorf("with its context over, Run returned %v", err)
	}
}

func TestSignal(t *testing.T) {
	cmd := newPolicy(t).Command("")
	startSleeper(t, cmd)
	if err := cmd.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if exit, ok := errors.AsType[*cordon.ExitError](cmd.Wait()); !ok || exit.Report.ExitCode != 143 {
		t.Errorf("the report is %+v", cmd.Report)
	}
}

func TestErrors(t *testing.T) {
	withEnv := func(variable string) *cordon.Cmd {
		cmd := newPolicy(t).Command("true")
		cmd.Env = []string{variable}
		return cmd
	}
	for _, c := range []struct {
		cmd    *cordon.Cmd
		kind   error
		status int
	}{
		{withEnv("LD_PRELOAD=x"), cordon.ErrConfig, 2},
		{withEnv("NODE_OPTIONS=x"), cordon.ErrConfig, 2},
		{withEnv("NAME"), cordon.ErrConfig, 2},
		{newPolicy(t).Command("echo", "a\x00b"), cordon.ErrConfig, 2},
		{&cordon.Cmd{Policy: newPolicy(t)}, cordon.ErrConfig, 2},
		{newPolicy(t, cordon.Set("backend", "microvm")).Command("true"), cordon.ErrUnavailable, 125},
		{newPolicy(t).Command("./sub"), cordon.ErrRefused, 126},
		{newPolicy(t).Command("no-such\x1bprogram"), cordon.ErrNotFound, 127},
	} {
		err := c.cmd.Run()
		if !errors.Is(err, c.kind) || cordon.ExitCode(err) != c.status || c.cmd.Report.ExitCode != c.status ||
			strings.Contains(err.Error(), "\x1b") {
			t.Errorf("%q: got %q and status %d, want %v", c.cmd.Args, err, cordon.ExitCode(err), c.kind)
		}
	}
	if _, err := newPolicy(t).With(cordon.Set("network.alow", "a.test")); !errors.Is(err, cordon.ErrConfig) ||
		!strings.Contains(err.Error(), "network.allow") {
		t.Errorf("a misspelt key gave %v", err)
	}
}

func TestBlocksAreEventsAndAreReported(t *testing.T) {
	testenv.Need(t, "curl")
	cmd := newPolicy(t).Command("curl", "-s", "http://a.test/", "http://a.test/again", "http://b.test/")
	var events []cordon.Block
	cmd.OnBlock = func(block cordon.Block) { events = append(events, block) }
	if err := cmd.Run(); err != nil {
		t.Fatal(err)
	}
	if len(events) != 2 || events[1].What != "b.test:80" || !slices.Equal(events, cmd.Report.Blocked) {
		t.Errorf("the events were %v, and the report has %v", events, cmd.Report.Blocked)
	}
}

// A test binary is often linked with cgo, where init cannot reach all its
// threads to drop their capabilities.
func TestEveryThreadOfInitIsDisarmed(t *testing.T) {
	const script = `for status in /proc/1/task/*/status; do grep -Eq '^(CapEff:.0+80000|Seccomp:.2)$' $status && ` +
		`echo safe || echo armed; done`
	if output, err := newPolicy(t).Command("sh", "-c", script).Output(); err != nil ||
		!strings.HasPrefix(string(output), "safe") || strings.Contains(string(output), "armed") {
		t.Errorf("got %q, %v", output, err)
	}
}

func TestManyRunsLeakNothing(t *testing.T) {
	policy := newPolicy(t)
	descriptors := func() int {
		open, _ := os.ReadDir("/proc/self/fd")
		return len(open)
	}
	before := descriptors()
	var runs sync.WaitGroup
	for range 4 {
		runs.Go(func() {
			for range 25 {
				cmd := policy.Command("cat")
				cmd.Stdin = strings.NewReader("text")
				if output, err := cmd.CombinedOutput(); err != nil || string(output) != "text" {
					t.Errorf("got %q, %v", output, err)
				}
			}
		})
	}
	runs.Wait()
	// The last few runs may still be closing theirs.
	if after := descriptors(); after > before+20 {
		t.Errorf("%d descriptors were open before 100 runs, and %d after", before, after)
	}
}
