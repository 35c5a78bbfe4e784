package policy

import (
	"slices"
	"strings"
)

var spacebotKeys = []foreignKey{
	{name: "mode", key: Mode},
	{name: "writable_paths", key: Write},
	{name: "passthrough_env", key: EnvPass},
}

// isSpacebot reports whether the file has [[agents]] or [agents.sandbox].
func isSpacebot(root *node) bool {
	agents := root.get("agents")
	return agents != nil && (agents.kind == listKind || agents.get("sandbox") != nil)
}

// spacebot reads one agent's [agents.sandbox], and any keys of Cordon's own
// beside it. The rest of the file is Spacebot's business.
func (r reader) spacebot(root *node) (*File, error) {
	file := r.newFile()
	for _, member := range root.children {
		if _, ours := keyNamed(member.name); ours || slices.Contains(sections, member.name) {
			if err := r.setting(&file.Layer, "", member); err != nil {
				return nil, err
			}
		}
	}
	agent, err := r.spacebotAgent(root.get("agents"))
	if err != nil {
		return nil, err
	}
	sandbox := agent.get("sandbox")
	if sandbox == nil {
		return file, nil
	}
	if err := r.expect(sandbox, "agents.sandbox", tableKind); err != nil {
		return nil, err
	}
	return file, r.foreign(&file.Layer, spacebotKeys, "", sandbox)
}

// spacebotAgent picks the agent that --agent names, else the only or the default one.
func (r reader) spacebotAgent(agents *node) (*node, error) {
	if agents.kind == tableKind {
		return agents, nil
	}
	textOf := func(n *node) string {
		if n == nil {
			return ""
		}
		return n.text
	}
	var ids []string
	for _, agent := range agents.children {
		id := textOf(agent.get("id"))
		if r.agent != "" && id == r.agent {
			return agent, nil
		}
		if r.agent == "" && (len(agents.children) == 1 || textOf(agent.get("default")) == "true") {
			return agent, nil
		}
		ids = append(ids, id)
	}
	return nil, r.errorf(agents.line, "choose one of this file's agents with --agent: %s", strings.Join(ids, ", "))
}
