package pullrequest

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"io"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/feature/pullrequest/gitwire"
)

// history finds the parents of commits, in a push's pack and then in the workspace's repository. A command has written
// both, but a commit is known only by the hash of its bytes, so it can hide one and cannot forge one. IDs are in hex.
type history struct {
	local *gitrepo.Repo
	// pack is nil once its commits have been read.
	pack    io.Reader
	packed  map[string]gitrepo.Commit
	shallow map[string]bool
}

// newHistory takes a pack, or nil. The server would cut off the parents of the shallow commits.
func newHistory(gitDir string, pack io.Reader, shallow []string) *history {
	h := &history{local: gitrepo.Open(gitDir), pack: pack, shallow: map[string]bool{}}
	for _, id := range shallow {
		h.shallow[id] = true
	}
	return h
}

func (h *history) close() { h.local.Close() }

func (h *history) parents(id string) (parents []string) {
	raw := gitrepo.FromHex(id)
	if h.pack != nil {
		h.packed = gitrepo.LeadingCommits(bufio.NewReader(h.pack), len(raw), maxCommits)
		h.pack = nil
	}
	commit, isPacked := h.packed[raw]
	if !isPacked {
		commit, _ = h.local.Commit(raw)
	}
	if h.shallow[id] {
		return nil
	}
	for _, parent := range commit.Parents {
		parents = append(parents, hex.EncodeToString([]byte(parent)))
	}
	return parents
}

// descends reports whether a commit can be shown to be an ancestor's, or to descend from it.
func (h *history) descends(id, ancestor string) bool {
	const mostSearched = 50_000
	queue, seen := []string{id}, map[string]bool{id: true}
	for len(queue) > 0 && len(seen) < mostSearched && !seen[ancestor] {
		for _, parent := range h.parents(queue[0]) {
			if !seen[parent] {
				seen[parent] = true
				queue = append(queue, parent)
			}
		}
		queue = queue[1:]
	}
	return seen[ancestor]
}

// pushed describes a push for the ledger. It is stored, so it may not change.
func pushed(repo repository, ref, id string) string {
	return fmt.Sprintf("pushed %s/%s %s %s", repo.server, repo.path, ref, id)
}

func (s *Scope) notePush(repo repository, update gitwire.Update) {
	s.ledgerMu.Lock()
	defer s.ledgerMu.Unlock()
	_ = s.ledger.NoteSetting(pushed(repo, update.Ref, update.New)) // without the note, the next push is refused
}

// isAgents reports whether a sandbox made the branch that is now at tip. A reviewer may have added commits since. The
// name alone would not do, as somebody may use it again after a merge.
func (s *Scope) isAgents(repo repository, ref, tip string, h *history) bool {
	const mostAdded = 100
	s.ledgerMu.Lock()
	defer s.ledgerMu.Unlock()
	for range mostAdded + 1 {
		if s.ledger.HasSetting(pushed(repo, ref, tip)) {
			return true
		}
		parents := h.parents(tip)
		if len(parents) == 0 {
			break
		}
		tip = parents[0]
	}
	return false
}
