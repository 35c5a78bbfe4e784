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
	"path"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

// Ledger is a set of facts that all workspaces share, since several can use one repository. It stores only
// their digests, spread over many files so that a look-up reads little. It is not safe for concurrent use.
type Ledger struct {
	files  journal.Files               // nil if the facts last only for this run
	shards [shardCount]map[string]bool // each is nil until its file has been read
	// isCutOff is set once the supervisor has failed to send a shard. Nothing counts as the host's from then on.
	isCutOff bool
}

const (
	shardCount = 64
	digestSize = 16
)

// NewLedger reads nothing yet.
func NewLedger(recordsDir string) *Ledger {
	// The files are named from the records folder, which a workspace lacks before its first run and after a clean.
	shared := path.Clean(journal.OriginsDir(recordsDir))
	if recordsDir != "" && hostfs.Lstat(recordsDir).Mode == 0 && hostfs.Lstat(shared).Mode != 0 {
		recordsDir = shared
	}
	return LedgerIn(journal.FilesIn(recordsDir))
}

// LedgerIn is NewLedger for any Files.
func LedgerIn(files journal.Files) *Ledger { return &Ledger{files: files} }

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
	return r.ledger.has(f.in(r.identity)) || r.ledger.has(f.in(r.dir)) || r.ledger.has(f) || r.ledger.isCutOff
}

// in limits a fact to the repository with that identity or path.
func (f fact) in(repo string) fact { return fact("in "+repo+"\x00") + f }

func (f fact) digest() string {
	sum := sha256.Sum256([]byte(f))
	return hex.EncodeToString(sum[:digestSize])
}

func shardFile(number int) string { return fmt.Sprintf("%s/facts-%02d", journal.OriginsFolder, number) }

// IsShard reports whether a name is that of one of a Ledger's files, as journal.Files has it.
func IsShard(name string) bool {
	number, err := strconv.ParseUint(name[max(len(name)-2, 0):], 10, 8)
	return err == nil && number < shardCount && name == shardFile(int(number))
}

// shardOf returns the set that would hold a digest, and that set's file.
func (l *Ledger) shardOf(digest string) (digests map[string]bool, file string) {
	first, _ := strconv.ParseUint(digest[:2], 16, 8)
	number := int(first % shardCount)
	file = shardFile(number)
	if l.shards[number] == nil {
		l.shards[number] = l.read(file)
	}
	return l.shards[number], file
}

func (l *Ledger) read(file string) map[string]bool {
	digests := map[string]bool{}
	if l.files == nil {
		return digests
	}
	lines, err := l.files.Read(file, 0)
	if err != nil && !hostfs.IsAbsent(err) && l.files.Path(file) == "" {
		l.isCutOff = true
	}
	journal.EachLine(lines, func(_, digest string) { digests[digest] = true })
	return digests
}

func (l *Ledger) has(f fact) bool {
	digest := f.digest()
	digests, _ := l.shardOf(digest)
	return digests[digest]
}

func (l *Ledger) add(f fact) error { return l.AddDigest(f.digest()) }

// AddDigest adds a fact of which only the digest is known.
func (l *Ledger) AddDigest(digest string) error {
	if len(digest) != 2*digestSize || strings.Trim(digest, "0123456789abcdef") != "" {
		return errors.New("a fact's digest is malformed")
	}
	digests, name := l.shardOf(digest)
	if l.files != nil && !digests[digest] {
		if err := l.files.Append(name, []byte(journal.FormatLine("fact", digest))); err != nil {
			return err
		}
	}
	digests[digest] = true
	return nil
}

// refresh forgets what was read, so that the facts of other runs are seen.
func (l *Ledger) refresh() {
	if l.files != nil {
		l.shards = [shardCount]map[string]bool{}
	}
}

// NoteSetting notes that a sandbox has chosen a setting of git's, which the caller describes.
func (l *Ledger) NoteSetting(description string) error { return l.add(fact("setting " + description)) }

// HasSetting reports whether NoteSetting was given this description, in any run and any workspace.
func (l *Ledger) HasSetting(description string) bool {
	f := fact("setting " + description)
	if !l.has(f) {
		l.refresh()
	}
	return l.has(f) || l.isCutOff
}

// HadSetting is HasSetting for a frequent question. It may miss what another run has noted since this one began.
func (l *Ledger) HadSetting(description string) bool { return l.has(fact("setting " + description)) }

// NoteWorkTree notes that a sandbox has put a .git pointer in a folder.
func (l *Ledger) NoteWorkTree(top string) error { return l.add(fact("work tree " + top)) }

// HasWorkTree reports whether NoteWorkTree was given this folder.
func (l *Ledger) HasWorkTree(top string) bool { return l.has(fact("work tree " + top)) }

// NoteStood notes what is at a protected path before a sandbox replaces or removes it, so that it may come back.
func (l *Ledger) NoteStood(name string, file held.File) {
	if file.Exists() {
		_ = l.add(l.stood(name, file)) // without the note, its return is held
	}
}

// HasStood reports whether NoteStood was given this version, in any run.
func (l *Ledger) HasStood(name string, file held.File) bool {
	if !l.has(l.stood(name, file)) {
		l.refresh()
	}
	return l.has(l.stood(name, file)) && !l.isCutOff
}

// Withdraw takes NoteStood back, for a version whose review the user has undone.
func (l *Ledger) Withdraw(name string, file held.File) error {
	if f := l.stood(name, file); l.has(f) {
		return l.add(withdrawn(f))
	}
	return nil
}
