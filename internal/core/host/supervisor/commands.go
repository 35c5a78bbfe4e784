package supervisor

import (
	"cmp"
	"errors"
	"strings"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/program"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/commandrules"
)

func (r Request) dir() string { return cmp.Or(r.Dir, r.Config.StartDir()) }

func (r Request) hasRules() bool { return !r.Own && r.Config.Policy.HasCommandRules() }

// refuse returns the failure of a command that a rule keeps from starting.
func (l *blockLog) refuse(block Block) error {
	l.force(block)
	return &Failure{Refused, &Refusal{block.Shown(l.extraHint)}}
}

// Refusal is a block that kept a command from starting.
type Refusal struct{ Block Block }

func (r *Refusal) Error() string { return r.Block.What + " is refused (" + r.Block.Hint + ")" }

func (r Request) script() string { return cmp.Or(r.Judged, r.Argv[len(r.Argv)-1]) }

// commands counts the sandbox's own folders as writable, where those have paths of the host's.
func (r *Run) commands() link.Commands {
	spec := r.Config.Commands()
	for _, rule := range r.plan.Rules {
		if r.traits.Unmounted && rule.Kind == link.Scratch {
			spec.Writable = append(spec.Writable, link.Rule{Path: rule.Path, Glob: "*"})
		}
	}
	return spec
}

// judge finds what is known to be denied. The guard judges the rest as it runs.
func (r *Run) judge(request Request) (block Block, denied bool) {
	if !request.hasRules() {
		return block, false
	} else if r.rules == nil {
		if r.rules = commandrules.New(r.commands()); r.walled() {
			r.rules.ShellHome = r.plan.Env["HOME"]
		}
	}
	var verdict commandrules.Verdict
	if request.IsScript {
		verdict = r.rules.Script(request.script(), request.dir())
	} else {
		verdict = r.rules.Argv(request.Argv, request.dir())
	}
	return Block{Category: "command", What: verdict.What, Hint: verdict.Hint}, verdict.Outcome == commandrules.Denied
}

// outside is a command that commands.outside takes out of the walls.
type outside struct {
	program string
	// search is its PATH, which holds nothing that a sandbox can write to.
	search string
}

// takeOutside makes the request one to run with no walls, if commands.outside covers it.
func (r *Request) takeOutside() (err error) {
	c := r.Config
	if r.Own || !c.Policy.Walled() || len(c.Policy.Entries(policy.CommandsOutside)) == 0 {
		return nil
	}
	stays := func(name, reason string) {
		r.OnWarning(name + " runs in the sandbox, despite commands.outside, as " + reason)
	}
	rules, argv := commandrules.New(c.Commands()), r.Argv
	if r.IsScript {
		var parts [][]string
		argv, parts = commandrules.Simple(r.script())
		for _, part := range parts {
			if rules.IsOutside(part, r.dir()) {
				stays(part[0], "that takes only one simple command, with literal words and no redirection")
				break
			}
		}
	}
	if len(argv) == 0 || !rules.IsOutside(argv, r.dir()) {
		return nil
	}
	finder := c.Programs()
	finder.Dir = r.dir()
	found, err := finder.Find(argv[0])
	switch {
	case errors.Is(err, program.ErrAbsent):
		return &Failure{NotFound, err}
	case err != nil:
		stays(argv[0], "a repository or a sandboxed command may have put it there")
	case len(r.Env) > 0:
		stays(argv[0], "the caller gave it variables")
	case r.Undoable:
		stays(argv[0], "--undoable needs the walls")
	case r.needsGuard() != "" || c.Origin != c.Workspace:
		stays(argv[0], cmp.Or(r.needsGuard(), "--worktree")+" needs the walls")
	default:
		r.Argv, r.IsScript, r.Judged, r.Reply, r.outside = argv, false, "", nil, &outside{found, strings.Join(finder.Dirs(), ":")}
	}
	return nil
}

// ShellArgv runs a string with bash, which is what agents write for, or else with sh.
func ShellArgv(script string) []string {
	const mayExecute = 1
	if syscall.Access("/bin/bash", mayExecute) != nil {
		return []string{"/bin/sh", "-c", "--", script}
	}
	return []string{"/bin/bash", "-c", "--", script}
}
