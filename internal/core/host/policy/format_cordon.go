package policy

import (
	"fmt"
	"slices"
	"strings"
)

// sections are the tables that group keys.
var sections = []string{"filesystem", "network", "env", "limits", "commands", "cooldown", "image", "podman", "microvm", "kubernetes"}

func (r reader) cordon(root *node) (*File, error) {
	file := r.newFile()
	for _, member := range root.children {
		var err error
		switch member.name {
		case "agents", "mcp":
			err = r.profiles(file, member)
		case Tools.String():
			err = r.misplacedTools(member)
		default:
			err = r.setting(&file.Layer, "", member)
		}
		if err != nil {
			return nil, err
		}
	}
	return file, nil
}

// profiles checks every [agents.NAME] or [mcp.NAME], and keeps the chosen one's.
func (r reader) profiles(file *File, group *node) error {
	if err := r.expect(group, group.name, tableKind); err != nil {
		return err
	}
	for _, profile := range group.children {
		if err := r.expect(profile, group.name+"."+profile.name, tableKind); err != nil {
			return err
		}
		layer := &Layer{}
		name, isServer := strings.CutPrefix(r.agent, MCPPrefix)
		if isAsked := name != "" && isServer == (group.name == "mcp"); isAsked && profile.name == name {
			layer = &file.Agent
		} else if isAsked && group.get(name) == nil && closest(name, []string{profile.name}) != "" {
			flag := map[bool]string{false: "--agent", true: "--name"}[isServer]
			file.warnings = append(file.warnings, fmt.Sprintf("%s: [%s.%s] does not apply to %s %s; is one misspelt?", r.origin(profile.line), group.name, profile.name, flag, name))
		}
		for _, member := range profile.children {
			if group.name != "mcp" && member.name == Tools.String() {
				return r.misplacedTools(member)
			} else if err := r.setting(layer, "", member); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r reader) misplacedTools(n *node) error {
	return r.errorf(n.line, "%s belongs to one MCP server; put it under [mcp.NAME]", Tools)
}

func (r reader) setting(layer *Layer, prefix string, n *node) error {
	name := prefix + n.name
	key, known := keyNamed(name)
	switch {
	case slices.Contains(sections, name):
		return r.members(name, n, func(member *node) error { return r.setting(layer, name+".", member) })
	case !known || strings.Contains(n.name, "."):
		return r.unknown(n, name, slices.Concat(keyNames(), sections, []string{"agents", "mcp"}))
	case key == Credentials:
		return r.members(name, n, func(member *node) error { return r.credential(layer, member) })
	case key == Rules:
		return r.members(name, n, func(member *node) error { return r.requestRules(layer, member) })
	case specs[key].shape == table:
		return r.members(name, n, func(member *node) error {
			if member.kind == tableKind {
				return r.errorf(member.line, "%s: put a name that holds a dot in quotes", name)
			}
			return r.value(layer, key, name, member.name, member)
		})
	case specs[key].class == allowlist && len(n.children) == 0:
		layer.emptied = append(layer.emptied, key)
	}
	return r.values(layer, key, name, n)
}

func (r reader) members(name string, table *node, each func(*node) error) error {
	if err := r.expect(table, name, tableKind); err != nil {
		return err
	}
	for _, member := range table.children {
		if err := each(member); err != nil {
			return err
		}
	}
	return nil
}

func (r reader) requestRules(layer *Layer, host *node) error {
	if host.kind == listKind && len(host.children) == 0 {
		return r.errorf(host.line, "%s: the list for %q is empty; to refuse a host, put it in network.deny", Rules, host.name)
	}
	return r.list(layer, Rules, Rules.String(), host.name, host)
}

// credential reads a [credentials.NAME] table.
func (r reader) credential(layer *Layer, table *node) error {
	fields := []string{"env", "hosts", "base_url_env", "always", "value", "header", "base_path"}
	name, c := "credentials."+table.name, newCredential(table.name)
	err := r.members(name, table, func(field *node) error {
		kind, items := stringKind, []*node{field}
		switch {
		case !slices.Contains(fields, field.name):
			return r.unknown(field, field.name, fields)
		case field.name == "always":
			kind = boolKind
		case field.name == "hosts":
			if err := r.expect(field, field.name, listKind); err != nil {
				return err
			}
			c.Hosts, items = nil, field.children
		}
		for _, item := range items {
			if err := r.expect(item, field.name, kind); err != nil {
				return err
			} else if err := c.set(field.name, item.text); err != nil {
				return r.errorf(item.line, "%s.%s: %v", name, field.name, err)
			}
		}
		return nil
	})
	entry := Entry{Key: Credentials, Name: table.name, Text: "on request", Origin: r.origin(table.line), value: c}
	if c.always {
		entry.Text = "always"
	}
	layer.entries = append(layer.entries, entry)
	return err
}
