package policy

import (
	"fmt"
	"slices"
	"strings"
)

// sections are the tables that group keys.
var sections = []string{
	"filesystem", "network", "env", "limits", "commands", "cooldown", "image", "podman", "microvm", "kubernetes",
}

func (r Reader) ownFormat(root *Node) (*File, error) {
	file := r.NewFile()
	for _, member := range root.Children {
		var err error
		switch member.Name {
		case "agents", "mcp":
			err = r.addProfiles(file, member)
		case Tools.String():
			err = r.misplacedTools(member)
		default:
			err = r.addSetting(&file.Layer, "", member)
		}
		if err != nil {
			return nil, err
		}
	}
	return file, nil
}

// AddOwnKeys adds the keys and sections of Cordon's format from the top of another tool's file, and skips the rest.
func (r Reader) AddOwnKeys(layer *Layer, root *Node) error {
	for _, member := range root.Children {
		_, isKey := keyNamed(member.Name)
		if !isKey && !slices.Contains(sections, member.Name) {
			continue
		}
		if err := r.addSetting(layer, "", member); err != nil {
			return err
		}
	}
	return nil
}

// addProfiles checks every [agents.NAME] or [mcp.NAME] section, and keeps the one that r.Agent names.
func (r Reader) addProfiles(file *File, group *Node) error {
	name, isServer := strings.CutPrefix(r.Agent, MCPPrefix)
	isAskedGroup := name != "" && isServer == (group.Name == "mcp")
	flag := "--agent"
	if isServer {
		flag = "--name"
	}
	return r.EachMember(group.Name, group, func(profile *Node) error {
		layer := &Layer{}
		switch {
		case isAskedGroup && profile.Name == name:
			layer = &file.Agent
		case isAskedGroup && group.Get(name) == nil && closest(name, []string{profile.Name}) != "":
			file.Warn(fmt.Sprintf("%s: [%s.%s] does not apply to %s %s; is one misspelt?",
				r.Origin(profile.Line), group.Name, profile.Name, flag, name))
		}
		return r.EachMember(group.Name+"."+profile.Name, profile, func(member *Node) error {
			settings := slices.Concat(keyNames(), sections)
			switch {
			case group.Name != "mcp" && member.Name == Tools.String():
				return r.misplacedTools(member)
			case group.Name == "mcp" || slices.Contains(settings, member.Name):
				return r.addSetting(layer, "", member)
			case !slices.Contains(ProfileKeys, member.Name):
				return r.UnknownKey(member, member.Name, slices.Concat(settings, ProfileKeys))
			case layer == &file.Agent:
				file.Profile.Members = append(file.Profile.Members, member)
			}
			return file.Profile.noteProject(member)
		})
	})
}

func (r Reader) misplacedTools(n *Node) error {
	return r.Errorf(n.Line, "%s belongs to one MCP server; put it under [mcp.NAME]", Tools)
}

// addSetting adds a key or a whole section. prefix is "", or the enclosing section's name and a dot.
func (r Reader) addSetting(layer *Layer, prefix string, n *Node) error {
	name := prefix + n.Name
	key, known := keyNamed(name)
	switch {
	case slices.Contains(sections, name):
		return r.EachMember(name, n, func(member *Node) error { return r.addSetting(layer, name+".", member) })
	case !known || strings.Contains(n.Name, "."):
		return r.UnknownKey(n, name, slices.Concat(keyNames(), sections, []string{"agents", "mcp"}))
	case key == Credentials:
		return r.EachMember(name, n, func(member *Node) error { return r.addCredential(layer, member) })
	case key == Rules:
		return r.EachMember(name, n, func(member *Node) error { return r.addRequestRules(layer, member) })
	case specs[key].shape == table:
		return r.EachMember(name, n, func(member *Node) error {
			if member.Kind == TableKind {
				return r.Errorf(member.Line, "%s: put a name that holds a dot in quotes", name)
			}
			return r.addValue(layer, key, name, member.Name, member)
		})
	case specs[key].class == allowlist && len(n.Children) == 0:
		layer.Replace(key)
	}
	return r.AddValues(layer, key, name, n)
}

func (r Reader) addRequestRules(layer *Layer, host *Node) error {
	if host.Kind == ListKind && len(host.Children) == 0 {
		return r.Errorf(host.Line, "%s: the list for %q is empty; to refuse a host, put it in network.deny",
			Rules, host.Name)
	}
	return r.addList(layer, Rules, Rules.String(), host.Name, host)
}

// addCredential reads a [credentials.NAME] table.
func (r Reader) addCredential(layer *Layer, table *Node) error {
	fields := []string{"env", "hosts", "base_url_env", "always", "value", "header", "base_path"}
	name := "credentials." + table.Name
	c := newCredential(table.Name)
	err := r.EachMember(name, table, func(field *Node) error {
		kind := StringKind
		items := []*Node{field}
		switch {
		case !slices.Contains(fields, field.Name):
			return r.UnknownKey(field, field.Name, fields)
		case field.Name == "always":
			kind = BoolKind
		case field.Name == "hosts":
			if err := r.Expect(field, field.Name, ListKind); err != nil {
				return err
			}
			c.Hosts = nil // the list replaces a built-in credential's
			items = field.Children
		}
		for _, item := range items {
			if err := r.Expect(item, field.Name, kind); err != nil {
				return err
			}
			if err := c.set(field.Name, item.Text); err != nil {
				return r.Errorf(item.Line, "%s.%s: %v", name, field.Name, err)
			}
		}
		return nil
	})
	entry := Entry{Key: Credentials, Name: table.Name, Text: "on request", Origin: r.Origin(table.Line), value: c}
	if c.always {
		entry.Text = "always"
	}
	layer.entries = append(layer.entries, entry)
	return err
}
