package layout

import (
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// addAgentHook gives a whole agent the program through which its hooks reach the supervisor.
func (p *planner) addAgentHook() error {
	if p.Launch == nil {
		return nil
	}
	script := "exit 0"
	if program := p.showOwnProgram(); program != "" {
		script = "exec " + printable.ShellWords(program, link.HookRole) + ` "$@"`
	} else {
		p.warn("the model is not told of blocks, as Cordon's own program cannot be shown on this backend")
	}
	p.addOwn(link.Mount{Op: link.File, Path: link.HookPath, Source: "#!/bin/sh\n" + script + "\n"})
	p.plan.Env[link.HookVariable] = link.HookPath
	return nil
}

// grantOwnProgram lets a whole agent run its hook on a backend with no mounts.
func (p *planner) grantOwnProgram() {
	if p.Launch != nil && p.shape.Unmounted {
		p.grantPath(ownProgram(), "Cordon, which the agent runs as a hook")
	}
}
