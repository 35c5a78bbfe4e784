package transfer

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

const (
	repository = "git init -q -b main; git add file; git commit -qm first; "
	// ownPaths mends what git has written of the sandbox's own folders, which a guest has at the host's paths.
	ownPaths = `; sed -i.old "s,$PWD,$WS," */.git .git/worktrees/*/gitdir; rm */.git.old .git/worktrees/*/gitdir.old`
)

func TestHiddenFilesDoNotTravel(t *testing.T) {
	s := newSite(t, `ln -s ../outside/file link; echo secret > ../outside/file; mkfifo pipe`)
	if stream := s.send(); bytes.Contains(stream, []byte("secret")) || !bytes.Contains(stream, []byte("note")) {
		t.Errorf("sent %q", stream)
	}
	if !s.holds("cd " + s.base + s.ws +
		"; test -f private/key -a ! -s private/key -a -d vault -a ! -e vault/key -a -L link -a -s ../shown/file") {
		t.Errorf("the copy is\n%s", describe(s.base))
	}
	s.mounts = s.mounts[:5]
	if !bytes.Contains(s.send(), []byte("secret")) {
		t.Error("it does not travel with no mask either")
	}
}

func TestMappedFolderTravelsInPlaceOfTheOneThatItCovers(t *testing.T) {
	s := newSite(t, `mkdir covered stored; echo secret > covered/key`)
	s.mounts = append(s.mounts, link.Mount{
		Op: link.Bind, Flags: link.Writable, Path: s.ws + "/covered", Source: s.ws + "/stored",
	})
	if bytes.Contains(s.send(), []byte("secret")) {
		t.Error("the covered folder has travelled")
	}
	s.check(s.bringBack(s.change("echo x > stored/new; echo x > stored/.envrc")))
	if !s.holds("test -s stored/new -a ! -e stored/.envrc") {
		t.Error(s.said)
	}
}

func TestTooMuchIsRefusedUnread(t *testing.T) {
	s := newSite(t, ": > huge")
	s.check(os.Truncate(s.ws+"/huge", maxBytes+1))
	if _, err := Measure(s.mounts, s.rules); !errors.Is(err, errTooMuch) || !strings.Contains(err.Error(), "huge") {
		t.Error(err)
	}
	s.onHost("rm huge")
	s.send()
	s.check(errors.Join(os.WriteFile(s.base+s.ws+"/huge", nil, 0o644), os.Truncate(s.base+s.ws+"/huge", maxBytes+1)))
	err := s.bringBack(s.change("echo x > small; mkfifo pipe; rm file"))
	if !errors.Is(err, errPartial) || !s.holds("test -s small -a -s file -a ! -e huge -a ! -e pipe") ||
		!s.heard("huge is not") || !s.heard("pipe is not") {
		t.Error(err, s.said)
	}
}

const (
	mixedTree = `mkdir -p dir/sub gone/sub closed; for f in dir/sub/a gone/sub/a flat turned closed/a; ` +
		`do echo a > $f; done; ln -s file link; ln -s dir way; chmod 555 closed`
	mixedWork = `echo new > file; chmod 600 turned; rm -r gone dir flat link way; echo now-a-file > dir
		mkdir flat way; echo x > flat/a; echo x > way/a
		ln -s elsewhere link; mkdir -p new/locked; : > new/locked/empty; chmod 555 new/locked
		chmod 755 closed; echo b > closed/b; echo x > "$(printf 'odd\n"name')"`
)

func TestChangesComeBack(t *testing.T) {
	s := newSite(t, mixedTree+"; echo 1 > touched; echo 1 > linked; ln linked ../outside/other")
	s.roundTrip(mixedWork +
		"; touch -t 200001010000 touched; echo 2 > linked; echo x > ../home/.bashrc; echo x > setuid; " +
		"chmod 4755 setuid")
	s.onHost("cd " + s.base + s.ws +
		"; chmod 755 setuid; rm -f private/key; cp -p $OLDPWD/private/key private; cp -p $OLDPWD/vault/key vault")
	if got, want := describe(s.ws), describe(s.base+s.ws); got != want || s.heard("blocked") {
		t.Errorf("%q\ngot\n%s\nwant\n%s", s.said, got, want)
	}
	if !s.holds("test -s ../home/.bashrc -a touched -ot private/note && grep 1 ../outside/other") ||
		!s.heard("changed closed/b dir") || s.heard("bashrc") {
		t.Error(s.said)
	}
	s.roundTrip("true")
	if len(s.said) > 0 || hostfs.Lstat(s.run.IncomingDir()).Mode != 0 {
		t.Errorf("a run that changed nothing said %q", s.said)
	}
}

func TestGitWorkComesBackWhole(t *testing.T) {
	const branches = `mkdir .vscode; echo 1 > .vscode/a; git add .vscode; git commit -qm a; git checkout -qb other; ` +
		`echo 2 > .vscode/a; git commit -qam b; git checkout -q main`
	for name, c := range map[string]struct{ before, work, test string }{
		"commit": {
			"", "echo new > file; git commit -qam second; git branch b; git tag t",
			"git diff --quiet b -- file && git diff --cached --quiet t",
		},
		"gc": {
			"git branch b", "git commit -q --allow-empty -m x; git gc -q --prune=now", "git rev-parse b main~1",
		},
		"remote": {"", "git remote add a https://a.test/a; git config user.name x", "git remote get-url a"},
		"init": {
			"", "git init -q a; git init -q --bare b; git init -q --object-format=sha256 c; cd c; : > f; git add f",
			"git -C a status && git -C b config core.bare && git -C c ls-files --error-unmatch f",
		},
		"clone": {
			"", "git clone -q . a; git -C a remote set-url origin $WS", "git -C a fsck && git -C a diff --quiet HEAD",
		},
		"checkout":  {branches, "git checkout -q other", "grep 2 .vscode/a"},
		"check in":  {branches + "; git checkout -q main~1", "git checkout -q other", "grep 2 .vscode/a"},
		"check out": {"git branch first; " + branches, "git checkout -q first", "! test -e .vscode"},
		"worktree": {
			branches, "git worktree add -q tree other" + ownPaths,
			"git -C tree diff --quiet HEAD && grep 2 tree/.vscode/a",
		},
		"submodule": {
			"git clone -q . ../shown/a", "git -c protocol.file.allow=always submodule -q add $WS/../shown/a sub",
			"git -C sub diff --quiet HEAD && git submodule status",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, repository+c.before)
			s.roundTrip(c.work)
			if s.heard("blocked") || !s.holds("git fsck && "+c.test) {
				t.Error(s.said)
			}
		})
	}
}

func TestLaterRunRemovesWhatAnEarlierMade(t *testing.T) {
	s := newSite(t, repository)
	s.roundTrip("git worktree add -q tree" + ownPaths + "; git clone -q . a; git init -q --bare b")
	s.roundTrip("rm -rf a b tree .git/worktrees")
	slices.Sort(s.copy.Made)
	if made := strings.ReplaceAll(strings.Join(s.copy.Made, " "), s.ws+"/",
		""); made != ".git/worktrees/tree a/.git b tree/.git" {
		t.Errorf("the sandbox was told of %s", made)
	}
	if s.heard("blocked") || !s.holds("test ! -e a -a ! -e b -a ! -e tree") {
		t.Error(s.said)
	}
}

func TestHostsChangesAreNotOverwritten(t *testing.T) {
	for name, c := range map[string]struct{ host, far, stays, kept string }{
		"both edit": {"echo host > file", "echo far > file", "grep host file", "file"},
		"same size and time": {"cp -p file ../ref; printf new > file; touch -r ../ref file", "echo far > file",
			"grep new file", "file"},
		"both create":           {"echo host > new", "echo far > new", "grep host new", "new"},
		"host deletes":          {"rm file", "echo far > file", "! test -e file", "file"},
		"far end deletes":       {"echo host > file", "rm file", "grep host file", ""},
		"host adds to a folder": {"echo host > dir/b", "rm -r dir", "grep host dir/b", ""},
		"host makes a link": {"rm -r dir; ln -s ../outside dir", "echo far > dir/new", "! test -e ../outside/new",
			"new"},
		"host makes a file":    {"echo host > new", "mkdir new; echo far > new/a", "grep host new", "new/a"},
		"far end makes a file": {"echo host > dir/b", "rm -r dir; echo far > dir", "grep host dir/b", "dir"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "mkdir dir; : > dir/a")
			s.send()
			s.onHost(c.host)
			s.check(s.bringBack(s.change(c.far + "; echo x > other")))
			if !s.holds(c.stays+" && test -s other") || !s.heard("changed on the host") {
				t.Errorf("%q\n%s", s.said, describe(s.ws))
			} else if c.kept != "" && (!s.holds("grep far "+s.run.Aside()+"/*/"+c.kept) || !s.heard(s.run.Aside())) {
				t.Errorf("the sandbox's version is lost: %q", s.said)
			}
		})
	}
}

func TestHarmlessHostActivityIsNoConflict(t *testing.T) {
	s := newSite(t, repository)
	s.send()
	s.onHost("touch -t 200101010000 file; git status; ln file ../outside/link; echo same > both")
	s.check(s.bringBack(s.change("echo new > file; git commit -qam second; echo same > both")))
	if s.heard("blocked") || !s.holds("grep new file && git diff --cached --quiet") {
		t.Error(s.said)
	}
	s.send()
	s.onHost("git add both")
	s.check(s.bringBack(s.change("git status")))
	if s.heard("blocked") ||
		!s.holds("git ls-files --error-unmatch both") {
		t.Error(s.said)
	}
}

func TestBranchOutlivesAContestedPacking(t *testing.T) {
	s := newSite(t, repository+"git branch b; git tag t")
	s.send()
	s.onHost("git pack-refs")
	s.check(s.bringBack(s.change("git pack-refs --all")))
	if !s.heard("packed-refs") ||
		!s.holds("git rev-parse b main") {
		t.Error(s.said)
	}
}

func TestRemovalsGoOnBesideAnUnrelatedConflict(t *testing.T) {
	s := newSite(t, repository+"git branch old; : > .git/MERGE_HEAD; : > .git/index.lock")
	s.send()
	s.onHost("echo host > .git/FETCH_HEAD; rm .git/index.lock")
	s.check(
		s.bringBack(
			s.change(
				"echo far > .git/FETCH_HEAD; rm .git/MERGE_HEAD; git commit -q --allow-empty -m second; " +
					"git branch -qD old; git pack-refs --all")))
	if !s.holds("test ! -e .git/MERGE_HEAD && git rev-parse main~1 && ! git rev-parse --verify old") {
		t.Error(s.said)
	}
}
