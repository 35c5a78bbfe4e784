package formats

import (
	"bytes"
	"slices"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// openCodeKeys are what experimental.sandbox has beyond srt's keys.
var openCodeKeys = []foreignKey{
	{name: "enabled", treatment: irrelevant},                  // openCodeSwitches reads it
	{name: "allowUnsandboxedFallback", treatment: irrelevant}, // likewise
	{name: "excludedCommands", key: policy.CommandsOutside},
}

// openCodeDefaults stand in for each list that the file leaves out.
var openCodeDefaults = []struct {
	name string
	key  policy.Key
	text string
}{
	{"denyRead", policy.DenyRead, "~/.ssh"},
	{"allowWrite", policy.Write, "."},
	{"allowWrite", policy.Write, "/tmp"},
	{"denyWrite", policy.DenyWrite, ".env"},
}

const unsandboxedHint = "or ask the user to run it outside the sandbox"

// ParseOpenCode is the policy.Parser for OpenCode's config. It returns nil for a file with no experimental.sandbox.
func ParseOpenCode(name string, data []byte, base policy.Base, agent string) (*policy.File, error) {
	r := newReader(name, data, base, agent)
	if len(bytes.TrimSpace(r.Data)) == 0 {
		return nil, nil
	}
	root, err := r.parseJSON()
	if err != nil || root.Get("experimental", "sandbox") == nil {
		return nil, err
	}
	return r.openCode(root)
}

// openCode reads experimental.sandbox. The rest of the file is OpenCode's business.
func (r reader) openCode(root *policy.Node) (*policy.File, error) {
	sandbox := root.Get("experimental", "sandbox")
	if sandbox == nil {
		return nil, r.Errorf(root.Line,
			`there is no experimental.sandbox; add "experimental": {"sandbox": {}} for its defaults`)
	}
	if err := r.Expect(sandbox, "experimental.sandbox", policy.TableKind); err != nil {
		return nil, err
	}
	file := r.NewFile()
	if err := r.translate(&file.Layer, slices.Concat(openCodeKeys, srtKeys), "", sandbox); err != nil {
		return nil, err
	}
	if err := r.openCodeSwitches(&file.Layer, sandbox); err != nil {
		return nil, err
	}
	for _, implied := range openCodeDefaults {
		if sandbox.Get("filesystem", implied.name) != nil {
			continue
		}
		if err := r.addDefault(&file.Layer, implied.key, implied.text); err != nil {
			return nil, err
		}
	}
	return file, r.srtFilesystem(&file.Layer, sandbox, r.Base.Workspace)
}

// openCodeSwitches reads the two keys that have no direct counterpart in Cordon.
func (r reader) openCodeSwitches(layer *policy.Layer, sandbox *policy.Node) error {
	if fallback := sandbox.Get("allowUnsandboxedFallback"); fallback != nil {
		if err := r.Expect(fallback, fallback.Name, policy.BoolKind); err != nil {
			return err
		}
		if fallback.Text == "true" {
			layer.SetHint(unsandboxedHint)
		}
	}
	enabled := sandbox.Get("enabled")
	if enabled == nil {
		return nil
	}
	if err := r.Expect(enabled, enabled.Name, policy.BoolKind); err != nil {
		return err
	}
	mode := "enabled"
	if enabled.Text == "false" {
		mode = "disabled"
	}
	return layer.Add(r.Base, policy.Entry{Key: policy.Mode, Text: mode, Origin: r.Origin(enabled.Line)})
}
