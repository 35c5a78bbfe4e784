package policy

import (
	"errors"
	"strings"
)

// MCPPrefix marks an MCP server's name where an agent's name is expected. No agent's name has a dot.
const MCPPrefix = "mcp."

func parseTool(_ Base, _, text string) (any, error) {
	if text == "" || strings.ContainsAny(text, "*, \t\r\n") {
		return nil, errors.New("write each tool's whole name apart, such as read_file")
	}
	return nil, nil
}

// WithholdsTool returns the origin of a tools list that leaves out the tool, or "" if the tool is offered.
func (p *Policy) WithholdsTool(name string) (origin string) {
	isListed := map[int]bool{}
	for _, entry := range p.entries[Tools] {
		isListed[entry.ListID] = isListed[entry.ListID] || entry.Text == name
	}
	for _, entry := range p.entries[Tools] {
		if !isListed[entry.ListID] {
			return entry.Origin
		}
	}
	return ""
}
