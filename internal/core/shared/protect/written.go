package protect

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// What a command has written to a credential file is no secret, so a key that one command makes is there for the next.

// isCredentialFile reports whether a run would look for secrets in the file at a path.
func (r *Rules) isCredentialFile(name string) bool {
	if paths.CredentialFormat(name) == paths.NoFormat {
		return false
	}
	root := r.Root(name)
	return root != "" && !slices.ContainsFunc(strings.Split(path.Dir(name[len(root):]), "/"), paths.HoldsDependencies)
}

// NotesContent reports whether a guard must see a regular file whole before it gets a name, for NoteWritten.
func (r *Rules) NotesContent(name string) bool {
	return r.disguises.isGuard && r.isCredentialFile(name)
}

// NoteWritten must precede the installing of a command's file. A version from the user's stash is not noted. One from a
// commit is, or it would be masked between its checkout and the writing of the index that tracks it.
//
// Of an edit to the user's file only the new values are, as the rest may have been readable only by a grant.
// Those in a disguised file are left to the supervisor, which knows the keys that hide something.
func (r *Rules) NoteWritten(name string, entry hostfs.Entry, file held.File) {
	if !r.isCredentialFile(name) || file.IsLink() || len(file.Data) > paths.MaxCredentialFile || r.IsDisguised(name) {
		return
	}
	// Git has no version of its own config, and a new repository cannot be read until it has one.
	mayBeInGit := paths.CredentialFormat(name) != paths.GitConfigFormat || !strings.HasPrefix(path.Base(name), "config")
	if mayBeInGit && r.isCommitted(name, file) {
		if repo, tree := r.repoOf(name); !repo.IsOnlyStashed(name[len(tree.Top)+1:], file) {
			_ = r.memory.NoteWritten(name, file.Data)
		}
		return
	}
	old, err := held.ReadFile(entry)
	if err != nil {
		return
	}
	isNew := len(old.Data) == 0 || old.IsLink() // as the guard's stand-in for a new file is
	// Without a note, the next command sees placeholders.
	if isNew || r.memory.IsWritten(name, old.Data) || (mayBeInGit && r.IsStaged(name, old)) {
		_ = r.memory.NoteWritten(name, file.Data)
		return
	}
	for key, value := range newValues(string(old.Data), string(file.Data)) {
		_ = r.memory.NoteSetting(name, key, value)
	}
}

// newValues finds the KEY=value lines whose value the old text lacks. A value that it misreads only stays hidden.
func newValues(old, text string) map[string]string {
	const most, mostLines = 32, 2000
	values := map[string]string{}
	lines := strings.Split(text, "\n")
	for _, line := range lines[max(len(lines)-mostLines, 0):] {
		key, value, _ := strings.Cut(strings.TrimPrefix(line, "export "), "=")
		value = strings.Trim(strings.TrimSpace(value), `"'`)
		if len(values) < most && !strings.Contains(old, value) {
			values[strings.TrimSpace(key)] = value
		}
	}
	return values
}
