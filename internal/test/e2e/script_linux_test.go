package e2e

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/test/testenv"
)

type testKey struct{}

// TestScripts runs testdata/*.txt. Each starts in $WORK/ws, with HOME at $WORK/home.
func TestScripts(t *testing.T) { runScripts(t, "testdata", nil) }

func runScripts(t *testing.T, dir string, variables []string) {
	needSandbox(t)
	var service sync.Mutex
	testscript.Run(t, testscript.Params{
		Dir: dir,
		Setup: func(env *testscript.Env) error {
			// Podman's service now and then finds no subordinate IDs if it creates two containers at once.
			if slices.ContainsFunc(variables, func(v string) bool { return strings.HasPrefix(v, "CONTAINER_HOST=") }) {
				service.Lock()
				env.Defer(service.Unlock)
			}
			env.Values[testKey{}] = env.T()
			env.Vars = append(env.Vars, variables...)
			env.Cd = env.WorkDir + "/ws"
			env.Setenv("HOME", env.WorkDir+"/home")
			env.Setenv("DBUS_SESSION_BUS_ADDRESS", "unix:path="+env.WorkDir+"/no-bus") // and so no keyring
			env.Setenv("REAL_RUSTUP_HOME", cmp.Or(os.Getenv("RUSTUP_HOME"), os.Getenv("HOME")+"/.rustup"))
			return errors.Join(os.MkdirAll(env.Cd, 0o755), os.MkdirAll(env.WorkDir+"/home", 0o755))
		},
		Condition: func(name string) (bool, error) {
			switch name {
			case "root":
				return os.Geteuid() == 0, nil
			case "rerun":
				return os.Getuid() == plainUser, nil
			case "left-to-plain-user":
				return isLeftToPlainUser(), nil
			case "clones":
				return canClone(t), nil
			case "guard":
				return !strings.Contains(hostPolicy(), noGuard), nil
			}
			if trait, found := strings.CutPrefix(name, "is:"); found {
				return slices.Contains(variables, "IS_"+trait+"=1"), nil
			}
			return false, fmt.Errorf("unknown condition %q", name)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"need": need, "exits": exits, "serve": serve, "hits": hits, "listen": listen, "zip": zipFolder,
			"await": await, "port": freePorts, "plugin": buildPlugin,
		},
	})
}

// need PROGRAM... skips the script, or fails it in CI, if one is missing.
// Some words name no program: "guard" is the write guard, "overlay" is overlayfs, and "slow" is CORDON_TEST_SLOW.
func need(ts *testscript.TestScript, _ bool, programs []string) {
	if t, ok := ts.Value(testKey{}).(testscript.T); ok {
		for _, program := range programs {
			switch program {
			case "guard":
				needGuard(t)
			case "overlay":
				if !canOverlay() {
					t.Skip("this kernel or disk has no overlayfs for a user")
				}
			case "slow":
				testenv.Slow(t)
			default:
				testenv.Need(t, program)
			}
		}
	}
}

// exits STATUS PROGRAM ARG... is exec, with the exit status checked.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// await PROGRAM ARG... is exec, again and again until it succeeds.
func await(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(patience); ts.Exec(args[0], args[1:]...) != nil; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("gave up waiting")
		}
	}
}

// plugin FILE builds the example plugin.
func buildPlugin(ts *testscript.TestScript, _ bool, args []string) {
	cmd := exec.Command("go", "build", "-buildmode=c-shared", "-o", ts.MkAbs(args[0]), "../../../examples/plugin")
	cmd.Env, cmd.Stderr = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm"), os.Stderr
	ts.Check(cmd.Run())
}

// zip DIR FILE packs DIR/HOST/MODULE/* as a Go module, which may list no folders.
func zipFolder(ts *testscript.TestScript, _ bool, args []string) {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	files, _ := fs.Glob(os.DirFS(args[0]), "*/*/*")
	for _, name := range files {
		member, err := archive.Create(name)
		ts.Check(err)
		_, err = io.WriteString(member, ts.ReadFile(args[0]+"/"+name))
		ts.Check(err)
	}
	ts.Check(archive.Close())
	ts.Check(os.WriteFile(args[1], packed.Bytes(), 0o644))
}

// canClone reports whether the tests' file system has reflinks.
func canClone(t *testing.T) bool {
	dir := testenv.Tree(t, map[string]string{"file": "content"})
	return hostfs.Own(dir + "/file").CloneTo(hostfs.Own(dir + "/clone"))
}

// canOverlay reports whether a user can mount an overlay on the tests' file system.
func canOverlay() bool {
	const try = `d=$(mktemp -d) && cd "$d" && mkdir l u w m &&
		mount -t overlay -o lowerdir=l,upperdir=u,workdir=w,userxattr o m
		status=$?; umount m; rm -rf "$d"; exit $status`
	return exec.Command("unshare", "--map-root-user", "--mount", "sh", "-c", try).Run() == nil
}
