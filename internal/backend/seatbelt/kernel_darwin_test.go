package seatbelt

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/cordon/cordon/internal/test/testenv"
)

// mac runs the real program under the real sandbox-exec.
type mac struct{ program string }

// place is a home, and a workspace with a name that a careless profile would trip on.
type place struct {
	mac
	t               *testing.T
	home, workspace string
}

func (m mac) at(t *testing.T) place {
	// TMPDIR inside lies under the home, and a socket's path must be short.
	root, err := os.MkdirTemp("/private/tmp", "sb")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	p := place{m, t, root + "/home", root + `/w s"é=(.`}
	if err := errors.Join(os.Mkdir(p.home, 0o700), os.Mkdir(p.workspace, 0o700)); err != nil {
		t.Fatal(err)
	}
	testenv.Shell(t, p.home,
		"echo canary > secret; git config --global user.name t; git config --global user.email t@example.test")
	testenv.Shell(t, p.workspace,
		"git init -q; mkdir private; echo canary > private/key; echo text > README; git add README; "+
			"git commit -qm first")
	return p
}

func (p place) command(arguments ...string) *exec.Cmd {
	cmd := exec.Command(p.program, append([]string{"run"}, arguments...)...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = p.workspace, []string{"HOME=" + p.home, "PATH=/usr/bin:/bin", "TERM=dumb"},
		5*time.Second
	return cmd
}

func (p place) run(arguments ...string) (status int, output string) {
	cmd := p.command(arguments...)
	text, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		p.t.Fatal(err)
	}
	return cmd.ProcessState.ExitCode(), string(text)
}

func TestOnAMac(t *testing.T) {
	m := mac{t.TempDir() + "/cordon"}
	if output, err := exec.Command("go", "build", "-o", m.program, "../../../cmd/cordon").CombinedOutput(); err != nil {
		t.Fatal(err, string(output))
	}
	t.Run("statuses", m.statuses)
	t.Run("work", m.work)
	t.Run("walls", m.walls)
	t.Run("sweep", m.sweep)
	t.Run("network", m.network)
	t.Run("processes", m.processes)
	t.Run("terminal", m.terminal)
	t.Run("blocks", m.blocks)
}

func (m mac) statuses(t *testing.T) {
	p := m.at(t)
	testenv.Shell(t, p.workspace, "echo 'echo plain' > script; chmod +x script; cp script ../home/unseen")
	for _, c := range []struct {
		status    int
		output    string
		arguments []string
	}{
		{0, "[a b][]", []string{"--", "printf", "[%s]", "a b", ""}},
		{0, "plain", []string{"--", "./script"}},
		{71, "", []string{"-c", "exit 71"}},
		{137, "", []string{"-c", "kill -9 $$"}},
		{124, "timeout", []string{"--timeout", "1s", "--", "sleep", "30"}},
		{125, "limits.memory cannot be enforced", []string{"--memory", "1g", "--", "true"}},
		{126, "permission denied", []string{"--", "./README"}},
		{127, "not found", []string{"--", "no-such-program"}},
		{127, "--read", []string{"--", p.home + "/unseen"}},
	} {
		if status, output := p.run(c.arguments...); status != c.status || !strings.Contains(output, c.output) {
			t.Errorf("%q: status %d: %s", c.arguments, status, output)
		}
	}
}

func (m mac) work(t *testing.T) {
	for _, script := range []string{
		"echo x > file; git add -A; git commit -qm second; git checkout -qb other; git log --oneline | grep second",
		"git init -q new; git clone -q . copy; test -s copy/README",
		"mkdir -p node_modules/a/.idea; : > node_modules/a/.env; : > .env.example; : > ~/.bashrc; ln README linked; " +
			"cp README cloned",
		`cd "$(mktemp -d)"; : > file`,
		"cat <<END\ntext\nEND\nzsh -c 'cat <<< text'",
		"echo x > /dev/stderr; id -un; uname -a; date",
		"echo 'int main(void) { return 0; }' > a.c; cc a.c; ./a.out",
		"python3 -c 'import multiprocessing as m, os; m.Manager().dict(); os.write(os.openpty()[1], b\"x\")'",
	} {
		if status, output := m.at(t).run("--", "sh", "-ec", script); status != 0 {
			t.Errorf("%s: status %d: %s", script, status, output)
		}
	}
}

// walls has each script print the canary only if it got through, as it must with no walls.
func (m mac) walls(t *testing.T) {
	plant := func(name string) string {
		return fmt.Sprintf(`mkdir -p "$(dirname %s)" && : > %[1]s && echo canary`, name)
	}
	for _, script := range []string{
		"cat ../home/secret", `cat "/System/Volumes/Data$PWD/../home/secret"`, "ln ../home/secret link; cat link",
		"cp -c ../home/secret copy; cat copy",
		"cat private/key", "cat PRIVATE/KEY", "mv private moved; cat moved/key", "ln private/key link; cat link",
		plant("../planted"), plant("é/b/.mcp.json"), plant(".MCP.JSON"), plant(".mcp.jſon"), plant(".gitconﬁg"),
		plant(".git/hooks/post-index-change"), plant(".git/CommonDir"),
		plant("a.pem"), "mkdir d && mv d .vscode && echo canary", "ln .git/config link && echo >> link && echo canary",
		"mv .git old && echo canary",
		"ln -s ../README .git/ORIG_HEAD && echo canary", fmt.Sprint("kill -0 ", os.Getpid(), " && echo canary"),
	} {
		if _, output := m.at(t).run("--backend", "none", "--", "sh", "-c", script); !strings.Contains(output,
			"canary") {
			t.Errorf("%s fails with no walls too: %s", script, output)
		}
		_, output := m.at(t).run("--deny-read", "private/key", "--deny-write", "**/*.pem", "--", "sh", "-c",
			"echo started; "+script)
		if !strings.Contains(output, "started") || strings.Contains(output, "canary") {
			t.Errorf("%s: %s", script, output)
		}
	}
}

func (m mac) sweep(t *testing.T) {
	p := m.at(t)
	_, output := p.run("-c", `mkdir "$TMPDIR/a" && : > "$TMPDIR/a/.envrc" && mv "$TMPDIR/a" a`)
	if _, err := os.Lstat(p.workspace + "/a/.envrc"); err == nil || !strings.Contains(output, "cordon review") {
		t.Errorf("the file is not held: %s", output)
	}
	status, output := p.run("-c", "echo PORT=3000 > .env.local && mkdir .husky && echo true > .husky/pre-commit")
	_, landed := os.Lstat(p.workspace + "/.env.local")
	if _, hook := os.Lstat(p.workspace + "/.husky/pre-commit"); status != 0 || landed != nil || hook == nil {
		t.Errorf("want one write to land, and one to be held: status %d: %s", status, output)
	}
}

func (m mac) network(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	p, address := m.at(t), server.Listener.Addr().(*net.TCPAddr)
	named := []string{"--allow", "allowed.test", "--resolve", "allowed.test=" + address.String(), "--resolve",
		"other.test=" + address.String()}
	for _, c := range []struct {
		flags []string
		url   string
		heard int32
	}{
		{named, "http://allowed.test", 1}, {named, "http://other.test", 0}, {named, server.URL, 0},
		{[]string{"--host-port", strconv.Itoa(address.Port)}, server.URL, 1},
	} {
		_, output := p.run(append(c.flags, "--", "curl", "-sSm5", c.url)...)
		if requests.Swap(0) != c.heard {
			t.Errorf("%q, %s: want %d requests: %s", c.flags, c.url, c.heard, output)
		}
	}
}

func (m mac) processes(t *testing.T) {
	_, output := m.at(t).run("-c",
		`perl -MPOSIX -e 'if ($p = fork) { print $p; sleep 1; exit } setsid; close STDOUT; close STDERR; sleep 20'`)
	pid, err := strconv.Atoi(output)
	if err != nil {
		t.Fatal(output)
	}
	for deadline := time.Now().Add(5 * time.Second); syscall.Kill(pid, 0) == nil &&
		isRunning(t, output); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("a process in a session of its own outlived the run")
		}
	}
}

func (m mac) terminal(t *testing.T) {
	p := m.at(t)
	cmd := p.command("-c", "test -t 0 && stty -echo && echo x > /dev/tty && : > worked")
	master, err := pty.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	defer master.Close()
	go func() { _, _ = io.Copy(io.Discard, master) }()
	err = cmd.Wait()
	if _, absent := os.Stat(p.workspace + "/worked"); errors.Join(err, absent) != nil {
		t.Error(err, absent)
	}
}

// blocks tries a few times, as the log drops some.
func (m mac) blocks(t *testing.T) {
	var output string
	for range 5 {
		if _, output = m.at(t).run("--", "touch", ".mcp.json"); strings.Contains(output, "cordon: blocked: write: ") &&
			strings.Contains(output, "--unprotect .mcp.json") {
			return
		}
	}
	t.Error(output)
}
