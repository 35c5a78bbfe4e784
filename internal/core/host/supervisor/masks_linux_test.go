package supervisor_test

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/test/testenv"
)

const secretLine = "API_TOKEN=made-up-CANARY-9f31c07b"

// shell is a sandbox that lasts for a test, and runs one line after another.
type shell struct {
	*site
	run     *supervisor.Run
	lines   *os.File
	answers *bufio.Reader
}

func (s *site) startShell() *shell {
	s.t.Helper()
	stdin, lines, _ := os.Pipe()
	answers, stdout, _ := os.Pipe()
	defer stdin.Close()
	defer stdout.Close()
	request := s.request("/bin/sh")
	request.Streams = [3]int{int(stdin.Fd()), int(stdout.Fd()), int(stdout.Fd())}
	run, err := s.supervisor.Start(request)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() {
		_, _ = lines.WriteString("exit\n")
		run.Wait()
		_ = lines.Close()
		_ = answers.Close()
	})
	sh := &shell{s, run, lines, bufio.NewReader(answers)}
	sh.inside("true")
	return sh
}

func (s *site) onHost(script string) string { return testenv.Shell(s.t, s.root+"/ws", script) }

func (s *shell) inside(script string) string {
	s.t.Helper()
	_, _ = fmt.Fprintf(s.lines, "(%s); printf '\\0'\n", script)
	answer, err := s.answers.ReadString(0)
	if err != nil {
		s.t.Fatal(script, err, s.blocks)
	}
	return strings.TrimSpace(strings.TrimSuffix(answer, "\x00"))
}

func (s *shell) prints(script, want string) {
	s.t.Helper()
	if got := s.inside(script); got != want {
		s.t.Fatalf("%s: got %q, want %q", script, got, want)
	}
}

// await runs a script inside until it succeeds.
func (s *shell) await(script string) {
	s.t.Helper()
	for start := time.Now(); s.inside("{ "+script+"; } >/dev/null 2>&1; echo $?") != "0"; time.Sleep(time.Millisecond) {
		if time.Since(start) > 20*time.Second {
			s.t.Fatalf("never true: %s\n%s", script, s.inside(script))
		}
	}
}

func (s *shell) show(name, content string) {
	s.t.Helper()
	s.await("true")
	if err := s.run.ShowDisguise(s.root+"/ws/"+name, []byte(content)); err != nil {
		s.t.Fatal(err)
	}
}

// onGuardedBackends runs a test on each backend that has the guard, and needs no image.
func onGuardedBackends(t *testing.T, test func(t *testing.T, s *site)) {
	needWalls(t)
	for _, name := range []string{"native", "bwrap", "landlock"} {
		t.Run(name, func(t *testing.T) {
			if name == "bwrap" {
				testenv.Need(t, "bwrap")
			}
			test(t, newSite(t, `backend = "`+name+`"`))
		})
	}
}

func TestACopyIsRewrittenInPlace(t *testing.T) {
	onGuardedBackends(t, func(_ *testing.T, s *site) {
		s.onHost("echo " + secretLine + " > .env")
		sh := s.startShell()
		for _, content := range []string{strings.Repeat("long", 100), "short"} {
			sh.show(".env", content)
			sh.prints("cat .env", content)
		}
		sh.prints(`for f in /run/cordon/disguise-* .env; do echo x >> $f; done 2>/dev/null; grep -c short .env`, "1")
	})
}

func TestAMaskIsMountedAndFollowsItsFolder(t *testing.T) {
	needWalls(t)
	s := newSite(t)
	s.onHost("mkdir a; echo real > a/file; ln -s a link")
	sh := s.startShell()
	sh.prints("cat a/file", "real")
	if sh.run.ShowDisguise(s.root+"/ws/link/file", nil) == nil {
		t.Error("a link was followed")
	}
	sh.show("a/file", "first")
	sh.prints("cat a/file; mv a b", "first")
	sh.show("b/file", "second")
	s.onHost("mkdir a; echo real > a/file")
	sh.show("a/file", "third")
	sh.prints("cat a/file b/file; grep -c b/file /proc/self/mountinfo", "thirdsecond1")
}
