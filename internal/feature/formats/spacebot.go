package formats

import (
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
)

var spacebotKeys = []foreignKey{
	{name: "mode", key: policy.Mode},
	{name: "writable_paths", key: policy.Write},
	{name: "passthrough_env", key: policy.EnvPass},
}

// spacebot reads one agent's [agents.sandbox], and any keys of Cordon's own
// beside it. The rest of the file is Spacebot's business.
func (r reader) spacebot() (*policy.File, error) {
	root, err := r.ParseTOML()
	if err != nil {
		return nil, err
	}
	file := r.NewFile()
	if err := r.AddOwnKeys(&file.Layer, root); err != nil {
		return nil, err
	}
	agent, err := r.spacebotAgent(root.Get("agents"))
	if err != nil {
		return nil, err
	}
	sandbox := agent.Get("sandbox")
	if sandbox == nil {
		return file, nil
	}
	if err := r.Expect(sandbox, "agents.sandbox", policy.TableKind); err != nil {
		return nil, err
	}
	return file, r.translate(&file.Layer, spacebotKeys, "", sandbox)
}

// spacebotAgent picks the agent that --agent names, else the only or the default one.
func (r reader) spacebotAgent(agents *policy.Node) (*policy.Node, error) {
	if agents.Kind == policy.TableKind {
		return agents, nil
	}
	textOf := func(n *policy.Node) string {
		if n == nil {
			return ""
		}
		return n.Text
	}
	var ids []string
	for _, agent := range agents.Children {
		id := textOf(agent.Get("id"))
		if r.Agent != "" && id == r.Agent {
			return agent, nil
		}
		if r.Agent == "" && (len(agents.Children) == 1 || textOf(agent.Get("default")) == "true") {
			return agent, nil
		}
		ids = append(ids, id)
	}
	return nil, r.Errorf(agents.Line, "choose one of this file's agents with --agent: %s", strings.Join(ids, ", "))
}
