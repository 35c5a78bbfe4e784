package protect

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// A file that holds secrets is disguised: the command sees a copy with placeholders. A guard judges a write there as a
// change to that copy, and the supervisor puts the real values back. Nothing else may be done to the real file.

const disguisedReason = "it holds secrets that the command cannot see"

// disguises is what Rules knows of such files.
type disguises struct {
	// planned has the files that were disguised at the start. The value is the copy's path if no mount shows it.
	planned map[string]string
	// isGuard is set for Rules that see the copies, and whose caller can write through one.
	isGuard bool
}

// WriteThroughDisguises is for a guard, which must hand each Install with IsDisguised to the supervisor.
func (r *Rules) WriteThroughDisguises() { r.disguises.isGuard = !r.isCopy }

// IsDisguised reports whether the command sees a copy at a path.
func (r *Rules) IsDisguised(name string) bool {
	copyPath, isPlanned := r.disguises.planned[name]
	if !r.disguises.isGuard || copyPath != "" {
		return isPlanned
	}
	// A mask may be mounted during the run, and moves with its folder.
	return (isPlanned || paths.MayBeMasked(name)) && hostfs.IsMountedFile(name)
}

func (r *Rules) wasDisguised(name string) bool {
	_, isPlanned := r.disguises.planned[name]
	return isPlanned
}

// ShownAt returns the file that the command sees at an entry.
func (r *Rules) ShownAt(name string, entry hostfs.Entry) hostfs.Entry {
	if copyPath := r.disguises.planned[name]; copyPath != "" {
		return hostfs.Own(copyPath)
	}
	return entry
}

// decideDisguised judges any act on a disguised file but Carry.
func (r *Rules) decideDisguised(w *Write) Decision {
	verdict := r.examine(w, unix.S_IFREG)
	switch {
	case verdict.Class == Denied:
		return refuse(w.Path, verdict)
	case w.Witness == nil || r.isCopy:
	case r.isSweep:
		return r.decideOpenly(w)
	case !r.disguises.isGuard:
	case w.Act == Install && w.Kind == unix.S_IFREG:
		w.Entry = r.ShownAt(w.Path, w.Entry)
		decision := r.decideInstall(w)
		decision.IsDisguised = true
		return decision
	case w.Act == Remove && (verdict.Class != Config || r.MayRemove(w.Path, Config)):
		return r.hold(w, Verdict{Fixed, disguisedReason + ", which would be lost"}, held.File{}, nil)
	}
	return refuse(w.Path, Verdict{Denied, disguisedReason + "; a command may only edit it, under the write guard"})
}

// HoldDisguised holds a version that the supervisor could not write through a disguise. No --unprotect would help,
// so it counts as refused.
func (r *Rules) HoldDisguised(d *Decision, file held.File, witness Witness, cause error) Decision {
	w := &Write{Path: d.Path, Witness: witness}
	if d.Class == Config {
		w.Mode = file.Mode
		decision := r.holdConfig(w, d.Verdict, d.Old, file.Data, cause)
		decision.Part, decision.Held.Config, decision.Held.IsRefused = nil, d.Old, true
		return decision
	}
	return r.hold(w, Verdict{Fixed, cause.Error()}, file, nil)
}

// IsStaged reports whether git's index has this very version at a path.
func (r *Rules) IsStaged(name string, file held.File) bool {
	tree := r.TreeOf(name)
	if tree == nil {
		return false
	}
	repo := gitrepo.Open(gitrepo.CommonDir(tree.gitDir))
	defer repo.Close()
	index, _ := hostfs.ReadFile(tree.gitDir+"/index", gitrepo.MaxIndex)
	entries, _ := repo.IndexEntries(tree.gitDir, index, []string{name[len(tree.Top)+1:]})
	return len(entries) == 1 && repo.IsBlob(entries[0].ID, file.Data)
}

// decideCarriedDisguise lets a disguised file move with its folder to where the next run will find it again.
func (r *Rules) decideCarriedDisguise(w *Write) Decision {
	format := paths.CredentialFormat(w.From)
	_, isGranted := r.git.places[w.Path]
	// Parts of git's folders are not searched.
	isInGit := strings.Contains(w.Path, "/.git/") || strings.Contains(w.Path, "/.bare/")
	isFound := format != paths.NoFormat && paths.CredentialFormat(w.Path) == format && r.isCredentialFile(w.Path) &&
		r.IsSearched(w.Path) && !isGranted && !isInGit
	decision := r.decideCarry(w)
	if decision.Outcome == Refuse || (r.disguises.isGuard && isFound && !decision.NeedsInstall) {
		return decision
	}
	return refuse(w.From, Verdict{Denied, disguisedReason + ", and might not stay hidden at " + r.spell(w.Path)})
}

var errHiddenEntry = errors.New("which is hidden; git on the host would then commit the real file")

// checkHiddenEntries refuses an index that stages a hidden file. If git began to track one, the user's next `git commit
// -a` would publish the real file, and a hard reset would delete it.
func (r *Rules) checkHiddenEntries(gitDir string, old, index []byte) error {
	if len(r.hidden) == 0 && !r.disguises.isGuard {
		return nil
	}
	repo := gitrepo.Open(gitrepo.CommonDir(gitDir))
	defer repo.Close()
	changes, _ := repo.IndexChanges(gitDir, old, index) // ClaimIndex refuses a malformed index
	top := sync.OnceValue(func() string { return workTreeOf(gitDir, r.loadConfig(gitDir)) })
	for _, change := range changes {
		name := top() + "/" + change.Path
		if change.Mode == gitrepo.ModeTree || !r.isHidden(name) {
			continue
		}
		before, _ := repo.IndexEntries(gitDir, old, []string{change.Path})
		if !r.mayBeStaged(repo, name, change, len(before) > 0) {
			return fmt.Errorf("it would stage %s, %w", r.spell(name), errHiddenEntry)
		}
	}
	return nil
}

func (r *Rules) mayBeStaged(repo *gitrepo.Repo, name string, entry gitrepo.Staged, wasTracked bool) bool {
	var seen held.File
	err := hostfs.With(name, false, func(file hostfs.Entry) (err error) {
		seen, err = held.ReadFile(r.ShownAt(name, file))
		return err
	})
	isAsSeen := err == nil && seen.Exists() && repo.IsBlob(entry.ID, seen.Data)
	kind, data := repo.Object(entry.ID)
	switch {
	case kind == "blob" && r.isCommitted(name, held.File{Mode: entry.Mode, Data: data}):
		// A checkout of the user's commit. If that begins to track the file, the write is held, and the entry marked.
		return wasTracked || !seen.Exists() || r.held.MayBeMarked(name) || (isAsSeen && !r.disguises.isGuard)
	case r.disguises.isGuard:
		return wasTracked && !isAsSeen && r.memory.Doubt(name) == nil
	}
	return wasTracked || isAsSeen // on the host, that is the real file, which only the user can have staged
}

func (r *Rules) isHidden(name string) bool {
	if r.IsDisguised(name) {
		return true
	}
	if r.wasDisguised(name) {
		return false // it has moved
	}
	for ; len(r.hidden) > 0 && name != ""; name = parent(name) {
		if r.hidden[name] {
			return true
		}
	}
	return false
}

// CopyName returns the name in link.OwnDir under which a guard with no mounts looks for a file's copy, or "" if the
// file can have none. The name goes by the file's identity, so that moving its folder does not uncover it.
func CopyName(name string) string {
	if paths.CredentialFormat(name) == paths.NoFormat {
		return ""
	}
	identity := hostfs.Identity(name)
	if identity == "" {
		return ""
	}
	return "mark-" + identity
}
