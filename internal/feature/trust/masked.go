package trust

import (
	"path"

	"github.com/cordon/cordon/internal/core/host/approvals"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Masked returns a file's text with its secrets hidden as in the prompt, and not yet escaped. It returns false for
// binary data that no interpreter would take for a script.
func Masked(rel string, content []byte) (text string, isText bool) {
	f := &File{Version: approvals.Version{Path: rel}, Content: content, text: string(content)}
	f.isSecret = paths.IsDotenv(path.Base(rel))
	if isGitConfig(rel) {
		f.part = gitSettings
	}
	return f.maskedText(), !f.isBinary()
}
