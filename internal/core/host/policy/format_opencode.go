package policy

import (
	"bytes"
	"slices"
)

// openCodeKeys are what experimental.sandbox has beyond srt's keys.
var openCodeKeys = []foreignKey{
	{name: "enabled", treatment: immaterial},                  // read by openCode
	{name: "allowUnsandboxedFallback", treatment: immaterial}, // likewise
	{name: "excludedCommands", key: CommandsOutside},
}

// openCodeDefaults stand in for each list that the file leaves out.
var openCodeDefaults = []struct {
	name string
	key  Key
	text string
}{
	{"denyRead", DenyRead, "~/.ssh"},
	{"allowWrite", Write, "."},
	{"allowWrite", Write, "/tmp"},
	{"denyWrite", DenyWrite, ".env"},
}

const unsandboxedHint = "or ask the user to run it outside the sandbox"

// ParseOpenCode returns nil for a file with no experimental.sandbox.
func ParseOpenCode(name string, data []byte, base Base, agent string) (*File, error) {
	r := reader{newDocument(name, data), base, agent}
	if len(bytes.TrimSpace(r.data)) == 0 {
		return nil, nil
	}
	root, err := r.parseJSON()
	if err != nil || root.get("experimental", "sandbox") == nil {
		return nil, err
	}
	return r.openCode(root)
}

// openCode reads experimental.sandbox. The rest of the file is OpenCode's business.
func (r reader) openCode(root *node) (*File, error) {
	sandbox := root.get("experimental", "sandbox")
	if sandbox == nil {
		return nil, r.errorf(root.line, `there is no experimental.sandbox; add "experimental": {"sandbox": {}} for its defaults`)
	}
	if err := r.expect(sandbox, "experimental.sandbox", tableKind); err != nil {
		return nil, err
	}
	file := r.newFile()
	if err := r.foreign(&file.Layer, slices.Concat(openCodeKeys, srtKeys), "", sandbox); err != nil {
		return nil, err
	}
	if err := r.openCodeSwitches(&file.Layer, sandbox); err != nil {
		return nil, err
	}
	for _, preset := range openCodeDefaults {
		if sandbox.get("filesystem", preset.name) == nil {
			if err := file.add(r.base, Entry{Key: preset.key, Text: preset.text, Origin: r.file + " (the format's default)"}); err != nil {
				return nil, err
			}
		}
	}
	return file, r.srtFilesystem(&file.Layer, sandbox, r.base.Workspace)
}

func (r reader) openCodeSwitches(layer *Layer, sandbox *node) error {
	if fallback := sandbox.get("allowUnsandboxedFallback"); fallback != nil {
		if err := r.expect(fallback, fallback.name, boolKind); err != nil {
			return err
		}
		if fallback.text == "true" {
			layer.hint = unsandboxedHint
		}
	}
	enabled := sandbox.get("enabled")
	if enabled == nil {
		return nil
	}
	if err := r.expect(enabled, enabled.name, boolKind); err != nil {
		return err
	}
	mode := "enabled"
	if enabled.text == "false" {
		mode = "disabled"
	}
	return layer.add(r.base, Entry{Key: Mode, Text: mode, Origin: r.origin(enabled.line)})
}
