package trust

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

// ForAgents returns the files that an agent acts on.
func ForAgents(files []*File) []*File {
	isConfig := func(f *File) bool { return f.Reason == paths.AgentReason || strings.HasSuffix(f.Path, ".mcp.json") }
	if !slices.ContainsFunc(files, isConfig) {
		return nil
	}
	return slices.DeleteFunc(files, func(f *File) bool { return !isConfig(f) && !strings.HasSuffix(f.Reason, namedReason) })
}
