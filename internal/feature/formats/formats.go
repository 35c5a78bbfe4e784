// Package formats reads the config files of other sandboxes (srt, Claude Code, OpenCode and Spacebot) as layers of a
// policy.
//
// Start at Parse, which picks the format. Each format has a table of its keys, and translate.go applies it.
package formats

import (
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// reader adds JSON and the other tools' keys to the policy's own Reader.
type reader struct{ policy.Reader }

func newReader(name string, data []byte, base policy.Base, agent string) reader {
	return reader{policy.Reader{Document: policy.NewDocument(name, data), Base: base, Agent: agent}}
}

// Parse is the policy.Parser for a file in any format, Cordon's own included. It tells them apart by content.
func Parse(name string, data []byte, base policy.Base, agent string) (*policy.File, error) {
	r := newReader(name, data, base, agent)
	if !r.IsForeign() {
		return policy.Parse(name, data, base, agent)
	}
	if !r.IsJSON() {
		return r.spacebot()
	}
	root, err := r.parseJSON()
	if err != nil {
		return nil, err
	}
	experimental := root.Get("experimental")
	isOpenCode := experimental.Get("sandbox") != nil || (experimental != nil && root.Get("sandbox") == nil)
	if isOpenCode || strings.HasPrefix(path.Base(name), "opencode.json") {
		return r.openCode(root)
	}
	if isClaudeSettings(root) {
		return r.claude(root)
	}
	return r.srt(root)
}

// Leaves returns the settings of any file in order. It reads a name that ends in .toml as TOML, and others as JSON.
func Leaves(name string, data []byte) ([]policy.Leaf, error) {
	r := newReader(name, data, policy.Base{}, "")
	parse := r.parseJSON
	if path.Ext(name) == ".toml" {
		parse = r.ParseTOML
	}
	root, err := parse()
	if err != nil {
		return nil, err
	}
	return root.Leaves(), nil
}
