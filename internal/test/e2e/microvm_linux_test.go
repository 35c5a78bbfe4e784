package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/test/testenv"
)

// dataVariable names a folder to use as XDG_DATA_HOME, where `cordon build --backend microvm` has run.
const dataVariable = "CORDON_TEST_DATA"

// inGuest keeps the machine small, as an emulated kernel is slow to set up memory.
var inGuest = []string{"run", "--backend", "microvm", "--memory", "256m"}

func newGuestProject(t *testing.T) project {
	t.Helper()
	p := newProject(t)
	testenv.Need(t, "qemu-system-x86_64", "git")
	if os.Getenv(dataVariable) == "" {
		testenv.Lacks(t, "this test needs an image: set "+dataVariable+
			" to the XDG_DATA_HOME of a `cordon build --backend microvm`")
	}
	p.env = []string{"XDG_DATA_HOME=" + os.Getenv(dataVariable)}
	return p
}

func bootsOnlyOnce(t *testing.T) {
	if os.Getuid() == plainUser {
		t.Skip("root has run this, and a boot is slow")
	}
}

// waiting is a command that has said "ready", and waits for a line.
type waiting struct {
	*exec.Cmd
	input  io.WriteCloser
	output *bufio.Reader
	said   string
}

func (p project) startInGuest(args ...string) *waiting {
	p.Helper()
	return p.startWaiting(slices.Concat(inGuest, args)...)
}

func (p project) startWaiting(args ...string) *waiting {
	p.Helper()
	w := &waiting{Cmd: p.command("cordon", args...)}
	var err error
	w.input, err = w.StdinPipe()
	p.check(err)
	output, err := w.StdoutPipe()
	p.check(err)
	w.Stderr, w.output = w.Stdout, bufio.NewReader(output)
	for p.check(w.Start()); !strings.HasSuffix(w.said, "ready\n"); {
		line, err := w.output.ReadString('\n')
		w.said += line
		if err != nil {
			p.Fatal(w.said)
		}
	}
	return w
}

func (w *waiting) finish() (output string, status int) {
	_, _ = io.WriteString(w.input, "\n")
	rest, _ := io.ReadAll(w.output)
	_ = w.Wait()
	return w.said + string(rest), w.ProcessState.ExitCode()
}

// vmm returns the folder in /proc of the last in the line of children.
func (w *waiting) vmm() (dir string, pid int) {
	for pid = w.Process.Pid; ; {
		dir = "/proc/" + strconv.Itoa(pid)
		lists, _ := filepath.Glob(dir + "/task/*/children")
		var children []byte
		for _, list := range lists {
			more, _ := os.ReadFile(list)
			children = append(children, more...)
		}
		if _, err := fmt.Sscan(string(children), &pid); err != nil {
			return dir, pid
		}
	}
}

func TestMicroVMDoesOrdinaryWork(t *testing.T) {
	testenv.Slow(t)
	p := newGuestProject(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "served", r.Host)
	}))
	defer server.Close()
	p.write("home/.gitconfig", "[user]\nname = t\nemail = t@example.test")
	p.write("home/key", "home-secret")
	testenv.Shell(t, p.dir,
		`git init -q --template=; mkdir .vscode; echo 1 > .vscode/a; echo old > both; echo old > gone
		git add .; git commit -qm first
		echo TOKEN=sk-0123456789abcdefghij-secret > .env; echo denied-secret > denied`)
	w := p.startInGuest("--undoable", "--report", "../report", "--deny-read", "denied", "--allow", "a.test",
		"--resolve", "a.test="+server.Listener.Addr().String(), "-c", `
		echo kernel $(uname -r) user $(id -u) devices $(cut -d: -f1 /proc/net/dev | tail -n +3)
		cat .env denied ../home/key; curl -s --noproxy '*' a.test; curl -s b.test >/dev/null
		echo new > new; git add new; git commit -qm second; git clone -q . clone
		rm gone; echo guest > both; echo x > .envrc; echo x > ~/kept
		echo ready; read line; exit 7`)
	if p.exists("new") {
		t.Error("the guest writes to the host's own files")
	}
	p.write("ws/both", "host")
	output, status := w.finish()
	p.holds("the output", output, fmt.Sprintf(`user %d devices lo$`, os.Getuid()),
		"!kernel "+strings.TrimSpace(p.must("uname", "-r"))+" ", "^TOKEN=", "!-secret", "^served a.test",
		"blocked: network: b.test", `blocked: write: \S*/.envrc`, `blocked: write: \S*/clone/.vscode/a .*held`,
		`blocked: write: \S*/both \(it changed on the host`)
	p.holds("the workspace", testenv.Shell(t, p.dir,
		"git fsck; git log --format=%s; git -C clone log --format=cloned-%s; cat both; ls -A . clone"),
		"^second", "^cloned-second", "^host", "!.envrc")
	var report struct{ Changed []string }
	data, _ := os.ReadFile(p.root + "/report")
	p.check(json.Unmarshal(data, &report))
	kept, _ := filepath.Glob(p.root + "/home/.local/state/cordon/homes/v1/*/default/kept")
	if status != 7 || len(kept) != 1 || p.exists("clone/.vscode/a") ||
		!slices.Equal(report.Changed, []string{"clone/both", "clone/gone", "clone/new", "gone", "new"}) {
		t.Errorf("status %d, in the home %v, changed %v", status, kept, report.Changed)
	}
	p.must("cordon", "undo")
	if p.exists("new") || p.exists("clone") || !p.exists("gone") || !strings.HasPrefix(p.must("cat", "both"), "host") {
		t.Error("the undo left", p.must("ls"))
	}
}

func TestMicroVMIsConfinedAndDiesWithItsSupervisor(t *testing.T) {
	testenv.Slow(t)
	bootsOnlyOnce(t)
	p := newGuestProject(t)
	w := p.startInGuest("-c", "echo x > new; echo ready; read line")
	dir, _ := w.vmm()
	p.holds("the VMM", p.must("cat", dir+"/comm", dir+"/status", dir+"/net/dev"), "^qemu", `^CapEff:\s+0+$`,
		`^NoNewPrivs:\s+1`, `^Seccomp:\s+2`, "!eth")
	for name, isShown := range map[string]bool{
		"/usr/lib": true, p.root: false, "/etc/passwd": false, os.Getenv(dataVariable): false,
	} {
		if _, err := os.Lstat(dir + "/root" + name); (err == nil) != isShown {
			t.Errorf("within the VMM's walls, %s: %v", name, err)
		}
	}
	p.check(w.Process.Kill())
	p.await("the VMM's end", func() bool {
		_, err := os.Stat(dir)
		return err != nil
	})
	w.finish()
	if p.exists("new") {
		t.Error("a killed run has changed the workspace")
	}
	p.holds("what is left", p.must("find", "../home/.local/state/cordon/tmp", "-type", "f"), "!tmp")
}

func TestLostMicroVMChangesNothing(t *testing.T) {
	testenv.Slow(t)
	bootsOnlyOnce(t)
	p := newGuestProject(t)
	w := p.startInGuest("-c", "echo x > new; echo ready; read line")
	_, pid := w.vmm()
	p.check(syscall.Kill(pid, syscall.SIGKILL))
	output, status := w.finish()
	if status != 125 || p.exists("new") || !strings.Contains(output, "none of its changes came back") {
		t.Errorf("status %d: %s", status, output)
	}
}

func TestMicroVMOnATerminal(t *testing.T) {
	testenv.Slow(t)
	bootsOnlyOnce(t)
	s := newGuestProject(t).onTerminal("cordon", slices.Concat(inGuest, []string{
		"-c", `read line; echo "$line" > typed; trap 'exit' INT; stty size; while sleep 0.1; do :; done`,
	})...)
	s.press("hello\n")
	s.expect("24 200")
	s.press("\x03")
	s.await("the changes", func() bool { return s.exists("typed") })
}

// standInProgram boots what a Firecracker config describes under QEMU, which has no such vsock: a serial port makes the
// guest's connection.
const standInProgram = `#!/bin/sh
test "$1 $2" = "--no-api --config-file" || exit
config=$(cat "$3")
get() { echo "$config" | grep -oE "\"$1\":(\"[^\"]*|[^,}\"]*)" | cut -d: -f2 | tr -d '"' | sed -n "${2:-1}p"; }
disk() { echo "-drive if=none,id=d$1,format=raw,file=$(get path_on_host $1),readonly=$(get is_read_only $1)" \
	"-device virtio-blk-device,drive=d$1"; }
: > "$(get uds_path)" || exit
exec /usr/bin/qemu-system-x86_64 -M microvm,rtc=on -cpu Westmere,+rdrand \
	-nodefaults -display none -no-reboot -serial stdio \
	-m $(get mem_size_mib) -smp $(get vcpu_count) -kernel $(get kernel_image_path) \
	-initrd $(get initrd_path) $(disk 1) $(disk 2) \
	-chardev socket,id=link,path=$(get uds_path)_1 -device virtio-serial-device -device virtserialport,chardev=link \
	-append "$(get boot_args | sed 's/cordon_link=vsock//') mitigations=off \
tsc_early_khz=$(sed -n '/^cpu MHz/{s/[^0-9]//gp;q}' /proc/cpuinfo)"
`

func TestFirecrackerDriverWithAStandIn(t *testing.T) {
	testenv.Slow(t)
	bootsOnlyOnce(t)
	p := newGuestProject(t)
	bin := testenv.Tree(t, map[string]string{"bin/firecracker": standInProgram}) + "/bin"
	p.write("home/.config/cordon/config.toml", "microvm.driver = 'firecracker'")
	p.env = append(p.env, "PATH="+bin+":"+os.Getenv("PATH"))
	_, stderr, status := p.run(slices.Concat(inGuest, []string{"touch", "new"})...)
	if status != 0 || !p.exists("new") {
		t.Errorf("status %d: %s", status, stderr)
	}
}

func TestMicroVMRefusals(t *testing.T) {
	p := newProject(t)
	p.write("ws/empty.tar", "")
	for _, c := range []struct {
		args, says string
		status     int
	}{
		{"run --backend microvm touch ran", "cordon build --backend microvm", 125},
		{"run --backend microvm --socket /run/a.sock touch ran", "network.sockets cannot be enforced", 125},
		{"build --backend native", "only podman and microvm", statusUsage},
		{"build --backend microvm --root empty.tar --package jq", "--package", statusUsage},
		{"build --backend microvm --root absent.tar --kernel empty.tar", "absent.tar", supervisor.BuildFailed},
		{"build --backend microvm --root empty.tar --kernel empty.tar", "empty.tar", supervisor.BuildFailed},
	} {
		_, stderr, status := p.run(strings.Fields(c.args)...)
		if status != c.status || !strings.Contains(stderr, c.says) || p.exists("ran") {
			t.Errorf("%s: status %d, %s", c.args, status, stderr)
		}
	}
}

func TestAutoNeverPicksAnEmulatedMachine(t *testing.T) {
	p := newGuestProject(t)
	p.write("home/.config/cordon/config.toml", "microvm.driver = 'qemu-emulated'")
	p.holds("auto's choice", p.must("cordon", "policy", "--backend", "auto"), "!a kernel of its own",
		"seccomp allowlist")
	if os.Getuid() != plainUser {
		p.holds("the choice by name", p.must("cordon", "policy", "--backend", "microvm", "--memory", "256m"),
			"a kernel of its own", "the machine is emulated")
	}
}

func TestAnyRunFinishesHalfAppliedChanges(t *testing.T) {
	p := newProject(t)
	const id, digestOfX = "20260101-000000-000000", "2d711642b726b04401627ca9fbac32f5c8530fb1903cc4db02258717921a4881"
	recordsDir := journal.RecordsDir(p.root+"/home/.local/state/cordon", p.dir)
	intent := fmt.Sprintf("cordon incoming 1\nrule workspace %q \"\" \"\"\nrule guarded %[1]q \"\" \"\"\n", p.dir)
	for _, name := range []string{"new", ".envrc"} {
		intent += fmt.Sprintf("step 0 %064d 100644 %s 1 0 1 false false false %q\n", 0, digestOfX, p.dir+"/"+name)
	}
	for name, content := range map[string]string{
		"pending/" + id: "", id + "/incoming/contents": "x", id + "/incoming/intent": intent,
	} {
		p.check(os.MkdirAll(filepath.Dir(recordsDir+"/"+name), 0o700))
		p.check(os.WriteFile(recordsDir+"/"+name, []byte(content), 0o600))
	}
	stdout, stderr, _ := p.run("run", "cat", "new")
	p.holds("the next run", stderr, "the rest of them are applied now", `blocked: write: \S*/.envrc`)
	if _, again, _ := p.run("run", "true"); stdout != "x" || p.exists(".envrc") || again != "" {
		t.Errorf("it saw %q, and the run after it said %q", stdout, again)
	}
}
