// Package origin knows which versions of a protected file came from the host, and which a sandbox made.
//
// A version came from the host if it stood in the work tree, or if a commit that no sandbox made holds it at that
// path. Git's own data cannot say who made a commit, as a command can write all of it. So Cordon keeps a Ledger:
//
//   - Before a sandbox may change a repository's refs, they are noted in a snapshot (snapshot.go). Until that is
//     released, every run takes the snapshot for the host's history, and ignores the real refs.
//   - When the command ends, each commit that is new is claimed for the sandbox, with the versions of protected files
//     that it brings (claim.go). So is each version that is staged. Only then is the snapshot released.
//   - A claimed version never counts as the host's, whoever commits it later (history.go).
//
// A run that is killed leaves its snapshot, and the next run that writes to the repository does the claiming.
package origin

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

// Ledger is a set of facts that all workspaces share, since several can use one repository. It stores only
// their digests, spread over many files so that a look-up reads little. It is not safe for concurrent use.
type Ledger struct {
	dir    string                      // "" if the facts last only for this run
	shards [shardCount]map[string]bool // each is nil until its file has been read
}

const shardCount = 64

// NewLedger reads nothing yet.
func NewLedger(recordsDir string) *Ledger { return &Ledger{dir: journal.OriginsDir(recordsDir)} }

// fact is a statement that the Ledger can hold. The kinds are stored, so none may change.
type fact string

// stood says that a version has been at a real path on the host.
func stood(name string, file held.File) fact { return fact("stood " + file.Digest() + " " + name) }

// claimedVersion says that a sandbox staged or committed a blob at a path.
func claimedVersion(rel string, mode uint32, blob string) fact {
	return fact(fmt.Sprintf("version %o %x %s", mode, blob, rel))
}

// claimedCommit says that a sandbox brought a commit, and that its versions have been claimed.
func claimedCommit(id string) fact { return fact("commit " + id) }

// unchecked says that a sandbox brought a commit or a tree that could not be read, so nothing in it counts.
func unchecked(id string) fact { return fact("unchecked " + id) }

// knows reports whether a fact on commits or versions holds in this repository.
//
// Most such facts belong to one repository. A version that a sandbox brought to one may be the user's own in another,
// as when a command clones the workspace.
func (r *Repo) knows(f fact) bool {
	return r.ledger.has(f.in(r.identity)) || r.ledger.has(f.in(r.dir)) || r.ledger.has(f)
}

// in limits a fact to the repository with that identity or path.
func (f fact) in(repo string) fact { return fact("in "+repo+"\x00") + f }

// locate returns a fact's digest and the set that would hold it, with that set's file.
func (l *Ledger) locate(f fact) (digest string, digests map[string]bool, file string) {
	sum := sha256.Sum256([]byte(f))
	number := sum[0] % shardCount
	file = fmt.Sprintf("%s/facts-%02d", l.dir, number)
	if l.shards[number] == nil {
		l.shards[number] = map[string]bool{}
		if l.dir != "" {
			_ = journal.ReadLines(file, func(_, text string) { l.shards[number][text] = true }) // absent at first
		}
	}
	return fmt.Sprintf("%x", sum[:16]), l.shards[number], file
}

func (l *Ledger) has(f fact) bool {
	digest, digests, _ := l.locate(f)
	return digests[digest]
}

func (l *Ledger) add(f fact) error {
	digest, digests, name := l.locate(f)
	if !digests[digest] && l.dir != "" {
		journal.MakeFolder(l.dir)
		file, err := journal.OpenLines(name)
		if err != nil {
			return err
		}
		_, err = file.WriteString(journal.FormatLine("fact", digest))
		if err := errors.Join(err, file.Chmod(0o600), file.Close()); err != nil {
			return err
		}
	}
	digests[digest] = true
	return nil
}

// refresh forgets what was read, so that the facts of other runs are seen.
func (l *Ledger) refresh() {
	if l.dir != "" {
		l.shards = [shardCount]map[string]bool{}
	}
}

// NoteStood notes what is at a protected path before a sandbox replaces or removes it, so that it may come back.
func (l *Ledger) NoteStood(name string, file held.File) {
	if file.Exists() {
		_ = l.add(stood(name, file)) // without the note, its return is held
	}
}

// HasStood reports whether NoteStood was given this version, in any run.
func (l *Ledger) HasStood(name string, file held.File) bool {
	if l.has(stood(name, file)) {
		return true
	}
	l.refresh()
	return l.has(stood(name, file))
}
