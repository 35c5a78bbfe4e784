package guardrules

import (
	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/commandrules"
)

// Compile is the value for guard.Features.CommandRules.
func Compile(commands link.Commands) guard.CommandRules {
	rules := commandrules.New(commands)
	return func(e guard.Exec) *guard.Denial {
		by := func(generation int) commandrules.Process { return commandrules.Process(e.By(generation)) }
		verdict := rules.Exec(commandrules.Exec{Path: e.Path, Real: e.Real, Argv: e.Argv, Dir: e.Dir, By: by})
		if verdict.Outcome != commandrules.Denied {
			return nil
		}
		return &guard.Denial{What: verdict.What, Hint: verdict.Hint}
	}
}
