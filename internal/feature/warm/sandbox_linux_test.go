package warm_test

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/assemble" // this also makes the test binary its own init
	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/backend/native"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/feature/warm"
	"github.com/cordon/cordon/internal/test/testenv"
)

// podLike is the native backend, treated like a pod: it is not trusted to end a command in time. It is also a catalog.
type podLike struct {
	native.Backend
	init *initproc.Process
}

func (*podLike) Transport() backend.Transport                   { return backend.Bridged }
func (*podLike) StaysWarmOverBridge() bool                      { return true }
func (*podLike) Names() []string                                { return []string{policy.Native} }
func (b *podLike) Named(*config.Config, string) backend.Backend { return b }
func (b *podLike) Automatic(*config.Config) []backend.Backend   { return []backend.Backend{b} }

func (b *podLike) Start(plan *layout.Plan) (_ *initproc.Process, err error) {
	b.init, err = b.Backend.Start(plan)
	return b.init, err
}

func newSandbox(t *testing.T, settings string) (*warm.Sandbox, *podLike) {
	root := testenv.Tree(t, map[string]string{"home/.config/cordon/config.toml": settings, "ws/": ""})
	host := config.Host{Home: root + "/home", Dir: root + "/ws", Environ: []string{"PATH=/usr/bin:/bin"}}
	c, err := config.Sources{Features: assemble.ConfigFeatures()}.Load(host)
	if err != nil {
		t.Fatal(err)
	}
	sup := assemble.Supervisor()
	b := new(podLike)
	sup.Backends = b
	sandbox, _, err := warm.NewSandbox(sup, "test", c, nil)
	if errors.Is(err, supervisor.ErrHostLacks) {
		testenv.Lacks(t, err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = sandbox.Close() })
	return sandbox, b
}

func start(t *testing.T, sandbox *warm.Sandbox, script string) supervisor.Process {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer null.Close()
	fd := int(null.Fd())
	process, err := warm.Follow(supervisor.Request{
		Argv: []string{"/bin/sh", "-c", script}, Streams: [3]int{fd, fd, fd},
		OnBlock: func(supervisor.Block) {}, OnWarning: func(warning string) { t.Log(warning) },
		Ambient: new(supervisor.Ambient),
	}, sandbox.NewCall())
	if errors.Is(err, warm.ErrCold) {
		testenv.Lacks(t, "this host cannot run the guard")
	}
	if err != nil {
		t.Fatal(err)
	}
	return process
}

func TestCommandsShareTmpUntilThePolicyChanges(t *testing.T) {
	sandbox, _ := newSandbox(t, "")
	start(t, sandbox, "touch /tmp/made").Wait()
	if result := start(t, sandbox, "test -e /tmp/made").Wait(); result.ExitCode != 0 {
		t.Error(result)
	}
	sandbox.Reconfigure(sandbox.Config())
	if result := start(t, sandbox, "test -e /tmp/made").Wait(); result.ExitCode != 1 {
		t.Error(result)
	}
}

func TestTheTimeoutDoesNotEndAnIdleSandbox(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	sandbox, _ := newSandbox(t, `limits.timeout = "3s"`)
	start(t, sandbox, "touch /tmp/made").Wait()
	time.Sleep(14 * time.Second) // the timeout, and the host's grace after it
	if result := start(t, sandbox, "test -e /tmp/made").Wait(); result.ExitCode != 0 {
		t.Error("the sandbox was replaced:", result)
	}
}

func TestTheTimeoutEndsACommandWhoseInitHangs(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	sandbox, b := newSandbox(t, `limits.timeout = "3s"`)
	process := start(t, sandbox, "sleep 1000")
	if err := syscall.Kill(b.init.Pid, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	result := process.Wait()
	if result.ExitCode == 0 || len(result.Blocks) != 1 || !strings.HasPrefix(result.Blocks[0].What, "timeout") {
		t.Error(result)
	}
}
