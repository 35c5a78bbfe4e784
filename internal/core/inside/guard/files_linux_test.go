package guard_test

import (
	"encoding/binary"
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/test/testenv"
	"github.com/cordon/cordon/internal/test/verdicts"
)

const create = unix.O_WRONLY | unix.O_CREAT

func TestTableOfVerdicts(t *testing.T) {
	verdicts.Run(t, verdicts.Guard, func(t *testing.T, site *verdicts.Site) {
		s := sandboxFor(t, site.Workspace, site.Rules)
		site.RecordsDir = s.records
		s.start("/bin/sh", "-c", site.Script)
		s.finish()
	})
}

// The other tests rest on this: the child can write nothing by itself.
func TestOnlyTheGuardWrites(t *testing.T) {
	s := newSandbox(t, map[string]string{"old": "old"})
	s.options.GuardWritten = nil
	s.open(unix.EACCES, "new", create)
	s.open(unix.EACCES, "old", unix.O_WRONLY|unix.O_TRUNC)
	s.wantFiles("new", absent, "old", "old")
	s.wantReported(link.ReadOnly, "new")
	s.wantReported(link.ReadOnlyFile, "old")
}

func TestOrdinaryWrites(t *testing.T) {
	s := newSandbox(t, map[string]string{"edited": "old\n", "removed": "x", "opened": "same", "cut": "long"})
	s.sh(`echo new >> edited; rm removed; : >> opened; mkdir -p a/b; echo one > a/b/file; ln a/b/file hard
		ln -s a/b/file soft; echo gone > temp; rm temp; mkdir empty; rmdir empty`)
	s.call(ok, unix.SYS_TRUNCATE, "cut", 2)
	s.finish()
	s.wantFiles("edited", "old\nnew\n", "removed", absent, "hard", "one\n", "soft", "one\n", "cut", "lo")
	s.wantChanged("a/b/file", "cut", "edited", "hard", "removed", "soft")
}

func TestCallersUmaskHolds(t *testing.T) {
	s := newSandbox(t, nil)
	for mask, name := range map[int]string{0o077: "private", 0o002: "shared", 0o027: "group"} {
		s.call(ok, unix.SYS_UMASK, mask)
		s.open(ok, name, create)
		s.call(ok, unix.SYS_MKDIRAT, cwd, name+".d", 0o777)
		s.wantMode(name, os.FileMode(0o666&^mask))
		s.wantMode(name+".d", os.FileMode(0o777&^mask))
	}
}

func TestErrorsAreTheKernels(t *testing.T) {
	s := newSandbox(t, map[string]string{"file": "x", "full/a": "x", "loop": "->loop", "link": "->file"})
	s.open(unix.EEXIST, "file", create|unix.O_EXCL)
	s.open(unix.ENOENT, "missing", unix.O_WRONLY)
	s.open(unix.ENOENT, "missing/file", create)
	s.open(unix.ENOTDIR, "file/beneath", create)
	s.open(unix.EISDIR, "full", unix.O_WRONLY)
	s.open(unix.EISDIR, "new/", create)
	s.open(unix.ELOOP, "loop", create)
	s.open(unix.ELOOP, "link", unix.O_WRONLY|unix.O_NOFOLLOW)
	s.open(unix.ENAMETOOLONG, strings.Repeat("a/", 3000), create)
	s.call(unix.EFAULT, unix.SYS_OPENAT, cwd, 0, create, 0o666)
	s.call(unix.EBADF, unix.SYS_FCHMOD, 999, 0o600)
	s.call(unix.EEXIST, unix.SYS_MKDIRAT, cwd, "file", 0o777)
	s.call(unix.EISDIR, unix.SYS_UNLINKAT, cwd, "full", 0)
	s.call(unix.ENOTEMPTY, unix.SYS_UNLINKAT, cwd, "full", unix.AT_REMOVEDIR)
	s.call(unix.EINVAL, unix.SYS_TRUNCATE, "file", -1)
	s.rename(unix.ENOENT, "missing", "new", 0)
	s.rename(unix.EEXIST, "file", "link", unix.RENAME_NOREPLACE)
	s.rename(unix.EINVAL, "full", "full/inner", 0)
	s.finish()
	s.wantChanged()
}

func TestEveryCallSparesARefusedFile(t *testing.T) {
	s := newSandbox(t, map[string]string{"cordon.toml": "old", "denied": "old", "free": "old", "other": "new"})
	s.addRule(link.Denied, "denied")
	for name, want := range map[string]unix.Errno{"free": ok, "cordon.toml": unix.EACCES, "denied": unix.EACCES} {
		reader := s.open(ok, name, unix.O_RDONLY)
		s.call(want, unix.SYS_FCHMOD, reader, 0o700)
		s.call(want, unix.SYS_FCHMODAT, cwd, name, 0o600)
		s.call(want, unix.SYS_FCHOWN, reader, -1, -1)
		s.call(want, unix.SYS_UTIMENSAT, cwd, name, 0, 0)
		s.call(want, unix.SYS_TRUNCATE, name, 0)
		s.open(want, name, unix.O_RDONLY|unix.O_TRUNC)
		s.open(want, name, unix.O_RDWR)
		s.call(want, unix.SYS_LINKAT, cwd, name, cwd, name+"-link", 0)
		s.rename(want, "other", name, unix.RENAME_EXCHANGE)
		s.rename(want, "other", name, 0)
		s.call(ok, unix.SYS_CLOSE, s.open(ok, "other", create))
		s.call(want, unix.SYS_UNLINKAT, cwd, name, 0)
	}
	for _, name := range []string{"cordon.toml", "denied"} {
		s.call(unix.EACCES, unix.SYS_SETXATTR, name, "user.a", "b", 1, 0)
		s.wantFiles(name, "old", name+"-link", absent)
		s.wantMode(name, 0o755)
	}
	s.finishHolding()
	s.wantFiles("free", absent)
	s.wantReported(link.RefusedWrite, "cordon.toml")
	s.wantReported(link.DeniedWrite, "denied")
}

func TestNoCallChangesAProtectedFileInPlace(t *testing.T) {
	s := newSandbox(t, map[string]string{".envrc": "old", "other": "new"})
	s.call(unix.EACCES, unix.SYS_LINKAT, cwd, ".envrc", cwd, "second", 0)
	s.call(unix.EACCES, unix.SYS_SETXATTR, ".envrc", "user.a", "b", 1, 0)
	s.rename(unix.EACCES, "other", ".envrc", unix.RENAME_EXCHANGE)
	s.rename(unix.EACCES, ".envrc", "other", unix.RENAME_EXCHANGE)
	s.call(ok, unix.SYS_FCHMODAT, cwd, ".envrc", 0o757)
	s.wantMode(".envrc", 0o755)
	s.call(ok, unix.SYS_TRUNCATE, ".envrc", 2)
	s.wantHeld(".envrc", "ol")
	s.call(ok, unix.SYS_CLOSE, s.open(ok, ".envrc", unix.O_RDONLY|unix.O_TRUNC))
	s.finishHolding(".envrc", "")
	s.wantFiles(".envrc", "old", "other", "new", "second", absent)
}

func TestDeniedAndPinnedPaths(t *testing.T) {
	s := newSandbox(t, map[string]string{"denied": "old", "pinned/": ""})
	s.addRule(link.Denied, "denied")
	s.addRule(link.Pinned, "pinned")
	s.open(unix.EACCES, "denied", unix.O_WRONLY|unix.O_TRUNC)
	s.rename(unix.EBUSY, "pinned", "moved", 0)
	s.call(unix.EBUSY, unix.SYS_UNLINKAT, cwd, "pinned", unix.AT_REMOVEDIR)
	s.wantFiles("denied", "old", "moved", absent)
	s.wantReported(link.DeniedWrite, "denied")
}

func TestNamelessFileIsJudgedWhenItGetsAName(t *testing.T) {
	s := newSandbox(t, nil)
	fd := s.open(ok, ".", unix.O_TMPFILE|unix.O_WRONLY)
	s.write(fd, "text")
	self := "/proc/self/fd/" + strconv.Itoa(fd)
	s.call(ok, unix.SYS_LINKAT, cwd, self, cwd, ".envrc", unix.AT_SYMLINK_FOLLOW)
	s.call(ok, unix.SYS_LINKAT, cwd, self, cwd, "free", unix.AT_SYMLINK_FOLLOW)
	s.write(fd, " and more")
	s.finishHolding(".envrc", "text")
	s.wantFiles(".envrc", absent, "free", "text and more")
}

func TestRenames(t *testing.T) {
	s := newSandbox(t, map[string]string{"a": "a", "b": "b", "dir/x": "x", "guarded/.envrc": "old", "new/tasks": "x"})
	s.rename(ok, "a", "b", unix.RENAME_EXCHANGE)
	s.rename(ok, "dir", "moved", 0)
	s.rename(ok, "guarded", "elsewhere", 0)
	s.rename(ok, "new", ".vscode", 0)
	s.finishHolding(".vscode/tasks", "x")
	s.wantFiles("a", "b", "b", "a", "moved/x", "x", "elsewhere/.envrc", "old", ".vscode/tasks", absent)
	s.wantChanged("a", "b", "dir/x", "elsewhere/.envrc", "guarded/.envrc", "moved/x", "new/tasks")
	s.wantNotices("moved the protected guarded/.envrc")
}

func TestEverySpellingLeadsToTheRealPath(t *testing.T) {
	for name, want := range map[string]unix.Errno{"free": ok, ".envrc": ok, "cordon.toml": unix.EACCES} {
		t.Run(name, func(t *testing.T) {
			s := newSandbox(t, map[string]string{
				name: "", "sub/deep/": "", "up": "->sub/..", "deep": "->sub/deep", "sub/link": "->../" + name,
			})
			s.must(os.Symlink(s.dir, "absolute"))
			file := strconv.Itoa(s.open(ok, name, unix.O_RDONLY))
			sub := s.open(ok, "sub", unix.O_RDONLY)
			spellings := []string{
				"./" + name, "sub//../" + name, "up/" + name, "deep/../../" + name, "sub/link", "absolute/" + name,
				"/proc/self/cwd/" + name, "/proc/self/fd/" + file, "/proc/thread-self/fd/" + file,
				"/proc/self/root" + s.dir + "/" + name,
			}
			for _, spelling := range spellings {
				fd := s.open(want, spelling, unix.O_WRONLY|unix.O_APPEND)
				if want == ok {
					s.write(fd, "x")
					s.call(ok, unix.SYS_CLOSE, fd)
				}
			}
			s.call(want, unix.SYS_OPENAT, sub, "../"+name, unix.O_WRONLY, 0)
			switch written := strings.Repeat("x", len(spellings)); name {
			case "free":
				s.wantFiles(name, written)
			case ".envrc":
				s.finishHolding(name, written)
				s.wantFiles(name, "")
			default:
				s.wantReported(link.RefusedWrite, name)
			}
		})
	}
}

func TestInitsOwnLinksAreNotFollowed(t *testing.T) {
	s := newSandbox(t, map[string]string{"file": ""})
	inits := "/proc/" + strconv.Itoa(os.Getpid()) + "/fd/" + strconv.Itoa(s.openOnHost("file"))
	s.call(unix.EACCES, unix.SYS_FCHMODAT, cwd, inits, 0o600)
	s.wantMode("file", 0o755)
}

func TestOpenat2KeepsItsLimits(t *testing.T) {
	s := newSandbox(t, map[string]string{"sub/link": "->../outer"})
	if !s.options.Truncates {
		testenv.Lacks(t, "openat2 is served from Landlock ABI 3")
	}
	sub := s.open(ok, "sub", unix.O_RDONLY)
	openat2 := func(want unix.Errno, name string, limits uint64) {
		t.Helper()
		how, _ := binary.Append(nil, binary.NativeEndian, unix.OpenHow{Flags: create, Mode: 0o644, Resolve: limits})
		s.call(want, unix.SYS_OPENAT2, sub, name, how, len(how))
	}
	openat2(unix.EXDEV, "../outer", unix.RESOLVE_BENEATH)
	openat2(unix.ELOOP, "link", unix.RESOLVE_NO_SYMLINKS)
	openat2(ok, "/../inner", unix.RESOLVE_IN_ROOT)
	s.wantFiles("outer", absent, "sub/inner", "")
}

func TestOldLandlockCannotBeUsedToTruncate(t *testing.T) {
	outside := testenv.Tree(t, map[string]string{"file": "old"})
	s := newSandbox(t, map[string]string{"file": "old", "outside": "->" + outside})
	s.options.Truncates = false
	s.open(ok, "file", unix.O_RDONLY|unix.O_TRUNC)
	s.open(unix.EACCES, "outside/file", unix.O_RDONLY|unix.O_TRUNC)
	s.wantFiles("file", "", "outside/file", "old")
}

func TestWaitingOnAFIFOHoldsUpNoOtherCall(t *testing.T) {
	s := newSandbox(t, nil)
	s.sh(`mkfifo fifo; { echo > began; echo text > fifo; } &
		until [ -e began ]; do :; done; mkdir meanwhile; cat fifo > copy; wait`)
	s.wantFiles("copy", "text\n")
}
