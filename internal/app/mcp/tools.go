package mcp

import (
	"slices"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// toolGate decides which of a server's tools the client sees and may call. The proxy's lock guards it.
type toolGate struct {
	policy *policy.Policy
	pins   Pins
	block  func(cordon.Block)
	// isFirstUse holds for a server with no pins, until a tool is called.
	isFirstUse bool
	// isOffered says whether each tool may be called. It has only those listed since the server last reported a change.
	isOffered map[string]bool
}

// unlisted returns the block for a tool that the policy's list of tools leaves out.
func (g *toolGate) unlisted(name string) (block cordon.Block, isUnlisted bool) {
	origin := g.policy.WithholdsTool(name)
	return cordon.Block{
		Category: "command", What: "the tool " + printable.Short(name, 100),
		Hint: printable.Line("it is not among the tools at " + origin + "; add it there"),
	}, origin != ""
}

func (g *toolGate) unapproved(name string) cordon.Block {
	what := "the tool " + printable.Short(name, 100) + " of " + g.pins.name + " is new or has changed"
	if name == instructions {
		what = "the instructions of " + g.pins.name + " are new or have changed"
	}
	hint := "review that with `cordon mcp approve " + g.pins.name + "`"
	return cordon.Block{Category: "trust", What: what, Hint: hint}
}

// filter removes from a result the tools and the instructions that the client must not see.
func (g *toolGate) filter(result object, isListing bool) error {
	dropLookalikes(result, "tools", "instructions")
	definitions := map[string]string{}
	if text := encode(result["instructions"], "  "); len(text) > maxDefinition {
		delete(result, "instructions")
	} else if text != nil {
		definitions[instructions] = string(text)
	}
	listed, _ := result["tools"].([]any)
	tools := slices.DeleteFunc(append([]any{}, listed...), func(tool any) bool {
		fields, _ := tool.(object)
		dropLookalikes(fields, "name")
		name := nameOf(tool)
		text := encode(tool, "  ")
		_, isUnlisted := g.unlisted(name)
		if isUnlisted || name == "" || name == instructions || definitions[name] != "" {
			return true
		}
		if len(text) > maxDefinition {
			what := "the definition of the tool " + printable.Short(name, 100) + " is over 256 KiB"
			g.block(cordon.Block{Category: "limit", What: what, Hint: "the server must shorten it"})
			return true
		}
		definitions[name] = string(text)
		return false
	})
	var unapproved map[string]bool
	if len(definitions) > 0 || isListing {
		var err error
		if unapproved, err = g.pins.judge(definitions, g.isFirstUse, isListing); err != nil {
			return err
		}
	}
	for name := range definitions {
		g.isOffered[name] = !unapproved[name]
		if unapproved[name] {
			g.block(g.unapproved(name))
		}
	}
	if unapproved[instructions] {
		delete(result, "instructions")
	}
	if _, hasTools := result["tools"]; hasTools {
		result["tools"] = slices.DeleteFunc(tools, func(tool any) bool { return unapproved[nameOf(tool)] })
	}
	return nil
}

func nameOf(tool any) string {
	fields, _ := tool.(object)
	name, _ := fields["name"].(string)
	return name
}
