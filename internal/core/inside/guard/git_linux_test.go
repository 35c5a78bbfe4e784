package guard_test

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/test/testenv"
)

// newRepository has .envrc on the branches main and other, and not on without.
func newRepository(t *testing.T) *sandbox {
	testenv.Need(t, "git")
	s := newSandbox(t, map[string]string{"README": "text\n"})
	testenv.Shell(t, s.dir, `git init -q -b without --template= .; git add .; git commit -qm first
		git checkout -qb other; echo other > .envrc; git add .; git commit -qm other
		git checkout -qb main; echo main > .envrc; git commit -qam main`)
	return s
}

func TestGitChecksOutProtectedFilesOfLocalBranches(t *testing.T) {
	s := newRepository(t)
	for _, step := range [][2]string{{"other", "other\n"}, {"without", absent}, {"main", "main\n"}} {
		if status := s.sh("git checkout -q " + step[0] + "; git status --short"); status != "" {
			t.Errorf("on %s, git sees %q", step[0], status)
		}
		s.wantFiles(".envrc", step[1])
	}
	s.wantReported(link.RefusedWrite)
	if notices := s.sent(func(m *link.Message) bool { return m.Kind == link.Notice }); len(notices) != 1 {
		t.Errorf("got notices %q, want one", notices)
	}
}

func TestGitCannotCheckOutWhatTheRunCommitted(t *testing.T) {
	s := newRepository(t)
	s.sh(`blob=$(echo planted | git hash-object -w --stdin)
		git update-index --cacheinfo 100644,$blob,.envrc; git commit -qm planted; git checkout -- .envrc`)
	s.finish()
	s.wantFiles(".envrc", "main\n")
	s.wantReported(link.RefusedWrite, ".envrc")
}

func TestGitCannotRemoveAnEditedProtectedFile(t *testing.T) {
	s := newRepository(t)
	s.must(os.WriteFile(".envrc", []byte("edited"), 0o644))
	s.sh("git checkout -qf without")
	s.finish()
	s.wantFiles(".envrc", "edited")
	s.wantReported(link.RefusedWrite, ".envrc")
}

func TestConfigIsJudgedByContent(t *testing.T) {
	s := newRepository(t)
	s.sh("git config user.name Someone; if git config core.fsmonitor ./program; then exit 1; fi")
	config, _ := os.ReadFile(".git/config")
	if !strings.Contains(string(config), "Someone") || strings.Contains(string(config), "fsmonitor") {
		t.Errorf("the config is %s", config)
	}
}

func TestOpenLockFileDoesNotLeadToTheConfig(t *testing.T) {
	s := newRepository(t)
	old, _ := os.ReadFile(".git/config")
	harmless := string(old) + "[user]\n\tname = Someone\n"
	lock := s.open(ok, ".git/config.lock", create)
	s.write(lock, harmless)
	s.rename(ok, ".git/config.lock", ".git/config", 0)
	s.write(lock, "[core]\n\tfsmonitor = ./program\n")
	s.wantFiles(".git/config", harmless, ".git/config.lock", absent)
	s.open(unix.EACCES, ".git/config", unix.O_WRONLY|unix.O_APPEND)
}

func TestWarmCommandsCloneGoesToQuarantineAtItsEnd(t *testing.T) {
	s := newRepository(t)
	s.options.Warm = true
	s.startChild()
	s.guard.Begin(1, "", nil)
	s.sh("git clone -q --template= --no-hardlinks . copy")
	s.wantFiles("copy/.envrc", "main\n")
	s.guard.End(1)
	s.wantFiles("copy/.envrc", absent, "copy/README", "text\n")
	s.wantReported(link.Quarantined, "copy/.envrc")
	s.wantChanged("copy/README")

	// Between commands, no end would take the file away.
	s.open(unix.EACCES, "copy/.envrc", create)
}
