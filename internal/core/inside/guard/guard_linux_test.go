package guard_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/commandrules/guardrules"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestFeatureThatIsNotConnectedIsRefused(t *testing.T) {
	for name, options := range map[string]guard.Options{
		"command rules": {GuardSpec: link.GuardSpec{Commands: link.Commands{Rules: []link.CommandRule{{}}}}},
		"undo":          {GuardSpec: link.GuardSpec{Saves: link.SavesMost}},
		"no namespaces": {NoNamespaces: &guard.NoNamespaces{}},
	} {
		if options.Validate() == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestWriteFailsWhileAnotherRunKeepsTheLock(t *testing.T) {
	s := newSandbox(t, nil)
	s.options.Timeout = 10 * time.Millisecond
	other := s.openOnHost(s.records)
	s.must(unix.Flock(other, unix.LOCK_EX))
	s.open(unix.ETIMEDOUT, "file", create)
	s.call(unix.ETIMEDOUT, unix.SYS_MKDIRAT, cwd, "dir", 0o777)
	s.wantFiles("file", absent, "dir", absent)

	s.must(unix.Flock(other, unix.LOCK_UN))
	s.open(ok, "file", create)
	s.must(unix.Flock(other, unix.LOCK_EX|unix.LOCK_NB)) // the guard has let go before it answers
}

// recorder is an Undo that notes what each file held when it was told of a change.
type recorder struct {
	guard.Undo
	mu    sync.Mutex
	saved []string
	fault error
}

func (r *recorder) Before(name string, _ hostfs.Info, _ guard.Change) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if data, _ := os.ReadFile(name); len(data) > 0 {
		r.saved = append(r.saved, string(data))
	}
	return r.fault
}

func (r *recorder) BeforeMove(name, _ string, info hostfs.Info) error {
	return r.Before(name, info, guard.Move)
}

func (r *recorder) After(guard.Result) {}

func (r *recorder) Close() {}

func (s *sandbox) useUndo(undo guard.Undo) {
	s.options.Saves = link.SavesMost
	s.options.Features.Undo = func(guard.UndoOptions) guard.Undo { return undo }
}

func TestUndoHearsOfEachChangeFirst(t *testing.T) {
	s := newSandbox(t, map[string]string{"a": "a", "b": "b", "c": "c", "d": "d", "e": "e", "dir/f": "f"})
	undo := new(recorder)
	s.useUndo(undo)
	s.sh("echo > a; rm b; chmod 600 c; mv d e; mv dir moved")
	s.finish()
	if want := strings.Split("abcdef", ""); !slices.Equal(undo.saved, want) {
		t.Errorf("saved %q, want %q", undo.saved, want)
	}
}

func TestWhatCannotBeSavedDoesNotChange(t *testing.T) {
	for fault, want := range map[error]unix.Errno{unix.ENOSPC: unix.ENOSPC, errors.New("no errno"): unix.EIO} {
		t.Run(fault.Error(), func(t *testing.T) {
			s := newSandbox(t, map[string]string{"file": "old"})
			s.useUndo(&recorder{fault: fault})
			s.open(want, "file", unix.O_WRONLY|unix.O_TRUNC)
			s.open(want, "new", create)
			s.call(want, unix.SYS_UNLINKAT, cwd, "file", 0)
			s.call(want, unix.SYS_FCHMODAT, cwd, "file", 0o600)
			s.rename(want, "file", "moved", 0)
			s.wantFiles("file", "old", "new", absent)
			s.wantMode("file", 0o755)
			s.wantReported(link.DeniedWrite, "file", "new")
		})
	}
}

func TestCommandRulesJudgeEachExec(t *testing.T) {
	s := newSandbox(t, nil)
	s.options.Commands = link.Commands{
		Rules: []link.CommandRule{{List: link.DenyList, Text: "touch denied"}}, Workspace: s.dir,
	}
	s.options.Features.CommandRules = guardrules.Compile
	s.sh("touch allowed; if touch denied; then exit 1; fi")
	s.wantFiles("allowed", "", "denied", absent)
	if s.guard.JudgeFirstExec("/bin/touch", []string{"touch", "denied"}, s.dir) == nil {
		t.Error("the first program is not held to the rules")
	}
}

func TestExplainReportsWhatTheSandboxLacks(t *testing.T) {
	missing := testenv.Tree(t, nil) + "/missing"
	s := newSandbox(t, nil)
	s.options.Explain = true
	s.open(unix.ENOENT, missing, unix.O_RDONLY)
	s.open(unix.ENOENT, "own", unix.O_RDONLY)
	got := s.sent(func(m *link.Message) bool { return m.RefusedKind() == link.Unreadable })
	if !slices.Contains(got, missing) || slices.Contains(got, "own") {
		t.Errorf("reported %q", got)
	}
}

func TestCallsLeaveNoDescriptorOpen(t *testing.T) {
	s := newSandbox(t, map[string]string{"dir/file": "", "link": "->dir"})
	openFiles := func() int {
		s.call(ok, unix.SYS_CLOSE, s.open(ok, "link/../dir/file", unix.O_WRONLY))
		s.open(unix.EACCES, "link/cordon.toml", create)
		s.call(ok, unix.SYS_CLOSE, s.open(ok, "link/.envrc", create))
		s.call(ok, unix.SYS_FCHMODAT, cwd, "link/file", 0o644)
		entries, _ := os.ReadDir("/proc/self/fd")
		return len(entries)
	}
	// An earlier test's listener may close meanwhile.
	if first, second := openFiles(), openFiles(); second > first {
		t.Errorf("init had %d descriptors, and then %d", first, second)
	}
}
