// Package worktree gives a run a git worktree of its own. Git itself only ever
// runs inside a sandbox. Start with Add, and then Worktree.Save.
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
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Worktree is a checkout of HEAD on a new branch.
type Worktree struct {
	supervisor *supervisor.Supervisor

	Branch string
	// Config is the policy for commands in it.
	Config *config.Config

	origin      *config.Config
	dir, gitDir string
}

const (
	addScript = `git rev-parse -q --verify HEAD >/dev/null ||
	{ echo "it needs a git repository with a commit"; exit 1; }
git -c core.hooksPath=/dev/null worktree add -q -b "$2" "$1" HEAD`

	// The command may have left changes uncommitted, or moved to another branch.
	saveScript = `cd "$1" && git add -A || exit
git var GIT_COMMITTER_IDENT >/dev/null 2>&1 ||
	export GIT_AUTHOR_NAME=Cordon GIT_COMMITTER_NAME=Cordon \
		GIT_AUTHOR_EMAIL=cordon@localhost GIT_COMMITTER_EMAIL=cordon@localhost
git diff --cached --quiet ||
	git -c core.hooksPath=/dev/null -c commit.gpgSign=false -c gc.auto=0 \
		commit -qm "Save what the command left uncommitted" || exit
branch=$2
if git show-ref -q --verify "refs/heads/$2" && ! git merge-base --is-ancestor "refs/heads/$2" HEAD; then
	branch=$2-head; echo "$3"
fi
git update-ref "refs/heads/$branch" HEAD || exit
[ -z "$(find . -mindepth 2 -name .git | head -n 1)" ] || echo "$4"`

	// saveScript gets these as $3 and $4. It prints the first if the command left its branch, and the second if the
	// worktree holds other repositories.
	divergedMark = "cordon:diverged"
	nestedMark   = "cordon:nested"
)

// Add makes a worktree. It holds only what is committed.
func Add(sup *supervisor.Supervisor, c *config.Config) (*Worktree, error) {
	base := c.Host.XDG("DATA", "cordon/worktrees")
	if base == "" {
		return nil, errors.New("there is nowhere to put a worktree; set HOME or XDG_DATA_HOME")
	}
	name := fmt.Sprintf("%s-%04x", time.Now().UTC().Format("20060102-150405"), rand.N(1<<16))
	dir := path.Join(hostfs.Resolve(base).Path, name)
	w := &Worktree{supervisor: sup, Branch: "cordon/" + name, origin: c, dir: dir}
	if err := hostfs.MakeDir(w.dir, 0o700); err != nil {
		return nil, err
	}
	if _, err := w.git(addScript, policy.Write, policy.Unprotect); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot make a worktree: %w", err), hostfs.RemoveAll(w.dir))
	}
	pointer, _ := hostfs.ReadBeneath(w.dir, ".git", 1<<20)
	if w.gitDir = strings.TrimSpace(strings.TrimPrefix(string(pointer), "gitdir: ")); !path.IsAbs(w.gitDir) {
		w.gitDir = path.Join(w.dir, w.gitDir)
	}
	if !strings.HasSuffix(w.gitDir, "/worktrees/"+name) {
		return nil, fmt.Errorf("git did not make a worktree in %s", w.dir)
	}
	w.Config = c.MovedTo(w.dir)
	return w, nil
}

// Save commits what is left to the branch, and removes the worktree. The warnings say where more of the result is.
func (w *Worktree) Save() (warnings []string, err error) {
	output, err := w.git(saveScript, policy.Write)
	if err != nil {
		return nil, fmt.Errorf("cannot commit the result to %s (%w); it is still in %s", w.Branch, err, w.dir)
	}
	if strings.Contains(output, divergedMark) {
		warnings = append(warnings, "the command moved off its branch; where it ended is on "+w.Branch+"-head")
	}
	if strings.Contains(output, nestedMark) {
		return append(warnings, "a branch cannot hold the repositories in the worktree, so that stays in "+w.dir), nil
	}
	if len(held.Open(w.origin.RecordsDir()).Beneath(w.dir)) > 0 {
		const format = "the branch lacks the held writes, so the worktree stays in %s; " +
			"apply them with `cordon review`, and commit them there"
		return append(warnings, fmt.Sprintf(format, w.dir)), nil
	}
	return warnings, w.remove()
}

func (w *Worktree) remove() error {
	return errors.Join(hostfs.RemoveAll(w.dir), hostfs.RemoveAll(w.gitDir))
}

// Discard takes back a worktree in which nothing has run.
func (w *Worktree) Discard() error {
	_, err := w.git(`git update-ref -d "refs/heads/$2"`)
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

// git runs a script in a sandbox under gitConfig, and returns its output.
func (w *Worktree) git(script string, keys ...policy.Key) (string, error) {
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
		Argv:    []string{"/bin/sh", "-c", script, "sh", w.dir, w.Branch, divergedMark, nestedMark},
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
