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

func (s *site) onHost(script string) { testenv.Shell(s.t, s.root+"/ws", script) }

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
		first := sh.inside("cat .env")
		// The watcher's first look at .env comes before that at a folder.
		s.onHost("mkdir later; cp .env later")
		sh.awaitMasked("later/.env", "API_TOKEN")
		sh.prints("cat .env", first)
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

// awaitMasked waits until a file shows its secret's name, and not the value.
func (s *shell) awaitMasked(name, key string) {
	s.t.Helper()
	s.await("grep -q " + key + " " + name + " && ! grep -q CANARY " + name)
}

func TestTheUsersNewFilesAreMasked(t *testing.T) {
	onGuardedBackends(t, func(_ *testing.T, s *site) {
		sh := s.startShell()
		s.onHost("echo " + secretLine + " | tee plain > .env")
		sh.awaitMasked(".env", "API_TOKEN")
		sh.prints("cat plain", secretLine)
		s.onHost("echo EDITED_" + secretLine + " >> .env")
		sh.awaitMasked(".env", "EDITED")
		s.onHost("echo REPLACED_" + secretLine + " > x; mv x .env")
		sh.awaitMasked(".env", "REPLACED")
		s.onHost("mkdir -p a/b ../outside/c/d; cp plain a/b/.env; cp plain ../outside/c/d/.env; mv ../outside/c .")
		sh.awaitMasked("a/b/.env", "API_TOKEN")
		sh.awaitMasked("c/d/.env", "API_TOKEN")
		sh.inside("mv a moved; ln .env linked; mv .env renamed")
		sh.prints("cat moved/b/.env linked renamed 2>&1 | grep -c CANARY", "0")
		s.onHost("cp plain moved/b/.env.local")
		sh.awaitMasked("moved/b/.env.local", "API_TOKEN")
	})
}

func TestAPlannedMaskFollowsItsFile(t *testing.T) {
	onGuardedBackends(t, func(_ *testing.T, s *site) {
		s.onHost("echo " + secretLine + " > .env; git init -q; git remote add o https://a:ghp_CANARY0123@git.test/r")
		sh := s.startShell()
		s.onHost("mv .env .env~; echo NEW_" + secretLine + " > .env; git config user.name somebody")
		sh.awaitMasked(".env", "NEW_")
		sh.awaitMasked(".env~", "^API_TOKEN")
		sh.awaitMasked(".git/config", "somebody")
		s.onHost("echo PORT=1 > .env")
		sh.await("grep -x PORT=1 .env")
	})
}

func TestAMaskComesOffAHarmlessFile(t *testing.T) {
	onGuardedBackends(t, func(_ *testing.T, s *site) {
		s.onHost("git init -q")
		sh := s.startShell()
		s.onHost("echo " + secretLine + " | tee .env > fixture.env")
		sh.awaitMasked(".env", "API_TOKEN")
		sh.awaitMasked("fixture.env", "API_TOKEN")
		s.onHost("echo PORT=1 > .env; git add fixture.env")
		sh.await("grep -x PORT=1 .env && rm .env")
		sh.await("grep CANARY fixture.env")
	})
}

func TestAFileIsCoveredBeforeItIsWritten(t *testing.T) {
	onGuardedBackends(t, func(t *testing.T, s *site) {
		sh := s.startShell()
		file, err := os.Create(s.root + "/ws/.env")
		if err != nil {
			t.Fatal(err)
		}
		_ = file.Chmod(0o600) // the copy has another mode
		sh.await(`test "$(stat -c %a - < .env)" = 644`)
		_, _ = file.WriteString(secretLine + "\n")
		sh.prints("grep -c CANARY .env", "0")
		_ = file.Close()
		sh.awaitMasked(".env", "API_TOKEN")
	})
}

func TestWithNoGuardANewFileIsReportedAndLeftAlone(t *testing.T) {
	needWalls(t)
	s := newSite(t, "filesystem.guard = false")
	sh := s.startShell()
	sh.inside("echo " + secretLine + " > .env")
	for start := time.Now(); !s.wasWarned(".env has new credentials"); time.Sleep(time.Millisecond) {
		if time.Since(start) > 20*time.Second {
			t.Fatal("no warning")
		}
	}
	sh.prints("cat .env; rm .env", secretLine)
}
