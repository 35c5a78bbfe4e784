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
	// isOffered has each tool that has been listed since the server last said that they changed.
	isOffered map[string]bool
}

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
	return cordon.Block{Category: "trust", What: what, Hint: "review that with `cordon mcp approve " + g.pins.name + "`"}
}

// filter takes out of any result the tools and the instructions that are not to be seen.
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
		name, text := nameOf(tool), encode(tool, "  ")
		if _, isUnlisted := g.unlisted(name); isUnlisted || name == "" || name == instructions || definitions[name] != "" {
			return true
		} else if len(text) > maxDefinition {
			g.block(cordon.Block{Category: "limit", What: "the definition of the tool " + printable.Short(name, 100) + " is over 256 KiB", Hint: "the server must shorten it"})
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
		if g.isOffered[name] = !unapproved[name]; unapproved[name] {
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
