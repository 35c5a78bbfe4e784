package advice

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// ending is a command that has ended. Each of its explain methods tells of one thing that the sandbox did to it.
type ending struct {
	sandbox
	supervisor.Ending
}

// ExplainEnd is the value for Supervisor.ExplainEnd. After a success it reads nothing, unless something was lost.
func ExplainEnd(in *supervisor.Sandbox, end supervisor.Ending) {
	e := ending{sandbox{in}, end}
	if e.Config().Launch == nil { // a whole agent leaves its own servers, and is no one job
		e.explainKilled()
	}
	if e.BackendName() == policy.None {
		return
	}
	e.explainPrivate()
	if e.hasFailed() || e.Request.Explain {
		e.explainFutileWrites()
		e.explainPorts()
		e.explainNamespaces()
	}
	if e.hasFailed() && !e.Request.Explain && e.Config().Launch == nil {
		e.explainUnseen()
	}
}

// hasFailed is false for a command that was told to end, or whose reader went away.
func (e ending) hasFailed() bool {
	const hangUp, interrupt, kill, brokenPipe, terminate = 129, 130, 137, 141, 143
	return !slices.Contains([]int{0, hangUp, interrupt, kill, brokenPipe, terminate}, e.Status)
}

func (e ending) warn(text string) { e.Warn(printable.Line(text)) }

// explainFutileWrites gives the blocks that Explain has put off.
func (e ending) explainFutileWrites() {
	for _, clue := range e.Clues.Of(link.FutileWrite) {
		if place, name, _ := strings.Cut(clue, "\x00"); path.IsAbs(place) && path.IsAbs(name) {
			e.Blocks.Add(e.grantableBlock("write", name, policy.Write, path.Clean(place)))
		}
	}
}

// explainKilled names the processes that ended with the sandbox.
func (e ending) explainKilled() {
	var names []string
	for _, line := range e.Clues.Of(link.LeftRunning) {
		if name := "`" + shortCommand(strings.Split(line, "\x00")) + "`"; !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) > 0 {
		e.warn("the end of the run killed " + listed(names) + "; to keep a process running, " +
			"start a sandbox with `cordon up` and run the command with `cordon exec`")
	}
}

// shortCommand drops whole words, as a part of a secret would not be redacted in the run's record.
func shortCommand(argv []string) string {
	const longest = 60
	text := printable.Short(path.Base(argv[0]), longest)
	for _, argument := range argv[1:] {
		word := printable.ShellWord(argument)
		if len(text)+len(word) >= longest {
			return text + " ..."
		}
		text += " " + word
	}
	return text
}

// mostListed is how many things of one kind a command is told of.
const mostListed = 5

func listed(names []string) string {
	if more := len(names) - mostListed; more > 0 {
		return strings.Join(names[:mostListed], ", ") + " and " + strconv.Itoa(more) + " more"
	}
	return strings.Join(names, ", ")
}
