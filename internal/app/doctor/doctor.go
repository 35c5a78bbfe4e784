// Package doctor serves `cordon doctor`: it looks for what weakens Cordon on this host. It changes no file of the
// user's, and shows no secret. Start at Examine.
package doctor

import (
	"cmp"
	"fmt"

	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/app/wrap"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// The values of Finding.Level. Only a problem fails the check.
const (
	OK      = "ok"
	Note    = "note"
	Problem = "problem"
)

// Finding is one line of the check. Its text is safe to print.
type Finding struct {
	Topic string `json:"topic"`
	Level string `json:"level"`
	// Text says what was found, and then how to mend it.
	Text string `json:"text"`
}

// exam is one check in progress. Each of its methods adds the findings on one topic.
type exam struct {
	host config.Host
	// workspace is "" in a folder that cannot be one.
	workspace string
	findings  []Finding
}

// Examine looks at the host and at a workspace, or with "" at the current one.
func Examine(workspace string) ([]Finding, error) {
	host, err := config.CurrentHost("")
	if err != nil {
		return nil, err
	}
	found, err := config.FindWorkspace(host, workspace)
	if err != nil && workspace != "" {
		return nil, err
	}
	e := &exam{host: host, workspace: found}
	if err != nil {
		e.add("workspace", Problem, "%v", err)
	}
	e.backends()
	e.variables()
	e.remotes()
	e.trust()
	e.held()
	for _, name := range wrap.Agents {
		e.wrapper(name)
	}
	return e.findings, nil
}

func (e *exam) add(topic, level, format string, args ...any) {
	e.findings = append(e.findings, Finding{topic, level, printable.Line(fmt.Sprintf(format, args...))})
}

// anyWorkspace falls back to the current directory, so that the checks of the host work outside a project too.
func (e *exam) anyWorkspace() string { return cmp.Or(e.workspace, e.host.Dir) }

// load returns the config that a command would have here, for an agent or with "" for none.
func (e *exam) load(agentName string) (*config.Config, error) {
	return settings.Load(e.host, config.Sources{Workspace: e.anyWorkspace(), Agent: agentName})
}
