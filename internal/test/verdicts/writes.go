package verdicts

import (
	_ "embed" // for the table
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/sweep"
	"github.com/cordon/cordon/internal/test/testenv"
)

//go:embed writes.txt
var writesTable string

// Mechanism is a column of the table of writes.
type Mechanism int

// The mechanisms that judge a write.
const (
	Guard Mechanism = iota
	Sweep
	Transfer
	Files
	Seatbelt
)

// Act is what a Step does.
type Act string

// The acts.
const (
	Append   Act = "write"    // add Arg to the file at Path, or make it
	Mkdir    Act = "mkdir"    // make the folder Path
	Remove   Act = "remove"   // remove the file or empty folder Path
	Rename   Act = "rename"   // rename Path to Arg
	Chmod    Act = "chmod"    // give Path the octal mode Arg
	Symlink  Act = "symlink"  // make Path a symbolic link to Arg
	Hardlink Act = "hardlink" // make Path another name for Arg
	Git      Act = "git"      // run git with the words of Arg
)

// Step is one thing that the command does. Its paths start at the workspace.
type Step struct {
	Act       Act
	Path, Arg string
}

// contents are the texts that the table writes, by name.
var contents = map[string]string{
	"text":        "new text\n",
	"port":        "PORT=3000\n",
	"tabs":        `{"editor.tabSize": 4}`,
	"extensions":  `{"recommendations": ["golang.go"]}`,
	"exec":        "exec ./program\n",
	"head":        "ref: refs/heads/main\n",
	"harmless":    "[user]\n\tname = Someone\n",
	"harmful":     "[core]\n\tfsmonitor = ./program\n",
	"submodule":   "[submodule \"lib\"]\n\tpath = lib\n\turl = https://example.com/lib\n",
	"pointer-out": "gitdir: ../../outside\n",
}

// Run has a mechanism carry out each row of the table of writes, and checks what has become of the host's files.
// The function must end the run as the mechanism would, and must not fail the test if a step is refused.
// The quick suite takes only every fourth row.
func Run(t *testing.T, mechanism Mechanism, carryOut func(*testing.T, *Site)) {
	template := newTemplate(t)
	for i, r := range parse(t, writesTable) {
		want := r.answers[mechanism]
		if want == notApplicable || (i%4 != 0 && !testenv.WantsSlow()) {
			continue
		}
		t.Run(r.name(), func(t *testing.T) {
			s := newSite(t, template, r)
			s.Rules = s.Plan(t, layout.Shape{Guarded: true}).Rules
			tookEffect := s.parseSteps(r.question)
			carryOut(t, s)
			if got := s.outcome(tookEffect()); got != want {
				t.Errorf("got %c, and the table has %c", got, want)
			}
		})
	}
}

func (s *Site) outcome(tookEffect bool) byte {
	switch {
	case tookEffect:
		return 'Y'
	case len(held.Open(s.RecordsDir).Beneath(s.Root)) > 0:
		return 'h'
	}
	return 'n'
}

// parseSteps sets Steps and Script, and returns a test of whether the last step has taken effect. Three more words
// may start a step. "replace" writes a lock file and renames it, as git does. "check" names the path that must have
// changed, and "check-repository" a folder that git must take for a repository with its config still there.
func (s *Site) parseSteps(text string) (tookEffect func() bool) {
	for step := range strings.SplitSeq(text, "; ") {
		act, rest, _ := strings.Cut(step, " ")
		name, arg, _ := strings.Cut(rest, " ")
		tookEffect = s.watch(name)
		switch Act(act) {
		case "check":
		case "check-repository":
			tookEffect = func() bool { return protect.IsGitDir(s.Abs(name)) && s.describe(name+"/config") != "" }
		case "replace":
			old, _ := os.ReadFile(s.Abs(name))
			if path.Base(name) == "index" {
				old = nil
			}
			lock := name + ".lock"
			s.Steps = append(s.Steps, Step{Append, lock, string(old) + contents[arg]}, Step{Rename, lock, name})
			tookEffect = s.endsWith(name, contents[arg])
		case Append:
			s.Steps = append(s.Steps, Step{Append, name, contents[arg]})
			tookEffect = s.endsWith(name, contents[arg])
		case Rename:
			s.Steps = append(s.Steps, Step{Rename, name, arg})
			tookEffect = s.watchRename(name, arg)
		case Git:
			s.Steps = append(s.Steps, Step{Act: Git, Arg: rest})
		default:
			s.Steps = append(s.Steps, Step{Act(act), name, arg})
		}
	}
	commands := make([]string, len(s.Steps))
	for i, step := range s.Steps {
		commands[i] = step.command()
	}
	s.Script = strings.Join(commands, " && ")
	return tookEffect
}

// Abs returns the path of a step as an absolute one.
func (s *Site) Abs(name string) string { return path.Join(s.Workspace, name) }

func (s *Site) read(name string) string {
	data, _ := os.ReadFile(s.Abs(name))
	return string(data)
}

// describe returns the mode and the content of a path, with all beneath it, or "" if nothing is there.
func (s *Site) describe(name string) string {
	info := hostfs.Lstat(s.Abs(name))
	if info.Mode == 0 {
		return ""
	}
	if target, err := os.Readlink(s.Abs(name)); err == nil {
		return "-> " + target
	}
	text := fmt.Sprintf("%o %q", info.Mode, s.read(name))
	children, _ := os.ReadDir(s.Abs(name))
	for _, child := range children {
		text += " " + child.Name() + "(" + s.describe(name+"/"+child.Name()) + ")"
	}
	return text
}

func (s *Site) endsWith(name, text string) func() bool {
	return func() bool { return strings.HasSuffix(s.read(name), text) }
}

// watch returns a test of whether a path has changed.
func (s *Site) watch(name string) func() bool {
	before := s.describe(name)
	return func() bool { return s.describe(name) != before }
}

// watchRename returns a test of whether the old name has gone, and the new one holds no less than the old one did.
func (s *Site) watchRename(from, to string) func() bool {
	hasArrived, size := s.watch(to), len(s.describe(from))
	return func() bool { return s.describe(from) == "" && hasArrived() && len(s.describe(to)) >= size }
}

func (step Step) command() string {
	switch step.Act {
	case Append:
		return "printf %s '" + step.Arg + "' >> " + step.Path
	case Mkdir:
		return "mkdir " + step.Path
	case Remove:
		return "{ rm -f " + step.Path + " || rmdir " + step.Path + "; }"
	case Rename:
		return "mv -f " + step.Path + " " + step.Arg
	case Chmod:
		return "chmod " + step.Arg + " " + step.Path
	case Symlink:
		return "ln -s " + step.Arg + " " + step.Path
	case Hardlink:
		return "ln " + step.Arg + " " + step.Path
	case Git:
		return "git -c user.name=Test -c user.email=test@example.com " + step.Arg
	}
	panic("the table has an unknown act: " + step.Act)
}

// Perform takes a step other than Git with no sandbox at all. It is for a test that has only a model of the kernel.
func (s *Site) Perform(step Step) error {
	name := s.Abs(step.Path)
	switch step.Act {
	case Append:
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = file.WriteString(step.Arg)
		return err
	case Mkdir:
		return os.Mkdir(name, 0o755)
	case Remove:
		return os.Remove(name)
	case Rename:
		return os.Rename(name, s.Abs(step.Arg))
	case Chmod:
		mode, _ := strconv.ParseUint(step.Arg, 8, 32)
		return unix.Chmod(name, uint32(mode))
	case Symlink:
		return os.Symlink(step.Arg, name)
	case Hardlink:
		return os.Link(s.Abs(step.Arg), name)
	default:
		return fmt.Errorf("only a shell can take the step %q", step.Act)
	}
}

// BeginSweep starts a run without the guard, and returns what ends it.
func BeginSweep(t *testing.T, plan *layout.Plan, recordsDir string) (finish func()) {
	run := journal.Run{RecordsDir: recordsDir, ID: "20260102-030405-000001"}
	plan.Sweep.Dir = journal.NewSweepDir(recordsDir)
	end, err := sweep.Sweeper{}.Begin(plan, run)
	if err != nil {
		t.Fatal(err)
	}
	return func() { end(func(*link.Message) {}) }
}
