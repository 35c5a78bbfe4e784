package formats

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// claudeKeys are what the sandbox block of Claude Code's settings has beyond srt's keys, or treats differently.
var claudeKeys = []foreignKey{
	{name: "enabled", treatment: irrelevant},                  // claudeSwitches reads it
	{name: "failIfUnavailable", treatment: irrelevant},        // likewise
	{name: "allowUnsandboxedCommands", treatment: irrelevant}, // likewise
	{name: "autoAllowBashIfSandboxed", treatment: irrelevant}, // it is about Claude Code's own prompts
	{name: "excludedCommands", key: policy.CommandsOutside},
	{name: "allowNestedUserNamespaces", treatment: unsupportedGrant},
	// These keep other files from granting more, which in Cordon only the administrator's config can.
	{name: "filesystem.allowManagedReadPathsOnly", treatment: unsupportedLimit},
	{name: "network.allowManagedDomainsOnly", treatment: unsupportedLimit},
	{name: "credentials", treatment: section},
	{name: "credentials.files", treatment: irrelevant},   // claudeCredentials reads it
	{name: "credentials.envVars", treatment: irrelevant}, // likewise
	{name: "credentials.allowPlaintextInject", treatment: unsupportedGrant},
	{name: "credentials.awsPairs", treatment: unsupportedGrant},
	{name: "credentials.sigv4", treatment: unsupportedGrant},
}

// isClaudeSettings also knows the settings that lack a sandbox block, so that the error can say so.
func isClaudeSettings(root *policy.Node) bool {
	has := func(key string) bool { return root.Get(key) != nil }
	isSrt := has("network") || has("filesystem")
	return has("sandbox") || (!isSrt && slices.ContainsFunc([]string{"permissions", "hooks", "env", "model"}, has))
}

// claude reads the sandbox block. The rest of the file is Claude Code's business.
func (r reader) claude(root *policy.Node) (*policy.File, error) {
	sandbox := root.Get("sandbox")
	if sandbox == nil {
		return nil, r.Errorf(root.Line, `there is no "sandbox" block, which is all that Cordon reads of these settings`)
	}
	for _, misplaced := range []*policy.Node{root.Get("network"), root.Get("filesystem")} {
		if misplaced != nil {
			return nil, r.Errorf(misplaced.Line, `%s has no effect here; move it into "sandbox"`, misplaced.Name)
		}
	}
	if err := r.Expect(sandbox, "sandbox", policy.TableKind); err != nil {
		return nil, err
	}
	r.Base.Workspace = r.claudeRoot()
	file := r.NewFile()
	r.dropExactCommands(&file.Layer, sandbox.Get("excludedCommands"))
	for _, name := range []string{"allowRead", "allowWrite", "denyRead", "denyWrite"} {
		respellPaths(sandbox.Get("filesystem", name), strings.HasPrefix(name, "deny"))
	}
	if err := r.translate(&file.Layer, slices.Concat(claudeKeys, srtKeys), "", sandbox); err != nil {
		return nil, err
	}
	file.ReopenGrants()
	if err := r.claudeSwitches(&file.Layer, sandbox); err != nil {
		return nil, err
	}
	r.warnOfPermissions(&file.Layer, root.Get("permissions", "deny"))
	return file, r.claudeCredentials(&file.Layer, sandbox.Get("credentials"))
}

// claudeRoot returns where relative paths start: at ~/.claude in the user's settings, and else at the project's root.
func (r reader) claudeRoot() string {
	dir := path.Dir(r.File)
	if !path.IsAbs(dir) {
		dir = path.Join(r.Base.Dir, dir)
	}
	switch {
	case dir == path.Join(r.Base.Home, ".claude"):
		return dir
	case path.Base(dir) == ".claude":
		return path.Dir(dir)
	}
	return r.Base.Workspace
}

// dropExactCommands removes the patterns that a rule of Cordon's would widen: any words may follow a rule's.
func (r reader) dropExactCommands(layer *policy.Layer, list *policy.Node) {
	if list == nil || list.Kind != policy.ListKind {
		return
	}
	list.Children = slices.DeleteFunc(list.Children, func(n *policy.Node) bool {
		isPrefix := strings.HasSuffix(n.Text, "*") && !strings.ContainsAny(n.Text, "?[{")
		if n.Kind != policy.StringKind || isPrefix {
			return false
		}
		layer.Warn(fmt.Sprintf("%s: excludedCommands: %.80q stays in the sandbox, as Cordon matches only a command's "+
			`first words; write them and then " *"`, r.Origin(n.Line), n.Text))
		return true
	})
}

// respellPaths escapes what is a glob only to Cordon. Brackets are both a name and a pattern to Claude Code, so a
// denial keeps both readings.
func respellPaths(list *policy.Node, isDenial bool) {
	if list == nil || list.Kind != policy.ListKind {
		return
	}
	for _, n := range list.Children {
		n.Text = strings.NewReplacer("{", `\{`, "}", `\}`).Replace(n.Text)
		pattern := *n
		n.Text = strings.NewReplacer("[", `\[`, "]", `\]`).Replace(n.Text)
		if _, err := path.Match(pattern.Text, ""); isDenial && err == nil && pattern.Text != n.Text {
			list.Children = append(list.Children, &pattern)
		}
	}
}

func (r reader) claudeSwitches(layer *policy.Layer, sandbox *policy.Node) error {
	for _, name := range []string{"enabled", "failIfUnavailable", "allowUnsandboxedCommands"} {
		n := sandbox.Get(name)
		if n == nil {
			continue
		}
		if err := r.Expect(n, name, policy.BoolKind); err != nil {
			return err
		}
		switch name + "=" + n.Text {
		case "enabled=false":
			layer.Warn(r.Origin(n.Line) + ": enabled = false is for Claude Code's own sandbox; Cordon's stays on")
		case "allowUnsandboxedCommands=true":
			layer.SetHint(unsandboxedHint)
		case "failIfUnavailable=true":
			noFallback := policy.Entry{Key: policy.Fallback, Text: "false", Origin: r.Origin(n.Line)}
			if err := layer.Add(r.Base, noFallback); err != nil {
				return err
			}
		}
	}
	return nil
}

// warnOfPermissions names the first denial that Claude Code would add to its sandbox.
func (r reader) warnOfPermissions(layer *policy.Layer, denials *policy.Node) {
	if denials == nil {
		return
	}
	for _, n := range denials.Children {
		if tool, _, _ := strings.Cut(n.Text, "("); tool != n.Text && slices.Contains(sandboxedTools, tool) {
			layer.Warn(fmt.Sprintf("%s: Cordon does not apply permissions.deny; repeat rules such as %.80q "+
				"in the sandbox block's denyRead, denyWrite or deniedDomains", r.Origin(n.Line), n.Text))
			return
		}
	}
}

var sandboxedTools = []string{"Read", "Edit", "WebFetch"}

// claudeCredentials hides each file. A variable needs nothing, as a command gets only those that it is given.
func (r reader) claudeCredentials(layer *policy.Layer, credentials *policy.Node) error {
	files := &policy.Node{Kind: policy.ListKind}
	for _, kind := range [][2]string{{"files", "path"}, {"envVars", "name"}} {
		list := credentials.Get(kind[0])
		if list == nil {
			continue
		}
		if err := r.Expect(list, "credentials."+kind[0], policy.ListKind); err != nil {
			return err
		}
		for _, entry := range list.Children {
			subject, mode := entry.Get(kind[1]), entry.Get("mode")
			if subject == nil || mode == nil || (mode.Text != "deny" && mode.Text != "mask") {
				const format = `each of credentials.%s needs a %s, and a mode of "deny" or "mask"`
				return r.Errorf(entry.Line, format, kind[0], kind[1])
			}
			if mode.Text == "mask" {
				layer.Warn(fmt.Sprintf("%s: %.80q is hidden, not masked; to let a command use it, see --credential",
					r.Origin(entry.Line), subject.Text))
			}
			if kind[0] == "files" {
				files.Children = append(files.Children, subject)
			}
		}
	}
	respellPaths(files, true)
	return r.AddValues(layer, policy.DenyRead, "credentials.files", files)
}
