// Package ignored keeps git on the host ignoring the files that a sandbox cannot see. Otherwise a command could have
// the user's next `git add -A` stage a secret.
//
// There are many ways to that: an edit, a checkout, a new exception, a moved folder, another repository. So no write is
// judged. A Keeper compares the outcome, and adds a line for each file that git has stopped ignoring.
package ignored

import (
	"cmp"
	"context"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Options say where a Keeper works.
type Options struct {
	Workspace string
	// UserGit is the user's own config. GlobalList is the ignore file that git reads if no config names one.
	UserGit    gitconfig.Loader
	GlobalList string
	// MayWrite reports whether the sandbox could write a real path. No other file is changed.
	MayWrite func(name string) bool
}

// Keeper serves one sandbox. It is safe for concurrent use.
type Keeper struct {
	options Options
	ctx     context.Context

	mu sync.Mutex
	// files has them by their folder's identity and their name, which outlast a move of the folder.
	files map[place]*file
}

type place struct{ folder, name string }

func placeOf(name string) place { return place{hostfs.Identity(path.Dir(name)), path.Base(name)} }

type file struct {
	path string
	// top is the identity of the work tree that first held it. Those further out do not look into that one.
	top        string
	wasIgnored func() bool
	// checked has the rules that need no second look, for each work tree from the innermost.
	checked []rules
	// addedTo is the list that has got a line since the last report, and isExposed means that none could.
	addedTo   string
	isExposed bool
}

// isAt is false once the file has been deleted, or its folder has moved.
func (f *file) isAt(at place) bool { return placeOf(f.path) == at && hostfs.Lstat(f.path).Mode != 0 }

// New returns a Keeper that looks at its files until ctx ends, as the user may run git beside a long command.
func New(ctx context.Context, options Options) *Keeper {
	return &Keeper{options: options, ctx: ctx, files: map[place]*file{}}
}

// Add takes the real paths of hidden files. Each that git ignores now stays ignored.
func (k *Keeper) Add(names ...string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.files) == 0 && len(names) > 0 {
		time.AfterFunc(pause, k.poll)
	}
	in := newReader(&k.options)
	for _, name := range names {
		at := placeOf(name)
		if known := k.files[at]; known != nil {
			known.path = name
			continue
		}
		first := in.rulesFor(name, cmp.Or(in.topAbove(name), k.options.Workspace))
		k.files[at] = &file{
			path: name, top: hostfs.Identity(first.top), checked: []rules{first},
			wasIgnored: sync.OnceValue(func() bool {
				isIgnored, _ := first.match()
				return isIgnored
			}),
		}
	}
}

const pause = 50 * time.Millisecond

func (k *Keeper) poll() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.ctx.Err() == nil {
		start := time.Now()
		k.check()
		time.AfterFunc(max(pause, 50*time.Since(start)), k.poll)
	}
}

// Report follows a command's end, and returns warnings. changed has the paths that it changed, which may be relative to
// the workspace.
func (k *Keeper) Report(changed []string) (warnings []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.followMoves(changed)
	k.check()
	in := newReader(&k.options)
	for _, f := range k.files {
		name := paths.Spell(f.path, k.options.Workspace)
		switch {
		case f.isExposed:
			warnings = append(warnings, "git no longer ignores "+name+", which is hidden, and no ignore file could be "+
				"written; ignore it again before you run `git add`")
		case f.addedTo != "" && slices.ContainsFunc(k.rulesAround(in, f), rules.needsAddedLine):
			warnings = append(warnings, "git would no longer ignore "+name+", which is hidden, so it is now listed in "+
				paths.Spell(f.addedTo, k.options.Workspace))
		}
		f.addedTo, f.isExposed = "", false
	}
	slices.Sort(warnings)
	return warnings
}

func (k *Keeper) followMoves(changed []string) {
	names := map[string]bool{}
	for at, f := range k.files {
		if !f.isAt(at) {
			names[at.name] = true
		}
	}
	for _, name := range changed {
		if !names[path.Base(name)] {
			continue
		}
		if !path.IsAbs(name) {
			name = k.options.Workspace + "/" + name
		}
		if f := k.files[placeOf(name)]; f != nil {
			f.path = name
		}
	}
}

func (k *Keeper) check() {
	in := newReader(&k.options)
	for at, f := range k.files {
		now := k.rulesAround(in, f)
		if slices.EqualFunc(now, f.checked, rules.equal) || !f.isAt(at) || !f.wasIgnored() {
			continue
		}
		f.checked, f.isExposed = now, false
		for _, r := range now {
			if isIgnored, by := r.match(); !isIgnored {
				k.ignoreAgain(f, r, by)
				f.checked = nil // a command may take the line out before the next look
			}
		}
	}
}

// rulesAround returns the rules of each work tree that could stage a file.
func (k *Keeper) rulesAround(in *reader, f *file) (all []rules) {
	for top := in.topAbove(f.path); top != ""; top = in.topAbove(top) {
		all = append(all, in.rulesFor(f.path, top))
		if paths.Within(k.options.Workspace, top) || hostfs.Identity(top) == f.top {
			break
		}
	}
	return all
}

// ignoreAgain adds to the first list that would have the last word. Unless an exception is in the way, that is
// info/exclude, which no checkout or commit sees.
func (k *Keeper) ignoreAgain(f *file, r rules, by int) {
	for list := max(by, 1); list < len(r.lists); list++ {
		if k.options.MayWrite(r.files[list]) && r.add(list) == nil {
			f.addedTo = r.files[list]
			return
		}
	}
	f.isExposed = true
}
