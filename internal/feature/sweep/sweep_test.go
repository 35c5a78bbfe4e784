package sweep

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/test/testenv"
)

// site is a repository whose runs are planned as on macOS. Nothing confines them, so a script stands for the command.
type site struct {
	*testing.T
	root, workspace string
	config          *config.Config
	// said has the last sweep's messages, one on each line.
	said string
}

const history = `
	git init -q -b main --template= .; mkdir .vscode .claude
	echo old | tee .vscode/tasks.json .envrc > .claude/settings.json; git add .; git commit -qm old
	git switch -qc changed; echo new | tee .envrc > .vscode/tasks.json; git commit -qam changed
	git switch -qc added main; mkdir .idea; echo new > .idea/a; git add .; git commit -qm added
	git switch -qc removed main; git rm -qr .claude; git commit -qm removed
	git switch -q main`

// refusedSwitch leaves what `git switch` does when it can write no file.
const refusedSwitch = `refused_switch() {
	git read-tree "$1"; git symbolic-ref -m "checkout: moving to $1" HEAD "refs/heads/$1"
}
`

func newSite(t *testing.T) *site {
	testenv.Need(t, "git")
	root := testenv.Tree(t, map[string]string{"ws/": "", "home/": ""})
	s := &site{T: t, root: root, workspace: root + "/ws"}
	s.shell(history)
	var err error
	s.config, err = config.Sources{Workspace: s.workspace}.Load(config.Host{Dir: s.workspace, Home: root + "/home"})
	if err == nil {
		err = os.MkdirAll(s.config.RecordsDir(), 0o700)
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *site) shell(script string) string {
	return strings.TrimSpace(testenv.Shell(s, s.workspace, refusedSwitch+script))
}

func (s *site) hear(m *link.Message) { s.said += m.Text + " " + m.Hint + "\n" }

func (s *site) begin(id string) (run journal.Run, finish func()) {
	run = journal.Run{RecordsDir: s.config.RecordsDir(), ID: "20260102-030405-00000" + id}
	shape := layout.Shape{Unmounted: true, Scratch: s.root + "/scratch", SweepDir: journal.NewSweepDir(run.RecordsDir)}
	plan, err := layout.New(s.config, shape, layout.Secrets{})
	if err != nil {
		s.Fatal(err)
	}
	end, err := Sweeper{}.Begin(plan, run)
	if err != nil {
		s.Fatal(err)
	}
	return run, func() {
		s.said = ""
		end(s.hear)
	}
}

func (s *site) run(script string) {
	_, finish := s.begin("1")
	s.shell(script)
	finish()
}

// expect compares the output of a script on the host.
func (s *site) expect(script, want string) {
	s.Helper()
	if got := s.shell(script); got != want {
		s.Errorf("%s: got %q, want %q; the sweep said %q", script, got, want, s.said)
	}
}

// expectSaid takes "" for silence.
func (s *site) expectSaid(want string) {
	s.Helper()
	if !strings.Contains(s.said, want) || (want == "" && s.said != "") {
		s.Errorf("the sweep said %q, want %q", s.said, want)
	}
}

func (s *site) expectHeld(name, want string) {
	s.Helper()
	if w := held.Open(s.config.RecordsDir()).Get(s.workspace + "/" + name); w == nil || string(w.Data) != want {
		s.Errorf("%s: %+v is held, want %q", name, w, want)
	}
}

func TestTheInertFileIsJudgedInAShieldedFolder(t *testing.T) {
	s := newSite(t)
	s.run("echo planted > .vscode/extensions.json; echo mine > .vscode/launch.json")
	s.expectHeld(".vscode/extensions.json", "planted\n")
	s.expect("ls .vscode", "launch.json\ntasks.json") // only the user can have written that
}

func TestAnotherRunsWriteDoesNotUnshieldTheFolder(t *testing.T) {
	s := newSite(t)
	s.shell("echo mine > .vscode/launch.json")
	_, finishFirst := s.begin("1")
	s.shell("echo planted > .vscode/extensions.json")
	_, finishSecond := s.begin("2")
	finishSecond()
	finishFirst()
	s.expect("ls .vscode", "launch.json\ntasks.json")
}

func TestAFolderOfHooksCannotBecomeAWorkTree(t *testing.T) {
	s := newSite(t)
	s.shell("echo x > pre-commit; git add .; git commit -qm x; mkdir hooks; git config core.hooksPath hooks")
	s.run("echo 'gitdir: ../.git' > hooks/.git; git -C hooks checkout HEAD -- pre-commit")
	s.expect("ls -A hooks", "")
}

func TestAFolderThatCannotBeSearchedIsNamed(t *testing.T) {
	s := newSite(t)
	_, finish := s.begin("1")
	s.shell("mkdir -p " + strings.Repeat("a/", 100))
	// Root can list any folder, but not without a descriptor.
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 64, Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	finish()
	_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
	s.expectSaid("cannot search a/a/")
}
