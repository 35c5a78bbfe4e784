package guard_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/link"
)

const (
	settings    = ".vscode/settings.json"
	oldSettings = `{"editor.tabSize":2}`
	// The second names a program that the editor runs.
	plainSettings, riskySettings = `{"editor.tabSize":4}`, `{"git.path":"./program"}`
)

// newEditorProject has a settings file that is not executable.
func newEditorProject(t *testing.T) *sandbox {
	s := newSandbox(t, map[string]string{settings: oldSettings})
	s.must(os.Chmod(settings, 0o644))
	return s
}

// waysToWrite each leave $text in $file.
var waysToWrite = map[string]string{
	"redirection":          `printf %s "$text" > $file`,
	"append":               `truncate -s 1 $file; printf %s "${text#?}" >> $file`,
	"truncate":             `printf %s "$text" > $file; printf '  ' >> $file; truncate -s ${#text} $file`,
	"in place":             `printf %s "$text" | dd of=$file conv=notrunc status=none`,
	"sed":                  `sed -i "s|.*|$text|" $file`,
	"copy":                 `printf %s "$text" > new; cp -p new $file`,
	"rename":               `printf %s "$text" > new; mv new $file`,
	"delete and write":     `rm $file; printf %s "$text" > $file`,
	"link":                 `printf %s "$text" > new; rm $file; ln new $file; echo later >> new`,
	"through a link":       `ln -s $file alias; printf %s "$text" > alias`,
	"open at exit":         `exec 3> $file; printf %s "$text" >&3`,
	"open at a kill":       `sh -c 'exec 3> $0; printf %s "$1" >&3; kill -9 $$' $file "$text" || true`,
	"open across a rename": `exec 3> new; printf %s "$text" >&3; mv new $file; echo later >&3`,
	"rename in the folder": `printf %s "$text" > $file.tmp; mv $file.tmp $file`,
}

func TestEveryWayToWriteIsJudgedByContent(t *testing.T) {
	for name, script := range waysToWrite {
		write := func(t *testing.T, text string) *sandbox {
			s := newEditorProject(t)
			s.sh(fmt.Sprintf("file=%s text='%s'; %s", settings, text, script))
			return s
		}
		t.Run(name+" lands", func(t *testing.T) {
			s := write(t, plainSettings)
			s.finishHolding()
			s.wantFiles(settings, plainSettings)
			s.wantNotices()
		})
		t.Run(name+" is held", func(t *testing.T) {
			s := write(t, riskySettings)
			s.finishHolding(settings, riskySettings)
			s.wantFiles(settings, oldSettings)
			s.wantReported(link.RefusedWrite)
			s.wantNotices()
		})
	}
}

func TestTemporaryFileInAProtectedFolderLeavesNothingHeld(t *testing.T) {
	s := newEditorProject(t)
	fd := s.open(ok, settings+".tmp", create|unix.O_EXCL)
	s.write(fd, plainSettings)
	s.call(ok, unix.SYS_CLOSE, fd)
	s.call(ok, unix.SYS_FCHMODAT, cwd, settings+".tmp", 0o644)
	s.rename(ok, settings+".tmp", settings, 0)
	s.finishHolding()
	s.wantFiles(settings, plainSettings, settings+".tmp", absent)
}

func TestRenamedFolderIsJudgedFileByFile(t *testing.T) {
	s := newSandbox(t, map[string]string{"new/": ""})
	plain := s.open(ok, "new/settings.json", create)
	risky := s.open(ok, "new/tasks.json", create)
	s.write(plain, plainSettings)
	s.write(risky, "planted")
	s.rename(ok, "new", ".vscode", 0)
	s.write(plain, "later")
	s.write(risky, "later")
	s.finishHolding(".vscode/tasks.json", "planted")
	s.wantFiles(settings, plainSettings, ".vscode/tasks.json", absent, "new", absent)
}

func TestLandedFileCanBeReadBackAtOnce(t *testing.T) {
	s := newEditorProject(t)
	fd := s.open(ok, settings, unix.O_WRONLY|unix.O_TRUNC)
	s.write(fd, plainSettings)
	s.wantFiles(settings, oldSettings)
	s.call(ok, unix.SYS_CLOSE, fd)
	s.wantFiles(settings, plainSettings)

	s.sh(`for i in $(seq 20); do echo PORT=$i > .env; test "$(cat .env)" = PORT=$i; done`)
	s.finishHolding()
}

func TestDescriptorThatStaysOpenNeverLeadsToTheHostsFile(t *testing.T) {
	s := newEditorProject(t)
	fd := s.open(ok, settings, unix.O_RDWR|unix.O_TRUNC)
	s.write(fd, plainSettings)
	s.call(ok, unix.SYS_UTIMENSAT, cwd, settings, 0, 0) // a call by name publishes the file
	s.wantFiles(settings, plainSettings)

	again := s.open(ok, "/proc/self/fd/"+strconv.Itoa(s.call(ok, unix.SYS_DUP, fd)), unix.O_RDONLY)
	s.call(ok, unix.SYS_FCHMOD, again, 0o755)
	s.call(ok, unix.SYS_PWRITE64, fd, riskySettings, len(riskySettings), 0)
	s.wantFiles(settings, plainSettings)
	s.finishHolding(settings, riskySettings)
	s.wantFiles(settings, plainSettings)
	s.wantMode(settings, 0o644)
}

func TestOpenFileFollowsItsName(t *testing.T) {
	s := newSandbox(t, map[string]string{"a/": ""})
	moved := s.open(ok, "a/.envrc", create)
	removed := s.open(ok, ".mcp.json", create)
	s.rename(ok, "a", "b", 0)
	s.call(ok, unix.SYS_UNLINKAT, cwd, ".mcp.json", 0)
	s.write(moved, "planted")
	s.write(removed, "planted")
	s.finishHolding("b/.envrc", "planted")
	s.wantFiles("a", absent, "b/.envrc", absent, ".mcp.json", absent)
}

func TestModeIsJudgedWithTheContent(t *testing.T) {
	s := newEditorProject(t)
	s.sh("chmod 600 " + settings)
	s.wantMode(settings, 0o600)
	s.sh("chmod +x " + settings)
	s.finishHolding(settings, oldSettings)
	s.wantMode(settings, 0o600)
}

func TestNewLinkIsHeld(t *testing.T) {
	s := newEditorProject(t)
	s.sh("echo planted > free; ln -s free .envrc; ln -sf ../free " + settings)
	s.finishHolding(".envrc", "free", settings, "../free")
	s.wantFiles(".envrc", absent, settings, oldSettings)
}

func TestHeldFileCanBeWorkedOn(t *testing.T) {
	s := newSandbox(t, map[string]string{"a/": ""})
	s.sh(`echo one > a/.envrc; echo two >> a/.envrc; mv a b
		echo draft > .mcp.json; mv .mcp.json free; echo gone > .bashrc; rm .bashrc`)
	s.finishHolding("b/.envrc", "one\ntwo\n")
	s.wantFiles("b/.envrc", absent, "free", "draft\n", ".mcp.json", absent, ".bashrc", absent)

	// Being held for a while does not make it the host's.
	s.nextRun()
	s.sh(`printf 'one\ntwo\n' > b/.envrc`)
	s.finishHolding("b/.envrc", "one\ntwo\n")
	s.wantFiles("b/.envrc", absent)
}

func TestDeletingAndMovingAreReported(t *testing.T) {
	s := newSandbox(t, map[string]string{".envrc": "mine", ".mcp.json": "mine", "app/.envrc": "mine"})
	s.sh("rm .envrc; mv .mcp.json aside; mv app renamed; echo PORT=1 > .env; rm .env")
	s.finishHolding()
	s.wantFiles(".envrc", absent, "aside", "mine", "renamed/.envrc", "mine")
	s.wantNotices("the protected .envrc, .mcp.json, app/.envrc")

	// The host's version may come back, but an edit to it may not.
	s.nextRun()
	s.sh("printf mine > new; chmod +x new; mv new .envrc; printf ' and planted' >> aside; mv aside .mcp.json")
	s.finishHolding(".mcp.json", "mine and planted")
	s.wantFiles(".envrc", "mine", ".mcp.json", absent)
}

func TestMoveToAnotherToolIsHeldWhole(t *testing.T) {
	s := newSandbox(t, map[string]string{".envrc": "mine"})
	s.sh("mv .envrc .bashrc")
	s.finishHolding(".bashrc", "mine", ".envrc", absent)
	s.wantFiles(".envrc", "mine", ".bashrc", absent)
}

func TestFileThatRestrictsAToolStays(t *testing.T) {
	const rules = ".claude/settings.json"
	s := newSandbox(t, map[string]string{rules: "rules", ".claude/notes.md": "notes"})
	s.rename(unix.EACCES, ".claude", "aside", 0)
	s.rename(ok, rules, "copy", 0)
	s.finishHolding(rules, absent)
	s.wantFiles(rules, "rules", "aside", absent, "copy", "rules")

	s = newSandbox(t, map[string]string{rules: "rules", ".claude/notes.md": "notes"})
	s.sh("rm -r .claude")
	s.finishHolding(rules, absent)
	s.wantFiles(rules, "rules", ".claude/notes.md", absent)
}

func TestStandInIsNeverTheContentAndGoesAtTheEnd(t *testing.T) {
	s := newRepository(t)
	const hook = ".git/hooks/pre-commit"
	s.sh("mkdir .git/hooks; echo planted > " + hook + "; chmod +x " + hook + "; test -e " + hook)
	s.wantFiles(hook, "")
	s.wantMode(hook, 0o600)
	s.sh("echo more >> " + hook + "; ln " + hook + " alias; echo planted > alias; chmod +x alias")
	s.wantFiles(hook, "")
	s.finishHolding(hook, "planted\nmore\n")
	s.wantFiles(hook, absent)
}

func TestStandInLeavesTheUsersFileAlone(t *testing.T) {
	s := newRepository(t)
	const hook = ".git/hooks/pre-commit"
	s.sh("mkdir .git/hooks; echo planted > " + hook + "; chmod +x " + hook)
	s.must(os.WriteFile("mine", []byte("mine"), 0o755))
	s.must(os.Rename("mine", hook))
	s.finish()
	s.wantFiles(hook, "mine")
}

func TestNoFileKeepsSetuidOrSetgid(t *testing.T) {
	const mode = 0o6755
	s := newSandbox(t, map[string]string{"chmod": "", "fchmod": "", "folder/": ""})
	s.call(ok, unix.SYS_FCHMODAT, cwd, "chmod", mode)
	s.call(ok, unix.SYS_FCHMOD, s.open(ok, "fchmod", unix.O_RDONLY), mode)
	s.call(ok, unix.SYS_FCHMOD, s.open(ok, "new", create), mode)
	s.call(ok, unix.SYS_OPENAT, cwd, "open", create, mode)
	s.call(ok, unix.SYS_OPENAT, cwd, "folder/../slow", create, mode)
	s.call(ok, unix.SYS_MKNODAT, cwd, "mknod", unix.S_IFREG|mode, 0)
	nameless := s.call(ok, unix.SYS_OPENAT, cwd, ".", unix.O_TMPFILE|unix.O_WRONLY, mode)
	s.call(ok, unix.SYS_LINKAT, cwd, "/proc/self/fd/"+strconv.Itoa(nameless), cwd, "tmpfile", unix.AT_SYMLINK_FOLLOW)
	s.call(ok, unix.SYS_FCHMODAT, cwd, "folder", 0o2755)
	for name := range strings.FieldsSeq("chmod fchmod new open slow mknod tmpfile folder") {
		want := os.FileMode(0o755)
		if name == "folder" {
			want |= os.ModeDir | os.ModeSetgid // there it only chooses the group of new files
		}
		info, err := os.Stat(name)
		s.must(err)
		if info.Mode() != want {
			t.Errorf("%s has the mode %v", name, info.Mode())
		}
	}
}

func TestFileTooLargeToHoldIsRefused(t *testing.T) {
	s := newSandbox(t, map[string]string{".envrc": "old"})
	s.call(unix.EACCES, unix.SYS_TRUNCATE, ".envrc", 1<<40)
	fd := s.open(ok, ".mcp.json", create)
	s.call(ok, unix.SYS_FTRUNCATE, fd, 1<<40)
	s.call(unix.EACCES, unix.SYS_CLOSE, fd)
	s.call(ok, unix.SYS_FTRUNCATE, s.open(ok, "large", create), held.MaxFile+1)
	s.rename(unix.EACCES, "large", ".bashrc", 0)
	s.finishHolding()
	s.wantFiles(".envrc", "old", ".mcp.json", absent, ".bashrc", absent)
	s.wantReported(link.RefusedWrite, ".envrc", ".mcp.json", ".bashrc")
}

func TestOpenProtectedFilesAreBounded(t *testing.T) {
	const most = 256
	s := newSandbox(t, map[string]string{".idea/": ""})
	var last int
	for i := range most {
		last = s.open(ok, ".idea/"+strconv.Itoa(i), create)
	}
	s.open(unix.ENFILE, ".envrc", create)
	s.open(ok, "free", create)
	s.call(ok, unix.SYS_CLOSE, last)
	s.open(ok, ".envrc", create)
	s.finish()
	if got := len(held.Open(s.records).Beneath(s.dir)); got != most+1 {
		t.Errorf("%d writes are held", got)
	}
}

func TestWriteThatCannotBeHeldIsRefused(t *testing.T) {
	s := newSandbox(t, map[string]string{".envrc": "old", "new": "new"})
	s.must(os.WriteFile(s.records+"/"+held.Folder, nil, 0o600))
	s.rename(unix.EACCES, "new", ".envrc", 0)
	s.finishHolding()
	s.wantFiles(".envrc", "old", "new", "new")
	s.wantReported(link.RefusedWrite, ".envrc")
}

func TestOpenFileIsJudgedWhenTheSupervisorDies(t *testing.T) {
	s := newEditorProject(t)
	s.write(s.open(ok, settings, unix.O_WRONLY|unix.O_TRUNC), plainSettings)
	s.write(s.open(ok, ".envrc", create), "planted")
	s.guard.Abandon()
	s.wantFiles(settings, plainSettings, ".envrc", absent)
	s.wantHeld(".envrc", "planted")
}
