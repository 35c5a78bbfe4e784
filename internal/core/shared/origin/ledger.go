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
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

// Ledger is a set of facts that all workspaces share, since several can use one repository. It stores only
// their digests, spread over many files so that a look-up reads little. It is not safe for concurrent use.
type Ledger struct {
	dir    string                      // "" if the facts last only for this run
	shards [shardCount]map[string]bool // each is nil until its file has been read
	// tell, if it is set, is given the digest of each new fact.
	tell func(digest string)
}

const shardCount = 64

// NewLedger reads nothing yet.
func NewLedger(recordsDir string) *Ledger { return &Ledger{dir: journal.OriginsDir(recordsDir)} }

// fact is a statement that the Ledger can hold. The kinds are stored, so none may change.
type fact string

// stood says that a version has been at a real path on the host. No fact is ever deleted, so one that has been
// withdrawn is said anew with a "+" before it.
func (l *Ledger) stood(name string, file held.File) fact {
	f := fact("stood " + file.Digest() + " " + name)
	for l.has(withdrawn(f)) {
		f = "+" + f
	}
	return f
}

func withdrawn(f fact) fact { return "withdrawn " + f }

// claimedVersion says that a sandbox staged or committed a blob at a path.
func claimedVersion(rel string, mode uint32, blob string) fact {
	return fact(fmt.Sprintf("version %o %x %s", mode, blob, rel))
}

// claimedCommit says that a sandbox brought a commit, and that its versions have been claimed.
func claimedCommit(id string) fact { return fact("commit " + id) }

// searched says that the versions in a commit that no ref led to have been claimed.
func searched(id string) fact { return fact("searched " + id) }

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

func (f fact) digest() string {
	sum := sha256.Sum256([]byte(f))
	return hex.EncodeToString(sum[:16])
}

// shardOf returns the set that would hold a digest, and that set's file.
func (l *Ledger) shardOf(digest string) (digests map[string]bool, file string) {
	first, _ := strconv.ParseUint(digest[:min(len(digest), 2)], 16, 8)
	return l.shard(int(first % shardCount))
}

func (l *Ledger) shard(number int) (digests map[string]bool, file string) {
	file = fmt.Sprintf("%s/facts-%02d", l.dir, number)
	if l.shards[number] == nil {
		l.shards[number] = map[string]bool{}
		if l.dir != "" {
			_ = journal.ReadLines(file, func(_, text string) { l.shards[number][text] = true }) // absent at first
		}
	}
	return l.shards[number], file
}

func (l *Ledger) has(f fact) bool {
	digest := f.digest()
	digests, _ := l.shardOf(digest)
	return digests[digest]
}

func (l *Ledger) add(f fact) error { return l.AddDigest(f.digest()) }

// AddDigest adds a fact that another Ledger has told of.
func (l *Ledger) AddDigest(digest string) error {
	digests, name := l.shardOf(digest)
	if digests[digest] {
		return nil
	}
	if l.dir != "" {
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
	if l.tell != nil {
		l.tell(digest)
	}
	digests[digest] = true
	return nil
}

// Digests returns all the facts, for Mirror.
func (l *Ledger) Digests() (all []string) {
	for number := range shardCount {
		digests, _ := l.shard(number)
		all = slices.AppendSeq(all, maps.Keys(digests))
	}
	return all
}

// Mirror is for a guard that cannot reach the state directory. The Ledger starts with the facts of the host's, and
// tells of those that it adds.
func (l *Ledger) Mirror(digests []string, tell func(digest string)) {
	for _, digest := range digests {
		_ = l.AddDigest(digest) // it has no file to fail on
	}
	l.tell = tell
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
		_ = l.add(l.stood(name, file)) // without the note, its return is held
	}
}

// HasStood reports whether NoteStood was given this version, in any run.
func (l *Ledger) HasStood(name string, file held.File) bool {
	if l.has(l.stood(name, file)) {
		return true
	}
	l.refresh()
	return l.has(l.stood(name, file))
}

// Withdraw takes NoteStood back, for a version whose review the user has undone.
func (l *Ledger) Withdraw(name string, file held.File) error {
	if f := l.stood(name, file); l.has(f) {
		return l.add(withdrawn(f))
	}
	return nil
}
