package doctor

import (
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/app/wrap"
	"github.com/cordon/cordon/internal/assemble"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/agent"
	"github.com/cordon/cordon/internal/feature/trust"
)

func (e *exam) trust() {
	if e.workspace == "" {
		e.add("trust", Note, "this folder is no project; run this in one to check its config and its remotes")
		return
	}
	names, _ := config.Sources{Workspace: e.workspace}.ProjectNames(e.host) // another check reports a broken config
	files, err := trust.Open(e.host, e.workspace, append(names, agent.ProjectNames()...)...).Files()
	var pending []string
	for _, file := range files {
		if !file.Approved {
			pending = append(pending, file.Path)
		}
	}
	const mostShown = 10
	if len(pending) > mostShown {
		pending = append(pending[:mostShown], fmt.Sprintf("and %d more", len(pending)-mostShown))
	}
	switch {
	case err != nil:
		e.add("trust", Problem, "%v", err)
	case len(pending) > 0:
		e.add("trust", Problem, "not approved: %s; review that with `cordon trust`", strings.Join(pending, ", "))
	default:
		e.add("trust", OK, "no config that can run code is left to approve")
	}
}

// wrapper checks that an agent's calls will run in a sandbox.
func (e *exam) wrapper(name string) {
	in, err := wrap.Open(e.host, name)
	if err != nil {
		e.add(name, Note, "its wrapping was not checked: %v", err)
		return
	}
	if !in.IsMade() {
		const text = "its calls are not wrapped; run it with `cordon %s`, or wrap them with `cordon install %[1]s`"
		e.add(name, Note, text, name)
		return
	}
	faults := in.Faults(e.anyWorkspace())
	c, isOff, err := in.Load(wrap.Project(e.anyWorkspace()))
	switch {
	case err != nil:
		faults = append(faults, "each call fails: "+err.Error())
	case isOff:
		faults = append(faults, "the sandbox is off ("+c.Policy.Origin(policy.Mode)+"); run `cordon on`")
	default:
		found := assemble.Inspect(c)
		for _, problem := range found.Problems {
			faults = append(faults, "each call fails: "+problem.Error())
		}
		if found.Backend == policy.None {
			faults = append(faults, "its calls get no walls; `cordon policy --agent "+name+"` shows why")
		}
	}
	for _, fault := range faults {
		e.add(name, Problem, "%s", fault)
	}
	if len(faults) == 0 {
		e.add(name, OK, "its calls are wrapped")
	}
	if len(faults) == 0 && !in.CarriesTmp() {
		e.add(name, Note, "its calls do not see the files that it writes in /tmp; run `cordon install %s` again", name)
	}
}
