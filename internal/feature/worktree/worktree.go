// Package worktree gives a run a git worktree of its own. Git itself only ever
// runs inside a sandbox. Start with Add, and then Worktree.Save. Return makes an agent's worktree again.
package worktree

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Worktree is a checkout on a branch of its own.
type Worktree struct {
	supervisor *supervisor.Supervisor

	// Branch is "" once Save has found that nothing changed.
	Branch string
	// Config is the policy for commands in it.
	Config *config.Config

	origin      *config.Config
	dir, gitDir string
	// start is the commit that it was first made from.
	start string

	// recordDir is "" unless a later run may return to it.
	recordDir string
	unlock    func()
	// isReturn says that an earlier run has had it, and hasStayed that its folder was still there.
	isReturn, hasStayed bool
	// hadWork says that an earlier run left commits on the branch.
	hadWork bool
}

const (
	branchPrefix = "cordon/"
	heads        = "refs/heads/"
)

const (
	addScript = `git rev-parse -q --verify HEAD >/dev/null ||
	{ echo "it needs a git repository with a commit"; exit 1; }
git -c core.hooksPath=/dev/null worktree add -q -b "$2" "$1" HEAD`

	// The command may have left changes uncommitted, or moved to another branch. The branch goes if it is still at $3.
	saveScript = `cd "$1" && git add -A || exit
git var GIT_COMMITTER_IDENT >/dev/null 2>&1 ||
	export GIT_AUTHOR_NAME=Cordon GIT_COMMITTER_NAME=Cordon \
		GIT_AUTHOR_EMAIL=cordon@localhost GIT_COMMITTER_EMAIL=cordon@localhost
git diff --cached --quiet ||
	git -c core.hooksPath=/dev/null -c commit.gpgSign=false -c gc.auto=0 \
		commit -qm "Save what the command left uncommitted" || exit
branch=$2
if git show-ref -q --verify "refs/heads/$2" && ! git merge-base --is-ancestor "refs/heads/$2" HEAD; then
	branch=$2-head; echo ` + divergedMark + `
fi
git update-ref "refs/heads/$branch" HEAD || exit
[ -z "$(find . -mindepth 2 -name .git | head -n 1)" ] || { echo ` + nestedMark + `; exit; }
if [ "$branch $(git rev-parse HEAD)" = "$2 $3" ]; then
	git update-ref -d "refs/heads/$2" && echo ` + unchangedMark + `
fi`

	// saveScript prints these if the command left its branch, if the worktree holds other repositories, and if it has
	// deleted the branch.
	divergedMark  = "cordon:diverged"
	nestedMark    = "cordon:nested"
	unchangedMark = "cordon:unchanged"
)

func baseDir(c *config.Config) (string, error) {
	base := c.Host.XDG("DATA", "cordon/worktrees")
	if base == "" {
		return "", errors.New("there is nowhere to put a worktree; set HOME or XDG_DATA_HOME")
	}
	return hostfs.Resolve(base).Path, nil
}

func newWorktree(sup *supervisor.Supervisor, c *config.Config, records, dir string) *Worktree {
	w := &Worktree{supervisor: sup, Branch: branchPrefix + path.Base(dir), origin: c, dir: dir}
	if records != "" {
		w.recordDir = path.Join(records, path.Base(dir))
	}
	return w
}

// Add makes a worktree of HEAD. It holds only what is committed. Unless records is "", the worktree gets a record in
// that folder, for Return.
func Add(sup *supervisor.Supervisor, c *config.Config, records string) (*Worktree, error) {
	base, err := baseDir(c)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("%s-%04x", time.Now().UTC().Format("20060102-150405"), rand.N(1<<16))
	w := newWorktree(sup, c, records, path.Join(base, name))
	if err := w.checkOut(addScript); err != nil {
		return nil, err
	}
	w.start = gitrepo.OpenRefs(w.gitDir).HeadCommit()
	if err = w.lock(); err == nil {
		err = w.writeRecord(w.Branch, "")
	}
	if err != nil {
		return nil, errors.Join(err, w.Discard())
	}
	w.Config = c.MovedTo(w.dir)
	return w, nil
}

// checkOut makes the folder, and runs a script that has git make it a worktree.
func (w *Worktree) checkOut(script string, args ...string) error {
	if err := hostfs.MakeDir(w.dir, 0o700); err != nil {
		return err
	}
	if _, err := w.git(script, args, policy.Write, policy.Unprotect); err != nil {
		return errors.Join(fmt.Errorf("cannot make a worktree: %w", err), hostfs.RemoveAll(w.dir))
	}
	pointer, _ := hostfs.ReadBeneath(w.dir, ".git", 1<<20)
	if w.gitDir = strings.TrimSpace(strings.TrimPrefix(string(pointer), "gitdir: ")); !path.IsAbs(w.gitDir) {
		w.gitDir = path.Join(w.dir, w.gitDir)
	}
	if !w.isOwnGitDir(w.gitDir) {
		return fmt.Errorf("git did not make a worktree in %s", w.dir)
	}
	return nil
}

func (w *Worktree) isOwnGitDir(dir string) bool {
	return strings.HasSuffix(dir, "/worktrees/"+path.Base(w.dir))
}

// Save commits what is left to the branch, and removes the worktree. If nothing has changed, it deletes the branch too.
// The warnings say where more of the result is.
func (w *Worktree) Save() (warnings []string, err error) {
	defer w.release()
	hasHeld := func() bool { return len(held.Open(w.origin.RecordsDir()).Beneath(w.dir)) > 0 }
	unchanged := w.start
	if hasHeld() || w.hadWork {
		unchanged = "" // the user needs the branch to commit held writes, and its reflog after a reset
	}
	head := w.ownHead()
	output, err := w.git(saveScript, []string{unchanged}, policy.Write)
	if err != nil {
		return nil, fmt.Errorf("cannot commit the result to %s (%w); it is still in %s", w.Branch, err, w.dir)
	}
	if strings.Contains(output, unchangedMark) {
		w.Branch = ""
	}
	ended := w.Branch
	if strings.Contains(output, divergedMark) {
		ended += "-head"
		warnings = append(warnings, "the command moved off its branch; where it ended is on "+ended)
	}
	if err := w.writeRecord(ended, head); err != nil {
		warnings = append(warnings, "the session may not find its files when it is resumed: "+err.Error())
	}
	if strings.Contains(output, nestedMark) {
		return append(warnings, "a branch cannot hold the repositories in the worktree, so that stays in "+w.dir), nil
	}
	if hasHeld() {
		const format = "the branch lacks the held writes, so the worktree stays in %s; " +
			"apply them with `cordon review`, and commit them there"
		return append(warnings, fmt.Sprintf(format, w.dir)), nil
	}
	return warnings, w.remove()
}

func (w *Worktree) remove() error {
	return errors.Join(hostfs.RemoveAll(w.dir), hostfs.RemoveAll(w.gitDir))
}

// Discard takes back what Add or Return did, for a run that has not started.
func (w *Worktree) Discard() error {
	defer w.release()
	switch {
	case w.hasStayed:
		return nil
	case w.isReturn:
		_, err := w.Save()
		return err
	}
	_, err := w.git(`git update-ref -d "refs/heads/$2"`, nil)
	if w.recordDir != "" {
		err = errors.Join(err, hostfs.RemoveAll(w.recordDir))
	}
	return errors.Join(err, w.remove())
}

// gitConfig returns the original workspace's config, offline, with the worktree granted under keys.
func (w *Worktree) gitConfig(keys []policy.Key) (*config.Config, error) {
	const origin = "--worktree"
	var layer policy.Layer
	base := w.origin.Base()
	err := errors.Join(
		// The command could have written the git config in the private home.
		layer.Set(base, policy.Home.String(), "ephemeral", origin),
		layer.Set(base, policy.Offline.String(), "true", origin),
	)
	for _, key := range keys {
		err = errors.Join(err, layer.Set(base, key.String(), paths.Spell(w.dir, "/"), origin))
	}
	if err != nil {
		return nil, err
	}
	return w.origin.Unlimited().With(&layer), nil
}

// git runs a script in a sandbox under gitConfig, and returns its output. The script gets the folder, the branch, and
// then args.
func (w *Worktree) git(script string, args []string, keys ...policy.Key) (string, error) {
	c, err := w.gitConfig(keys)
	if err != nil {
		return "", err
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return "", err
	}
	defer null.Close()
	reader, writer, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer reader.Close()
	run, err := w.supervisor.Start(supervisor.Request{
		Config: c, Purpose: supervisor.Housekeeping, Dir: w.origin.Workspace,
		Argv:    append([]string{"/bin/sh", "-c", script, "sh", w.dir, w.Branch}, args...),
		Streams: [3]int{int(null.Fd()), int(writer.Fd()), int(writer.Fd())},
		OnBlock: func(supervisor.Block) {}, OnWarning: func(string) {},
	})
	_ = writer.Close()
	if err != nil {
		return "", err
	}
	output, _ := io.ReadAll(io.LimitReader(reader, 64<<20))
	_, _ = io.Copy(io.Discard, reader)
	if result := run.Wait(); result.ExitCode != 0 {
		tail := string(output[max(len(output)-2048, 0):])
		return "", errors.Join(result.Err, errors.New(strings.Join(strings.Fields(tail), " ")))
	}
	return string(output), nil
}
