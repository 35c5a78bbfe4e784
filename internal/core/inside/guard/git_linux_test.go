package guard_test

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/held"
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
	s.finishHolding()
	s.wantReported(link.RefusedWrite)
	s.wantNotices()
}

func TestGitCannotCheckOutWhatARunCommittedOrStaged(t *testing.T) {
	const stage = "git update-index --cacheinfo 100644,$(echo planted | git hash-object -w --stdin),.envrc"
	for name, script := range map[string]string{"staged": stage, "committed": stage + "; git commit -qm planted"} {
		t.Run(name+" in this run", func(t *testing.T) {
			s := newRepository(t)
			s.sh(script + "; git checkout -- .envrc")
			s.finishHolding(".envrc", "planted\n")
			testenv.Shell(t, s.dir, "git checkout -q . || true")
			s.wantFiles(".envrc", "main\n")
		})
		t.Run(name+" in an earlier run", func(t *testing.T) {
			s := newRepository(t)
			s.sh(script)
			s.finish()
			s.wantNotices("git now has a version of .envrc")
			s.nextRun()
			s.sh("git checkout -- .envrc")
			s.finishHolding(".envrc", "planted\n")
			s.wantFiles(".envrc", "main\n")
		})
	}
}

func TestGitRemovesAnEditedProtectedFileWithANotice(t *testing.T) {
	s := newRepository(t)
	s.must(os.WriteFile(".envrc", []byte("edited"), 0o644))
	s.sh("git checkout -qf without")
	s.finishHolding()
	s.wantFiles(".envrc", absent)
	s.wantNotices("deleted or moved the protected .envrc")
}

func TestOnlyACheckoutRemovesAFileThatRestrictsATool(t *testing.T) {
	for script, want := range map[string]string{
		"git checkout -q without":                                         absent,
		"git rm -q opencode.json; git commit -qm loosened":                "rules\n",
		"git checkout -q without; git reset -q --soft main":               "rules\n",
		"git checkout -q without; git checkout -q main; rm opencode.json": "rules\n",
	} {
		t.Run(script, func(t *testing.T) {
			s := newRepository(t)
			testenv.Shell(t, s.dir, "echo rules > opencode.json; git add .; git commit -qm rules")
			s.sh(script)
			if want == absent {
				s.finishHolding()
			} else {
				s.finishHolding("opencode.json", absent)
			}
			s.wantFiles("opencode.json", want)
		})
	}
}

func TestGitsWriteToARefusedPathIsHeld(t *testing.T) {
	s := newRepository(t)
	s.addRule(link.Denied, ".envrc")
	s.sh("git checkout -q other; echo more >> README; git commit -qam more")
	s.open(unix.EACCES, ".envrc", create)
	s.finishHolding(".envrc", "other\n")
	s.wantFiles(".envrc", "main\n")
	testenv.Shell(t, s.dir, `test "$(git show HEAD:.envrc)" = other; test -z "$(git status --short)"`)
}

func TestHookInstallerFinishes(t *testing.T) {
	s := newRepository(t)
	s.sh("mkdir .git/hooks; echo hook > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit")
	s.finishHolding(".git/hooks/pre-commit", "hook\n")
	s.wantFiles(".git/hooks/pre-commit", absent)
	if mode := held.Open(s.records).Get(s.dir + "/.git/hooks/pre-commit").Mode; mode&0o100 == 0 {
		t.Errorf("the hook is held with the mode %o", mode)
	}
}

func TestConfigIsJudgedByContent(t *testing.T) {
	s := newRepository(t)
	s.sh("git config core.fsmonitor ./program; git config user.name Someone")
	s.finish()
	s.wantReported(link.HeldWrite, ".git/config")
	config, _ := os.ReadFile(".git/config")
	if !strings.Contains(string(config), "Someone") || strings.Contains(string(config), "fsmonitor") {
		t.Errorf("the config is %s", config)
	}
}

func TestOpenLockFileDoesNotLeadToTheConfig(t *testing.T) {
	s := newRepository(t)
	const unsafeSetting = "[core]\n\tfsmonitor = ./program\n"
	old, _ := os.ReadFile(".git/config")
	harmless := string(old) + "[user]\n\tname = Someone\n"
	lock := s.open(ok, ".git/config.lock", create)
	s.write(lock, harmless)
	s.rename(ok, ".git/config.lock", ".git/config", 0)
	s.write(lock, unsafeSetting)
	s.wantFiles(".git/config", harmless, ".git/config.lock", absent)
	s.write(s.open(ok, ".git/config", unix.O_WRONLY|unix.O_APPEND), unsafeSetting)
	s.finishHolding(".git/config", harmless+unsafeSetting)
	s.wantFiles(".git/config", harmless)
}

func TestWarmCommandsCloneIsHeld(t *testing.T) {
	s := newRepository(t)
	s.options.Warm = true
	s.startChild()
	s.guard.Begin(1, "", nil)
	s.sh("git clone -q --template= --no-hardlinks . copy")
	s.wantFiles("copy/.envrc", absent, "copy/README", "text\n")
	s.guard.End(1)
	s.wantHeld("copy/.envrc", "main\n")
	s.wantReported(link.HeldWrite, "copy/.envrc")
	s.wantChanged("copy/README")
	testenv.Shell(t, s.dir+"/copy", `test -z "$(git status --short)"`)

	// A process that is left behind gets no further between commands.
	s.sh("echo planted > .envrc")
	s.guard.Begin(2, "", nil)
	s.guard.End(2)
	s.wantFiles(".envrc", "main\n")
	s.wantHeld("copy/.envrc", "main\n", ".envrc", "planted\n")
}
