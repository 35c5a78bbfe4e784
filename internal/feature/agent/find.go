package agent

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/agent/installed"
	"github.com/cordon/cordon/internal/feature/agent/published"
	"github.com/cordon/cordon/internal/feature/image"
	"github.com/cordon/cordon/internal/feature/program"
)

// findProgram starts l.Argv, and shows the sandbox what the program needs.
func (l *Launch) findProgram() error {
	a, p := l.agent, l.own.Policy
	a.Command[0] = l.values.text(a.Command[0])
	name := a.Command[0]
	isInImage := published.Of(name).Name != ""
	if isInImage && p.Walled() && p.Text(policy.Backend) == policy.Podman && p.IsDefault(policy.PodmanImage) {
		l.Argv = []string{image.Programs + name}
		return nil
	}
	_, found, err := a.Find(l.own)
	l.Argv, l.Absent = found.Argv, err
	if len(l.Argv) == 0 {
		l.Argv = []string{name}
	}
	for _, needed := range found.Needs {
		l.set(policy.Read, paths.Spell(needed, l.own.Workspace))
	}
	return nil
}

// Find returns the binary or script of the user's installed agent, and how to run it in a sandbox.
func (a *Agent) Find(c *config.Config) (file string, found installed.Program, err error) {
	wanted := installed.Wanted{Name: a.Command[0], Folders: a.Folders, Natives: published.Natives(a.program())}
	found, err = installed.Find(c, wanted)
	switch {
	case err == nil:
		return found.Argv[len(found.Argv)-1], found, nil
	case errors.Is(err, installed.ErrNoInterpreter):
		return "", found, err
	case errors.Is(err, program.ErrPlanted):
		return "", found, fmt.Errorf("%s: %w; install %s outside the workspace",
			a.Command[0], program.ErrPlanted, a.Title)
	case strings.Contains(a.program(), " "):
		return "", found, fmt.Errorf("%w; make each word an item of its own in agents.%s.command", err, a.Name)
	case strings.Contains(a.Command[0], "/"):
		return "", found, fmt.Errorf("%s: %w; mend agents.%s.command", a.Command[0], program.ErrAbsent, a.Name)
	case a.Package == "":
		return "", found, fmt.Errorf("%w; install it, or give its path in agents.%s.command", err, a.Name)
	}
	return "", found, fmt.Errorf("%w; install %s with `npm install -g %s`", err, a.Title, a.Package)
}
