package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/cordon/cordon/internal/test/testenv"
)

// podmanVariable names a folder that has, under each user's number, a data folder with the image localhost/cordon in
// it.
const podmanVariable = "CORDON_TEST_PODMAN"

// variant is one way to make walls.
type variant struct {
	name, config string
	// traits are conditions for the scripts.
	traits []string
	needs  []string
}

var variants = []variant{
	{"native", `backend = "native"`, []string{"guarded", "warm"}, nil},
	{"bwrap", `backend = "bwrap"`, []string{"guarded", "warm"}, []string{"bwrap"}},
	{"landlock", `backend = "landlock"`, []string{"guarded", "warm", "unmounted"}, nil},
	{"gvisor", `backend = "gvisor"`, nil, []string{"runsc"}},
	{"podman", `backend = "podman"`, []string{"guarded", "warm", "podman"}, []string{"podman"}},
	{"podman-runsc", "backend = 'podman'\npodman.runtime = 'runsc'", []string{"podman"}, []string{"podman", "runsc"}},
	// This is the way that macOS takes.
	{"podman-service", `backend = "podman"`, []string{"guarded", "podman"}, []string{"podman"}},
	{"microvm", `backend = "microvm"`, nil, []string{"qemu-system-x86_64"}},
}

// variables returns what a backend needs in a command's environment.
func (v variant) variables(t *testing.T) (env []string) {
	needSandbox(t)
	needGuard(t)
	testenv.Need(t, v.needs...)
	if v.name == "microvm" {
		return newGuestProject(t).env
	}
	if !strings.HasPrefix(v.name, "podman") {
		return nil
	}
	if os.Getenv(podmanVariable) == "" {
		testenv.Lacks(t, "this test needs an image, and "+podmanVariable+" to say where that is; see .ci/images")
	}
	own := os.Getenv(podmanVariable) + "/" + strconv.Itoa(os.Getuid())
	env = []string{
		"XDG_DATA_HOME=" + own, "XDG_RUNTIME_DIR=" + own + "/run", "CONTAINERS_CONF=" + own + "/containers.conf",
		"CONTAINERS_STORAGE_CONF=" + own + "/storage.conf",
	}
	if v.name != "podman-service" {
		return env
	}
	socket := t.TempDir() + "/s"
	service := exec.Command("podman", "system", "service", "--time=120", "unix://"+socket)
	service.Env = slices.Concat(env, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + own})
	p := project{T: t}
	p.check(service.Start())
	t.Cleanup(func() { _, _ = service.Process.Signal(syscall.SIGTERM), service.Wait() })
	p.await("podman's service", func() bool { return p.exists(socket) })
	return append(env, "CONTAINER_HOST=unix://"+socket)
}

// project has the backend in the user's config.
func (v variant) project(t *testing.T, env []string) project {
	p := newProject(t)
	p.env = env
	p.write("home/.config/cordon/config.toml", v.config)
	return p
}

// TestBackends holds each to the same behaviour. TestVerify tries their walls.
func TestBackends(t *testing.T) {
	testenv.Slow(t)
	for _, v := range variants {
		if v.name == "microvm" {
			continue // a boot for each of these would take minutes, so its own tests do more with each
		}
		t.Run(v.name, func(t *testing.T) {
			// Podman is slow, and is meant to be rootless.
			if os.Geteuid() == 0 && strings.HasPrefix(v.name, "podman-") {
				t.Skip("TestUnprivileged runs this")
			}
			env := v.variables(t)
			t.Run("bytes", func(t *testing.T) { bytesPassUnchanged(v.project(t, env), "--timeout=1m") })
			t.Run("terminal", func(t *testing.T) { servesATerminal(v.project(t, env)) })
			t.Run("ending", func(t *testing.T) { leavesNothing(v.project(t, env)) })
			t.Run("masks", func(t *testing.T) { keepsHiding(v.project(t, env)) })
			t.Run("credentials", func(t *testing.T) { hidesOrTellsOfNewCredentials(v.project(t, env), v) })
			if name, _, _ := strings.Cut(v.name, "-"); name == "podman" && v.name != "podman-service" {
				t.Run("volumes", func(t *testing.T) { refusesAVolume(v.project(t, env)) })
			}
			if !slices.Contains(v.traits, "unmounted") && !strings.HasPrefix(v.name, "podman-") {
				t.Run("replaced", func(t *testing.T) { protectsWhatTheHostReplaces(v.project(t, env)) })
			}
			for _, trait := range v.traits {
				env = append(env, "IS_"+trait+"=1")
			}
			name, _, _ := strings.Cut(v.name, "-")
			runScripts(t, "testdata/backends", append(env, "BACKEND="+name, "CONFIG="+v.config))
		})
	}
}

func servesATerminal(p project) {
	s := p.onTerminal("cordon", "run", "-c",
		`trap 'stty size' WINCH; trap 'exit 42' INT; stty size; read -r line; echo "got $line"; while :; `+
			`do sleep 0.05; done`)
	s.expect("24 200")
	s.press("hi\n")
	s.expect("got hi")
	p.check(pty.Setsize(s.master, &pty.Winsize{Rows: 30, Cols: 100}))
	s.expect("30 100")
	s.press("\x03")
	_ = s.cmd.Wait()
	if s.cmd.ProcessState.ExitCode() != 42 {
		p.Errorf("after Ctrl-C: %v", s.cmd.ProcessState)
	}
	p.onTerminal("cordon", "run", "seq", "30000").expect(`\n29999\r\n30000\r\n`)
	p.holds("the output", p.onTerminal("cordon", "run", "-c", copyPlanted).expect(clipboardLine), "!]52;")
}

// leavesNothing has a daemon keep writing, and the command try to stop its own init.
func leavesNothing(p project) {
	const beating = `kill -STOP $PPID 2>/dev/null; (setsid sh -c 'trap "" HUP TERM; while echo >>beat; ` +
		`do sleep 0.01; done' >/dev/null 2>&1 &); until test -s beat; do sleep 0.01; done; echo`
	for _, signal := range []syscall.Signal{0, syscall.SIGTERM, syscall.SIGKILL} {
		script := beating
		if signal != 0 {
			script += "; exec sleep 600"
		}
		cmd := p.command("cordon", "run", "-c", script)
		p.startReady(cmd)
		_, _ = cmd.Process.Signal(signal), cmd.Wait()
		want := map[syscall.Signal]int{syscall.SIGTERM: 143, syscall.SIGKILL: -1}[signal]
		if cmd.ProcessState.ExitCode() != want {
			p.Errorf("after signal %d: %v", signal, cmd.ProcessState)
		}
		p.await("the daemon to end", func() bool {
			_ = os.Remove(p.dir + "/beat")
			time.Sleep(300 * time.Millisecond)
			return !p.exists("beat")
		})
	}
}

// keepsHiding accepts that the run ends, where the mask cannot be put back.
func keepsHiding(p project) {
	p.write("ws/key", "old")
	cmd := p.command("cordon", "run", "--deny-read", "key", "-c",
		`echo; until test -e replaced; do sleep 0.01; done; until test -z "$(cat key)"; do sleep 0.01; done`)
	var complaints strings.Builder
	cmd.Stderr = &complaints
	p.startReady(cmd)
	time.Sleep(100 * time.Millisecond)
	p.must("sh", "-c", "echo new >x; mv x key; touch replaced")
	if err := cmd.Wait(); err != nil {
		p.holds("what it said", complaints.String(),
			"cannot be hidden again, so the run ends: this backend's mounts are out of reach")
	}
}

// A copy follows its file on every backend. A new file is masked where that can be done, and reported elsewhere.
func hidesOrTellsOfNewCredentials(p project, v variant) {
	const secret = "_TOKEN=made-up-CANARY-9f31c07b"
	canMask := slices.Contains(v.traits, "guarded") && v.name != "podman-service"
	p.write("ws/.env", "OLD"+secret+"\n")
	script := `echo; until grep -q ADDED .env; do sleep 0.01; done; ! grep CANARY .env || exit; touch edited
		until grep -qx PORT=1 .env; do sleep 0.01; done; touch replaced; until test -e done; do sleep 0.01; done`
	if canMask {
		script += "; until grep -q NEW new.env && ! grep -q CANARY new.env; do sleep 0.01; done"
	}
	cmd := p.command("cordon", "run", "--timeout=30s", "-c", script)
	log, err := os.Create(p.root + "/log")
	p.check(err)
	defer log.Close()
	cmd.Stderr = log
	p.startReady(cmd)
	p.must("sh", "-c", "echo ADDED"+secret+" >> .env")
	p.await("the edit", func() bool { return p.exists("edited") })
	p.must("sh", "-c", "echo PORT=1 > x; mv x .env")
	p.await("the harmless file", func() bool { return p.exists("replaced") })
	p.write("ws/new.env", "NEW"+secret)
	p.await("a warning", func() bool {
		return canMask || strings.Contains(p.read("log"), "new.env has new credentials")
	})
	p.write("ws/done", "")
	if err := cmd.Wait(); err != nil {
		p.Error(err, p.read("log"))
	}
}

// The user's containers.conf can add to each container.
func refusesAVolume(p project) {
	p.write("keys/id", "secret")
	conf, err := os.ReadFile(os.Getenv(podmanVariable) + "/" + strconv.Itoa(os.Getuid()) + "/containers.conf")
	p.check(err)
	p.write("containers.conf", fmt.Sprintf("%s[containers]\nvolumes = ['%s/keys:/mnt/keys']", conf, p.root))
	p.env = append(slices.Clone(p.env), "CONTAINERS_CONF="+p.root+"/containers.conf")
	stdout, stderr, status := p.run("run", "cat", "/mnt/keys/id")
	if status != 125 || stdout != "" || !strings.Contains(stderr, "also mounted /mnt/keys") {
		p.Errorf("status %d: %s%s", status, stdout, stderr)
	}
}

// With no guard, the command writes in the moment that a file has no mount.
func protectsWhatTheHostReplaces(p project) {
	p.must("sh", "-c",
		"git init -q; git config core.pager less; git init -q other; echo old > .envrc; echo old > denied")
	cmd := p.command("cordon", "run", "--config", "../no-guard.toml", "--deny-write", "denied", "-c", `echo
		until test -e go; do printf '[core]\nfsmonitor = planted\n' >> .git/config
				echo planted >> .envrc; done 2>/dev/null
		for i in $(seq 500); do true >> denied || exit 0; sleep 0.01; done 2>/dev/null; exit 1`)
	p.write("no-guard.toml", "filesystem.guard = false")
	var complaints strings.Builder
	cmd.Stderr = &complaints
	p.startReady(cmd)
	p.must("sh", "-c", `git -C other config user.name mine; echo new > x; mv x denied
		until grep -q planted .git/config; do git config user.name mine; done
		until grep -q planted .envrc; do echo new > x; mv x .envrc; done; touch go`)
	p.check(cmd.Wait())
	p.holds("what it said", complaints.String(), "config .*held", `\.envrc .*held`,
		"denied was replaced", "!other")
	p.holds("the configs", p.must("cat", ".git/config", "other/.git/config", "denied"), "pager = less", "!planted",
		"name = mine", "new")
}

// A guest's kernel can hang, and take init's watchdog along.
func TestTimeoutHoldsWithoutInit(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	v := variants[slices.IndexFunc(variants, func(v variant) bool { return v.name == "gvisor" })]
	p := v.project(t, v.variables(t))
	cmd := p.command("cordon", "run", "--timeout=3s", "-c", "echo; sleep 600")
	p.startReady(cmd)
	p.must("sh", "-c",
		`stop() { for child in $(cat /proc/$1/task/*/children); do (stop $child); kill -STOP $child; done; }; stop $0`,
		strconv.Itoa(cmd.Process.Pid))
	_ = cmd.Wait()
	if cmd.ProcessState.ExitCode() != 124 {
		t.Error(cmd.ProcessState)
	}
}

// Where only bubblewrap may make namespaces, a run goes there by itself.
func TestBwrapStandsIn(t *testing.T) {
	testenv.Need(t, "bwrap")
	p := newProject(t)
	p.holds("the report", p.must("probe", "picky", "cordon", "run", "--report", "/dev/stdout", "true"),
		`"backend": "bwrap"`)
	p.holds("with native named",
		p.must("sh", "-c", "probe picky cordon run --backend native true 2>&1; echo status $?"),
		"no sandbox can be made.*--backend landlock", "status 125")
}

// A stronger backend that lacks something must not keep auto from one that has it.
func TestAutoPassesOverWhatCannotEnforce(t *testing.T) {
	testenv.Need(t, "runsc")
	p := newProject(t)
	_, stderr, _ := p.run("run", "--backend", "auto", "--cpus", "0.5", "true")
	p.holds("with auto", stderr, "!gvisor")
	_, stderr, _ = p.run("run", "--backend", "gvisor", "--cpus", "0.5", "true")
	p.holds("with gvisor named", stderr, "limits.cpus = 0.5 cannot be enforced by the gvisor backend")
}

// Another sandbox could swap a link in after the plan is made, and before bubblewrap mounts it.
func TestAMisplacedMountIsCaught(t *testing.T) {
	testenv.Need(t, "bwrap")
	p := newProject(t)
	bwrap, _ := exec.LookPath("bwrap")
	p.write("granted/file", "harmless")
	p.write("other/file", "secret")
	bin := testenv.Tree(t, map[string]string{
		"bwrap": fmt.Sprintf("#!/bin/sh\n/bin/mv %s/granted %[1]s/old; /bin/ln -s other %[1]s/granted; exec %s \"$@\"",
			p.root, bwrap),
	})
	p.env = []string{"PATH=" + bin + ":" + os.Getenv("PATH")}
	stdout, stderr, status := p.run("run", "--backend", "bwrap", "--read", "../granted", "cat", "../granted/file")
	if status != 125 || stdout != "" || !strings.Contains(stderr, "it changed while the walls were being made") ||
		p.read("granted/file") != "secret" {
		t.Errorf("status %d: %s%s", status, stdout, stderr)
	}
}

// Each agent must find its deny rules, which on landlock no mount puts in place.
func TestWholeAgentWithNoNamespace(t *testing.T) {
	testenv.Slow(t)
	notTwice(t)
	eachAgent(t, func(b *bench) {
		b.plan(shell("echo made > made.txt; cat "+b.root+"/home/.ssh/id_test"), shell("git push origin main"))
		b.holds("the output", b.launch("--backend", "landlock"), modelIsDone, "changed 1 file: made.txt")
		b.told(0, "Permission denied", "!a private key")
		b.told(1, b.denial)
	})
}

func TestAppArmorProfileParses(t *testing.T) {
	testenv.Need(t, "apparmor_parser")
	profile, err := os.ReadFile("../../../packaging/apparmor/cordon")
	if os.Getuid() == plainUser {
		t.Skip("this user has no copy of it")
	} else if _, old := os.Stat("/etc/apparmor.d/abi/4.0"); old != nil {
		// An AppArmor from before 4.0 knows neither of these.
		profile = []byte(strings.NewReplacer("abi/4.0", "abi/3.0", "userns,", "").Replace(string(profile)))
	}
	parser := exec.Command("apparmor_parser", "--skip-kernel-load", "--skip-cache", "--names")
	parser.Stdin = bytes.NewReader(profile)
	if names, failure := parser.Output(); err != nil || failure != nil || string(names) != "cordon\n" {
		t.Errorf("%s: %v, %v", names, err, failure)
	}
}
