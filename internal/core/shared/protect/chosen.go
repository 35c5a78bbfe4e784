package protect

import "github.com/cordon/cordon/internal/core/shared/git/gitconfig"

// noteChosen remembers the harmless settings that would otherwise decide what the user's key signs in a later run.
func (r *Rules) noteChosen(name string, old, data []byte) {
	_, added := gitconfig.Changes(old, data)
	for _, s := range added {
		if s.IsCommitter() || s.AsksToSign() {
			_ = r.memory.Add(s.ChosenFact(parent(name)))
		}
	}
}
