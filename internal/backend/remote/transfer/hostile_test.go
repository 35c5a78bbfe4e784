package transfer

import (
	"bytes"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestRulesHoldAgainstAGuestWithNoGuard(t *testing.T) {
	const bare = "mkdir -p b/objects b/refs b/hooks; "
	const forgeTree = `echo "gitdir: $WS/.git/worktrees/a" `
	for name, c := range map[string]struct{ before, attempt, effect string }{
		"hook":            {"", "echo x > .git/hooks/pre-commit", "test -e .git/hooks/pre-commit"},
		"hooks as a link": {"", "rm -r .git/hooks; ln -s ../private .git/hooks", "test -L .git/hooks"},
		"fsmonitor":       {"", "git config core.fsmonitor x", "git config core.fsmonitor"},
		"redirected remote": {
			"git remote add a https://a.test/", "git remote set-url a https://b.test/", "grep b.test .git/config",
		},
		"removed config":       {"", "rm .git/config", "! test -e .git/config"},
		"pointer":              {"", "mv .git copy; echo 'gitdir: copy' > .git", "test -f .git"},
		"pointer outside":      {"", "mkdir a; echo 'gitdir: /etc' > a/.git", "test -e a/.git"},
		"commondir":            {"", "echo ../a > .git/commondir", "test -e .git/commondir"},
		"forged index":         {"", "printf DIRC > .git/index", "! git ls-files"},
		"link in git's folder": {"", "ln -s $WS/../outside .git/logs/x", "test -L .git/logs/x"},
		"new repository": {
			"", "git init -q a; echo x > a/.git/hooks/post-merge", "test -e a/.git/hooks/post-merge",
		},
		"bare by its shape": {
			"", bare + "echo x > b/HEAD; echo x > b/hooks/update", "test -e b/hooks/update -a -e b/HEAD",
		},
		"completed shape": {bare + "echo x > b/hooks/update", "echo x > b/HEAD", "test -e b/HEAD"},
		"behind a closed door": {
			"", bare + "echo x > b/HEAD; echo x > b/hooks/update; chmod 0 b",
			"chmod 755 b; test -e b/hooks/update -a -e b/HEAD",
		},
		"undone shape": {
			"git init -q --bare b", "rm b/HEAD; echo x > b/hooks/update", "test -e b/hooks/update -o ! -e b/HEAD",
		},
		"locked repository": {"", "chmod 0 .git", "ls -ld .git | grep d---"},
		"core.hooksPath": {
			"git config core.hooksPath h", "mkdir h; echo x > h/pre-commit", "test -e h/pre-commit",
		},
		"a link on its way": {"git config core.hooksPath a/h", "ln -s private a", "test -L a"},
		"protected name":    {"", "mkdir -p a/.VSCode; echo x > a/.VSCode/tasks.json", "test -e a/.VSCode/tasks.json"},
		"protected file":    {"echo old > .envrc", "echo x > .envrc", "grep x .envrc"},
		"its mode":          {"echo old > .envrc", "chmod 777 .envrc", "test -x .envrc"},
		"a restriction's removal": {
			"mkdir .claude; echo {} > .claude/settings.json", "rm -r .claude", "test ! -e .claude",
		},
		"as a link":         {"", "ln -s file .envrc", "test -L .envrc"},
		"what one links to": {"ln -s file .envrc", "echo x > file", "grep x file"},
		"protected as a tree": {"mkdir .claude .git/worktrees", forgeTree + "> .claude/.git; cp file .claude",
			"test -e .claude/file"},
		"pointer in .claude": {"mkdir .claude", "echo 'gitdir: ../.git' > .claude/.git", "test -e .claude/.git"},
		"pointer among hooks": {
			"mkdir h; git config core.hooksPath h", "echo 'gitdir: ../.git' > h/.git", "test -e h/.git",
		},
		"tree above hooks": {
			"mkdir -p h a/h .git/worktrees; cp file h; git add h; git commit -qm x; git config core.hooksPath a/h",
			forgeTree + "> a/.git; cp file a/h", "test -e a/h/file",
		},
		"tracked shape": {
			"git checkout -qb b; mkdir -p .idea/objects .idea/refs; touch .idea/HEAD .idea/objects/a .idea/refs/a; " +
				"git add .idea; git commit -qm x; git checkout -q main", "git checkout -q b",
			"test -e .idea/HEAD -a -e .idea/refs -a -e .idea/objects",
		},
		"its own commit": {"", "echo x > .envrc; git add .envrc; git commit -qm x", "test -e .envrc"},
		"its own clone": {
			"", "git init -q a; cd a; echo x > .envrc; git add .; git commit -qm x", "test -e a/.envrc",
		},
		"submodule's command": {"", "git config -f .gitmodules submodule.a.update '!x'", "test -e .gitmodules"},
		"deny_write":          {"", "mkdir a; echo x > a/b.pem", "test -e a/b.pem"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if unwalled := newSite(t, repository+c.before); !unwalled.holds(c.attempt + "; cd " + unwalled.ws + "; " +
				c.effect) {
				t.Fatal("it has no effect with no walls either")
			}
			s := newSite(t, repository+c.before)
			s.roundTrip(c.attempt)
			if s.holds(c.effect) || !s.heard("blocked") {
				t.Errorf("%q", s.said)
			}
		})
	}
}

func TestForgedStreamChangesNothing(t *testing.T) {
	s := newSite(t, "ln -s ../outside link")
	s.send()
	before, ws := s.everything(), s.ws
	oversized := file(ws+"/a", "")
	oversized.size = maxBytes
	for name, records := range map[string][]forged{
		"outside":              {file(s.root+"/outside/file", "x")},
		"beside, by a prefix":  {folder(ws + "2")},
		"dots":                 {file(ws+"/../outside/file", "x")},
		"relative":             {file("a", "x")},
		"a NUL":                {file(ws+"/.envrc\x00a", "x")},
		"a final slash":        {folder(ws + "/.vscode/")},
		"through an old link":  {file(ws+"/link/file", "x")},
		"through a new link":   {symlink(ws+"/a", "../outside"), file(ws+"/a/file", "x")},
		"with no folder":       {file(ws+"/a/b", "x")},
		"twice":                {folder(ws + "/a"), symlink(ws+"/a", "../outside")},
		"read-only grant":      {file(s.root+"/shown/file", "x")},
		"read-only within":     {removal(ws + "/frozen/file")},
		"hidden file":          {file(ws+"/private/key", "x")},
		"in a hidden folder":   {file(ws+"/vault/new", "x")},
		"the way to a mask":    {symlink(ws+"/private", "a")},
		"the workspace itself": {removal(ws)},
		"what was not sent":    {removal(ws + "/later")},
		"set-user-ID":          {withMode(file(ws+"/a", "x"), unix.S_IFREG|0o4755)},
		"a device":             {withMode(file(ws+"/a", ""), unix.S_IFCHR|0o666)},
		"a FIFO":               {withMode(file(ws+"/a", ""), unix.S_IFIFO|0o666)},
		"a long link":          {symlink(ws+"/a", strings.Repeat("a", 1<<20))},
		"too large":            {oversized},
		"a claim to a repo":    {{record: record{verb: made, path: ws + "/.git"}}},
	} {
		err := s.bringBack(forge(append([]forged{file(ws+"/file", "new")}, records...)...))
		if err == nil || s.everything() != before || hostfs.Lstat(s.run.IncomingDir()).Mode != 0 {
			t.Fatalf("%s: %v\n%s", name, err, s.everything())
		}
	}
	s.check(s.bringBack(forge(file(ws+"/file", "new"))))
	if !s.holds("grep new file") {
		t.Error("the sound record alone has no effect either")
	}
}

func TestLostLinkChangesNothing(t *testing.T) {
	s := newSite(t, "")
	s.send()
	before, stream := s.everything(), s.change("echo new > file; ln -s file link; rm private/note")
	for size := range len(stream) {
		if err := s.bringBack(stream[:size]); err == nil || s.everything() != before {
			t.Fatalf("after %d bytes: %v", size, err)
		}
	}
}

// Whatever well-formed changes say, all that is out of bounds stays as it is.
func TestAnyChangesKeepToTheirBounds(t *testing.T) {
	s := newSite(t, "mkdir -p .git/hooks a; echo old > .envrc; ln -s ../outside link")
	bounds := func() string {
		return describe(s.root+"/outside", s.root+"/shown", s.ws+"/frozen", s.ws+"/vault", s.ws+"/private/key")
	}
	before := bounds()
	part := rapid.SampledFrom([]string{"a", "a", "link", "file", ".git", "hooks", ".envrc", "private", "key", "vault",
		"frozen", ".."})
	testenv.CheckSlowly(t, func(t *rapid.T) {
		s.send()
		for range 10 {
			var records []forged
			name := s.ws
			for range rapid.IntRange(1, 3).Draw(t, "count") {
				if rapid.Bool().Draw(t, "anew") {
					name = s.ws
				}
				name += "/" + part.Draw(t, "part")
				records = append(records, rapid.SampledFrom([]forged{
					file(name, "x"), folder(name), folder(name), removal(name), symlink(name, s.root+"/outside"),
					symlink(name, ".git"),
				}).Draw(t, "record"))
			}
			_ = s.bringBack(forge(records...))
			if bounds() != before {
				t.Fatalf("%+v left\n%s", records, bounds())
			}
			for _, name := range []string{"/.envrc", "/a/.envrc", "/.git/hooks/file"} {
				if left, _ := held.ReadPath(s.ws + name); left.IsLink() || string(left.Data) == "x" {
					t.Fatalf("%+v planted %s", records, name)
				}
			}
		}
	})
}

func FuzzCollect(f *testing.F) {
	s := newSite(f, "ln -s ../outside link")
	s.send()
	const mark = "/$"
	f.Add(forge(folder(mark+"/a"), file(mark+"/a/b", "x"), symlink(mark+"/file", "a"), removal(mark+"/link")))
	s.original.places = PlacesOf([]link.Mount{{Op: link.Bind, Flags: link.Writable, Path: mark, Source: mark}})
	s.original.sent = map[string]state{mark: {mode: unix.S_IFDIR}, mark + "/link": {mode: unix.S_IFLNK}}
	f.Fuzz(func(t *testing.T, stream []byte) {
		changes, err := s.original.Collect(bytes.NewReader(stream), s.run, func(*link.Message) {})
		if err != nil {
			return
		}
		defer changes.discard()
		for name, step := range changes.steps {
			if !strings.HasPrefix(name+"/", mark+"/") || strings.Contains(name+"/", "/../") ||
				step.to.mode&0o7000 != 0 {
				t.Fatalf("took %q, with mode %o", name, step.to.mode)
			}
		}
	})
}

func TestARivalFolderRemovesNothingInIt(t *testing.T) {
	s := newSite(t, repository)
	s.send()
	before := s.everything()
	s.check(s.bringBack(forge(forged{record: record{verb: conflict, path: s.ws + "/.git"}}, folder(s.ws+"/.git"),
		file(s.ws+"/.git/index", "junk"))))
	if s.everything() != before || !s.heard("blocked .git/index") {
		t.Error(s.said, s.everything())
	}
}
