package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/test/testenv"
)

// session is a program on a terminal, with a person at it.
type session struct {
	project
	master *os.File
	cmd    *exec.Cmd

	mu     sync.Mutex
	screen string // what has been shown and not yet expected
}

func (p project) onTerminal(name string, args ...string) *session {
	p.Helper()
	s := &session{project: p, cmd: p.command(name, args...)}
	s.cmd.Env = append(s.cmd.Env, "PS1=prompt> ")
	var err error
	s.master, err = pty.StartWithSize(s.cmd, &pty.Winsize{Rows: 24, Cols: 200})
	p.check(err)
	p.Cleanup(func() {
		_, _ = s.master.Close(), s.cmd.Wait()
		if p.Failed() {
			p.Logf("the screen: %q", s.shown())
		}
	})
	go func() {
		buffer := make([]byte, 4096)
		for size, err := 0, error(nil); err == nil; {
			size, err = s.master.Read(buffer)
			s.mu.Lock()
			s.screen += string(buffer[:size])
			s.mu.Unlock()
		}
	}()
	return s
}

func newShell(t *testing.T) *session {
	testenv.Need(t, "bash")
	s := newProject(t).onTerminal("bash", "--norc", "--noediting", "-i")
	s.expect("prompt> ")
	return s
}

func (s *session) shown() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.screen
}

func (s *session) press(keys string) {
	s.Helper()
	_, err := s.master.WriteString(keys)
	s.check(err)
}

// expect waits for a pattern, and returns what was shown up to its end.
func (s *session) expect(pattern string) string {
	s.Helper()
	wanted := regexp.MustCompile(pattern)
	s.await(pattern, func() bool { return wanted.MatchString(s.shown()) })
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := s.screen[:wanted.FindStringIndex(s.screen)[1]]
	s.screen = s.screen[len(seen):]
	return seen
}

func (s *session) isRaw() bool {
	modes, err := unix.IoctlGetTermios(int(s.master.Fd()), unix.TCGETS)
	s.check(err)
	return modes.Lflag&unix.ICANON == 0
}

func TestTerminalIsPrivate(t *testing.T) {
	s := newShell(t)
	const device = "stat -L -c 'device=%d:%i' /proc/self/fd/0 /proc/self/fd/1 /proc/self/fd/2 | sort -u | head -n 3"
	s.press(strings.Replace(device, "/proc/self/fd/1 ", "", 1) + "\n")
	outer := regexp.MustCompile(`device=\d+:\d+`).FindString(s.expect(`device=\d+:\d+`))
	s.expect("prompt> ")
	s.press(`cordon run -c "test -t 0 -a -t 1 -a -t 2 && tty && ` + device + `"` + "\n")
	if inner := s.expect(`/dev/pts/0\r\n(device=\d+:\d+\r\n)+prompt> `); strings.Contains(inner, outer+"\r") {
		t.Errorf("the command holds the caller's terminal, %s", outer)
	}
	if s.isRaw() {
		t.Error("the terminal was left raw")
	}
}

func TestKeysCannotBeInjected(t *testing.T) {
	for _, name := range []string{"tiocsti", "tiocsti-high"} {
		p := newProject(t)
		// A kernel with dev.tty.legacy_tiocsti = 0 answers EIO itself.
		p.onTerminal("probe", name).expect("ok|EIO")
		p.onTerminal("cordon", "run", "probe", name).expect("EPERM")
	}
}

func TestResize(t *testing.T) {
	for _, pipeline := range []string{"", " | cat"} {
		s := newShell(t)
		s.press(`cordon run -c 'trap "stty size; exit" WINCH; stty size; while :; do sleep 0.01; done'` + pipeline +
			"\n")
		s.expect("24 200\r\n")
		s.check(pty.Setsize(s.master, &pty.Winsize{Rows: 30, Cols: 100}))
		s.expect("30 100\r\nprompt> ")
	}
}

func TestSuspendAndResume(t *testing.T) {
	// The second has a parent in the job, which must stop too.
	for _, line := range []string{"cordon run -- sed s/^/got-/", "sh -c 'cordon run -- sed s/^/got-/; exit $?'"} {
		s := newShell(t)
		s.press(line + "\n")
		s.await("raw mode", s.isRaw)
		s.press("one\n")
		s.expect("got-one")
		s.press("\x1a")
		s.expect(`(?s)Stopped .*prompt> `)
		s.await("the modes to be restored", func() bool { return !s.isRaw() })
		s.press("fg\n")
		s.await("raw mode", s.isRaw)
		s.press("two\n")
		s.expect("got-two")
		s.press("\x04")
		s.expect("prompt> ")
		s.press("echo status=$?\n")
		s.expect("status=0")
	}
}

func TestBackgroundJobStopsToRead(t *testing.T) {
	s := newShell(t)
	s.press("set -b; cordon run -c 'echo $((6*7)); read line; echo got-$line' &\n")
	s.expect(`(?s)42.*Stopped`)
	s.press("fg\n")
	s.await("raw mode", s.isRaw)
	s.press("one\n")
	s.expect("got-one")
}

// Agents catch the hang-up, to restore the terminal's modes and save their session.
func TestClosingTheTerminalEndsTheRun(t *testing.T) {
	testenv.Need(t, "tmux")
	const run = "cordon run --report ../report"
	for _, start := range []string{"", run + " --", run + " --backend landlock --"} {
		p := newProject(t)
		p.write("ws/job", "trap : HUP; echo ready; read line; read line; stty sane; sleep 0.5; touch saved")
		screen := p.inTmux("exec bash --norc -i")
		screen.say(start + " bash job")
		screen.await("ready")
		screen.tmux("new-session", "-d", "sleep 600") // for the server to stay
		screen.tmux("kill-session", "-t", "0")
		p.await("the job to finish", func() bool { return p.exists("saved") })
		p.await("the run to end", func() bool { return start == "" || p.read("report") != "" })
	}
}

func TestCtrlC(t *testing.T) {
	s := newShell(t)
	s.press(
		`cordon run -c 'trap "echo caught-$((1+1))" INT; echo $((6*7)); while ! read line; do :; done; ` +
			`echo got-$line'` + "\n")
	s.expect("42")
	s.press("\x03")
	s.expect(`\^C`)
	s.press("one\n")
	if seen := s.expect("got-one"); !strings.Contains(seen, "caught-2") {
		t.Errorf("the command did not get the signal: %q", seen)
	}
	s.expect("prompt> ")

	s.press("for i in 1 2; do cordon run -c \"echo round-$i; exec sleep 600\"; done\n")
	s.expect("round-1")
	s.press("\x03")
	if seen := s.expect("prompt> "); strings.Contains(seen, "round-2") {
		t.Error("Ctrl-C did not end the loop")
	}
	s.press("echo status=$?\n")
	s.expect("status=130")
}

func TestPipelineKeepsTheKeyboard(t *testing.T) {
	s := newShell(t)
	s.press(
		"cordon run -c 'echo; until [ -e done ]; do sleep 0.01; done' | (read _; echo $((6*7)); read key </dev/tty; " +
			"echo pager-$key; touch done)\n")
	s.expect("42")
	s.press("q\n")
	s.expect(`(?s)pager-q.*prompt> `)

	s.press("cordon run -c 'read line; echo got-$line' | cat\n")
	s.await("raw mode", s.isRaw)
	s.press("one\n")
	s.expect("got-one")
}

func TestAllOutputIsShown(t *testing.T) {
	s := newProject(t).onTerminal("cordon", "run", "--", "seq", "50000")
	if lines := strings.Count(s.expect("\n50000\r\n"), "\r\n"); lines != 50000 {
		t.Errorf("%d lines were shown, want 50000", lines)
	}
}

func TestEndOfFileTypedAhead(t *testing.T) {
	s := newShell(t)
	s.press("sleep 0.2; cordon run -- sed s/^/got-/\none\n\x04")
	s.expect(`(?s)got-one.*prompt> `)
}

func TestTrustApprovesOnlyWhatItShowed(t *testing.T) {
	p := newProject(t)
	write := func(text string) { p.check(os.WriteFile(p.dir+"/.envrc", []byte(text), 0o644)) }
	answer := func(keys, reply string, meanwhile func()) {
		s := p.onTerminal("cordon", "trust")
		s.expect(`echo shown\\x1b\[2J[^\x1b]*Approve .envrc\? \[y/N\] `)
		meanwhile()
		s.press(keys)
		s.expect(reply)
	}
	expectStatus := func(want int) {
		t.Helper()
		if _, stderr, status := p.run("trust", "--check"); status != want {
			t.Fatalf("status %d, want %d: %s", status, want, stderr)
		}
	}
	write("echo shown\x1b[2J\n")
	answer("\n", "nothing was approved", func() {})
	expectStatus(126)
	answer("y\n", "Approved", func() { write("echo swapped\n") })
	expectStatus(126)
	write("echo shown\x1b[2J\n")
	expectStatus(0)
}

func TestExecOnATerminal(t *testing.T) {
	needGuard(t)
	execsOnATerminal(newShell(t))
}

func execsOnATerminal(s *session) {
	s.must("cordon", "up", "dev", "--idle", "2m")
	s.Cleanup(func() { s.cleanUpWith("cordon", "down", "dev") })
	s.press("cordon exec dev -c 'echo re''ady; read line; echo got $line; exec sleep 600'\n")
	s.expect("ready")
	s.press("\x1a")
	s.expect("Stopped(?s:.*)prompt> ")
	s.press("fg\n")
	s.expect("exec dev")
	s.press("this\n")
	s.expect("got this")
	s.press("\x03")
	s.expect("prompt> ")
	s.press("echo piped | cordon exec dev -c 'cat; read line </dev/tty; echo got $line'\n")
	s.expect("\npiped")
	s.press("that\n")
	s.expect("got that")
}
