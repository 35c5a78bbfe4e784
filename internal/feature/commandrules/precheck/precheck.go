// Package precheck applies command rules on the host, before a command starts. It refuses what is known to be denied,
// and finds the commands that commands.outside takes out of the sandbox. Start with Rules.
package precheck

import (
	"cmp"
	"errors"
	"strings"

	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/commandrules"
	"github.com/cordon/cordon/internal/feature/program"
)

// Rules implements supervisor.CommandRules.
type Rules struct{}

// Compile returns a judge that denies only what is certain. The guard judges the rest at each exec.
func (Rules) Compile(spec link.Commands, shellHome string) supervisor.CommandJudge {
	rules := commandrules.New(spec)
	if shellHome != "" {
		rules.ShellHome = shellHome
	}
	return func(request supervisor.Request) (supervisor.Block, bool) {
		var verdict commandrules.Verdict
		if request.IsScript {
			verdict = rules.Script(request.Script(), request.WorkDir())
		} else {
			verdict = rules.Argv(request.Argv, request.WorkDir())
		}
		block := supervisor.Block{Category: "command", What: verdict.What, Hint: verdict.Hint}
		return block, verdict.Outcome == commandrules.Denied
	}
}

// FindOutside returns nil if the request is to stay in the sandbox. If commands.outside names its program all the
// same, the request is warned of the reason.
func (Rules) FindOutside(request supervisor.Request) (*supervisor.Outside, error) {
	argv := coveredArgv(request)
	if argv == nil {
		return nil, nil
	}
	c := request.Config
	finder := program.NewFinder(c)
	finder.Dir = request.WorkDir()
	found, err := finder.Find(argv[0])
	switch {
	case errors.Is(err, program.ErrAbsent):
		return nil, &supervisor.Failure{Status: supervisor.NotFound, Err: err}
	case err != nil:
		warnStays(request, argv[0], "a repository or a sandboxed command may have put it there")
	case len(request.Env) > 0:
		warnStays(request, argv[0], "the caller gave it variables")
	case request.Undoable:
		warnStays(request, argv[0], "--undoable needs the walls")
	case request.NeedsGuard() != "" || c.Origin != c.Workspace:
		warnStays(request, argv[0], cmp.Or(request.NeedsGuard(), "--worktree")+" needs the walls")
	default:
		return &supervisor.Outside{Argv: argv, Program: found, Path: strings.Join(finder.Dirs(), ":")}, nil
	}
	return nil, nil
}

// coveredArgv returns the request's words if it is one simple command that commands.outside covers, and else nil.
func coveredArgv(request supervisor.Request) []string {
	rules := commandrules.New(Spec(request.Config))
	argv := request.Argv
	if request.IsScript {
		var parts [][]string
		argv, parts = commandrules.Simple(request.Script())
		for _, part := range parts {
			if rules.IsOutside(part, request.WorkDir()) {
				warnStays(request, part[0], "that takes only one simple command, with literal words and no redirection")
				break
			}
		}
	}
	if len(argv) == 0 || !rules.IsOutside(argv, request.WorkDir()) {
		return nil
	}
	return argv
}

func warnStays(request supervisor.Request, program, reason string) {
	request.OnWarning(program + " runs in the sandbox, despite commands.outside, as " + reason)
}
