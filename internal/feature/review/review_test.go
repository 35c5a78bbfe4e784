package review

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/test/testenv"
)

// site is a workspace with a state directory beside it.
type site struct {
	*testing.T
	Place
}

func newSite(t *testing.T, files map[string]string) site {
	workspace := hostfs.Resolve(testenv.Tree(t, files)).Path
	s := site{t, Place{Workspace: workspace, RecordsDir: journal.RecordsDir(t.TempDir(), workspace)}}
	s.must(os.MkdirAll(s.RecordsDir, 0o700))
	return s
}

func (s site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s site) path(name string) string { return s.Workspace + "/" + name }

func (s site) read(name string) string {
	file, _ := held.ReadPath(s.path(name))
	return string(file.Data)
}

func (s site) hold(name, text string, adjust ...func(*held.Write)) {
	onHost, _ := held.ReadPath(s.path(name))
	write := &held.Write{Path: s.path(name), Base: onHost.Digest()}
	write.File = held.File{Mode: unix.S_IFREG | 0o644, Data: []byte(text)}
	for _, change := range adjust {
		change(write)
	}
	s.must(held.Open(s.RecordsDir).Put(write))
}

func (s site) open() *Review {
	r, err := Open(s.Place, nil)
	s.must(err)
	return r
}

func (s site) apply(r *Review) Outcome {
	outcome, err := r.Apply()
	s.must(err)
	return outcome
}

func (s site) wantFailure(outcome Outcome, why string) {
	s.Helper()
	if len(outcome.Done) > 0 || len(outcome.Failed) != 1 || !strings.Contains(outcome.Failed[0].Why, why) {
		s.Errorf("got %+v, want one failure with %q", outcome, why)
	}
}

func TestWhatWasShownIsApplied(t *testing.T) {
	s := newSite(t, map[string]string{".envrc": "old"})
	s.hold(".envrc", "shown")
	r := s.open()
	s.hold(".envrc", "swapped")
	s.apply(r)
	if got := s.read(".envrc"); got != "shown" {
		t.Errorf("applied %q", got)
	}
	if left := s.open().Items; len(left) != 1 || string(left[0].Data) != "swapped" || left[0].HostChanged() {
		t.Errorf("the later write is not held as a plain change: %+v", left)
	}
}

func TestDropSparesALaterWrite(t *testing.T) {
	s := newSite(t, nil)
	s.hold(".envrc", "shown")
	r := s.open()
	s.hold(".envrc", "later")
	outcome, err := r.Drop()
	s.must(err)
	s.wantFailure(outcome, "written it again")
	if len(s.open().Items) != 1 {
		t.Error("the later write is gone")
	}
}

func TestEditDuringTheReviewStays(t *testing.T) {
	s := newSite(t, map[string]string{".envrc": "old"})
	s.hold(".envrc", "new")
	r := s.open()
	s.must(os.WriteFile(s.path(".envrc"), []byte("mine"), 0o644))
	s.wantFailure(s.apply(r), "changed on the host")
	if got := s.read(".envrc"); got != "mine" {
		t.Errorf("the file has %q", got)
	}
}

func TestNoLinkIsFollowed(t *testing.T) {
	for _, name := range []string{".vscode/tasks.json", ".vscode/deep/tasks.json"} {
		s := newSite(t, nil)
		elsewhere := t.TempDir()
		s.hold(name, "new")
		r := s.open()
		s.must(os.Symlink(elsewhere, s.path(".vscode")))
		s.wantFailure(s.apply(r), "is a link")
		if entries, _ := os.ReadDir(elsewhere); len(entries) > 0 {
			t.Errorf("%s was written through the link", name)
		}
		s.must(os.Remove(s.path(".vscode")))
		s.apply(r)
		if s.read(name) != "new" {
			t.Errorf("%s is not applied even without the link", name)
		}
	}
}

func TestStandInsAreReplaced(t *testing.T) {
	s := newSite(t, nil)
	s.hold("linked", "new")
	s.hold("empty", "new", func(write *held.Write) { write.Mode |= unix.S_ISUID | 0o777 })
	s.must(os.Symlink("/run/cordon/../../dev/shm/.cordon-stand-in-1f", s.path("linked")))
	s.must(os.WriteFile(s.path("empty"), nil, 0o600))
	outcome := s.apply(s.open())
	if s.read("linked") != "new" || s.read("empty") != "new" {
		t.Errorf("got %+v", outcome)
	}
	if mode := hostfs.Lstat(s.path("empty")).Mode; mode != unix.S_IFREG|0o775 {
		t.Errorf("the mode is %o", mode)
	}
}

func TestHookSwappedAfterItWasShown(t *testing.T) {
	const before = "[core]\n\tbare = false\n"
	s := newSite(t, map[string]string{".git/config": before, ".git/HEAD": "ref: refs/heads/main\n", "x/pre-push": "a"})
	s.hold(".git/config", before+"\thooksPath = x\n", func(write *held.Write) {
		write.IsConfig, write.Config = true, []byte(before)
	})
	r := s.open()
	if hooks := r.Describe(r.Items[0]).Hooks; len(hooks) != 1 || hooks[0].Path != "x/pre-push" {
		t.Fatalf("shown: %+v", hooks)
	}
	s.must(os.WriteFile(s.path("x/pre-push"), []byte("b"), 0o755))
	s.wantFailure(s.apply(r), "hooks")
	if s.read(".git/config") != before {
		t.Error("the config has changed")
	}
	s.apply(s.open())
	if !strings.Contains(strings.ToLower(s.read(".git/config")), "hookspath = x") {
		t.Error("a second review does not apply it")
	}
}

func TestNothingIsHiddenUnannounced(t *testing.T) {
	token := "ghp_" + strings.Repeat("aB3", 12)
	for _, c := range []struct{ name, old, text, want string }{
		{".envrc", "", "echo a\rb\x1b[2K\n", `+echo a\rb\x1b[2K`},
		{".envrc", "a\n", "a\r\n", `+a\r`},
		{".envrc", "", "a\u3164b\ufe0f\n", `+a\u3164b\ufe0f`},
		{".envrc", "", "export T=" + token + "\n", "T=ghp_[hidden]"},
		{".env", "A=1\n", "A=" + token + "\n", "hidden, in line 1"},
		{".vscode/x.bin", "", "\x00\x01", "2 bytes of binary data"},
	} {
		s := newSite(t, map[string]string{c.name: c.old})
		s.hold(c.name, c.text)
		r := s.open()
		d := r.Describe(r.Items[0])
		shown := strings.Join(append(append(d.Diff, d.WouldRun...), d.Warnings...), "\n")
		if !strings.Contains(shown, c.want) || strings.Contains(shown, token) {
			t.Errorf("%q is shown as\n%s\nwant %q", c.text, shown, c.want)
		}
	}
}
