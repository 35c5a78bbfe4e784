package e2e

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/test/testenv"
)

// binVariable names a folder that already holds cordon and probe.
const binVariable = "CORDON_TEST_BIN"

// TestMain puts the static binary, as released, on PATH. Beside it goes a copy
// of this test binary, which under the name probe makes raw system calls, and
// cordon-abi4, which acts as on Ubuntu 24.04, whose Landlock confines neither sockets nor signals.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "probe" {
		os.Exit(probe(os.Args[1], os.Args[2:]))
	} else if os.Args[0] == isolator {
		panic(enterIsolation())
	}
	os.Exit(runTests(m))
}

func runTests(m *testing.M) int {
	if os.Getenv(binVariable) == "" {
		root, err := os.MkdirTemp("", "cordon-test")
		if err == nil {
			defer os.RemoveAll(root)
			err = install(root)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
	}
	return m.Run()
}

func install(root string) error {
	bin := root + "/bin"
	build := func(name, linkFlags string) error {
		cmd := exec.Command("go", "build", "-ldflags", linkFlags, "-o", bin+"/"+name, "../../../cmd/cordon")
		cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		return cmd.Run()
	}
	self, err := os.ReadFile("/proc/self/exe")
	return errors.Join(err, build("cordon", ""),
		build("cordon-abi4", "-X github.com/cordon/cordon/internal/core/shared/kernel.newestABI=4"),
		os.WriteFile(bin+"/probe", self, 0o755), os.Chmod(root, 0o755),
		os.CopyFS(root+"/testdata", os.DirFS("testdata")),
		os.Setenv(binVariable, bin), os.Setenv("PATH", bin+":"+os.Getenv("PATH")))
}

// Two of cordon's exit statuses.
const (
	statusUsage      = 2
	statusUnverified = 4
)

const plainUser = 64999

// TestUnprivileged runs all these tests again as a plain user.
func TestUnprivileged(t *testing.T) {
	testenv.Slow(t)
	if os.Geteuid() != 0 {
		t.Skip("this is already a plain user")
	}
	// It ends last, and its tests mostly wait.
	cmd := &exec.Cmd{Path: os.Getenv(binVariable) + "/probe", Args: []string{"cordon.test", "-test.parallel=5"}}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: plainUser, Gid: plainUser}}
	runBeside(t, cmd)
}

// runBeside runs a copy of the tests, beside those that follow.
func runBeside(t *testing.T, cmd *exec.Cmd) {
	cmd.Dir, cmd.Env = filepath.Dir(os.Getenv(binVariable)), append(os.Environ(), "HOME=/nonexistent", "TMPDIR=/tmp")
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	err := cmd.Start()
	t.Parallel()
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, &output)
	}
	t.Log(&output)
}

// notTwice leaves a slow test to TestUnprivileged, unless it was asked for by name.
func notTwice(t *testing.T) {
	if isLeftToPlainUser() {
		t.Skip("TestUnprivileged runs this")
	}
}

func isLeftToPlainUser() bool {
	return os.Geteuid() == 0 && testenv.WantsSlow() && flag.Lookup("test.run").Value.String() == ""
}

// hostPolicy is what `cordon policy` says of this machine.
var hostPolicy = sync.OnceValue(func() string {
	cmd := exec.Command("cordon", "policy", "--workspace", os.Getenv(binVariable))
	cmd.Env = []string{"HOME=/nonexistent"}
	output, _ := cmd.CombinedOutput()
	return string(output)
})

func needSandbox(t testenv.Reporter) {
	if _, problem, found := strings.Cut(hostPolicy(), "no sandbox can be made"); found {
		testenv.Lacks(t, "this test needs a sandbox"+problem)
	}
}

const noGuard = "the write guard cannot run here"

func needGuard(t testenv.Reporter) {
	if _, problem, found := strings.Cut(hostPolicy(), noGuard); found {
		reason, _, _ := strings.Cut(problem, "\n")
		testenv.Lacks(t, noGuard+reason)
	}
}

// project is a workspace with a home beside it.
type project struct {
	*testing.T
	root, dir string
	env       []string // added to each command's
}

func newProject(t *testing.T) project {
	t.Helper()
	needSandbox(t)
	root := testenv.Tree(t, map[string]string{"home/": "", "ws/": ""})
	t.Cleanup(func() { // what was told to end may still be writing its last
		for tries := 0; hostfs.RemoveAll(root) != nil && tries < 50; tries++ {
			time.Sleep(100 * time.Millisecond)
		}
	})
	return project{T: t, root: root, dir: root + "/ws"}
}

func (p project) command(name string, args ...string) *exec.Cmd {
	limit := 10 * patience // verify takes minutes where each case takes a VM or a pod
	if *update {
		limit = time.Hour // every case of verify boots an emulated VM
	}
	ctx, cancel := context.WithTimeout(p.Context(), limit)
	p.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = p.dir
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + p.root + "/home", "TERM=xterm"}, p.env...)
	return cmd
}

// run runs cordon, and returns its output and exit status.
func (p project) run(args ...string) (stdout, stderr string, status int) {
	p.Helper()
	var out, errs bytes.Buffer
	cmd := p.command("cordon", args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	err := cmd.Run()
	if cmd.ProcessState == nil {
		p.Fatal(err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

func (p project) exists(name string) bool {
	_, err := os.Lstat(filepath.Join(p.dir, name))
	return err == nil
}

func (p project) check(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

// patience is long enough that only a hang runs it out.
const patience = time.Minute

func (p project) await(what string, happened func() bool) {
	p.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.Fatal("gave up waiting for " + what)
		}
	}
}
