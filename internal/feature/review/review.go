// Package review lists a workspace's held writes for a person, and applies or drops them.
//
// A Review is a snapshot. It has each write and each file on the host as they were when it was opened, and it applies
// those very bytes, or nothing. Start at Open. show.go and config.go describe an Item, apply.go and install.go write
// it, and quarantine.go finds the files that runs have moved aside.
package review

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Place says where a workspace and its state are.
type Place struct {
	// These are real paths.
	Workspace, RecordsDir string
	// Home is what ~ means in git's config.
	Home string
}

// Review is the chosen writes of one workspace. It is not safe for concurrent use.
type Review struct {
	Place
	// Items is sorted by path. Of the versions of one path, the latest comes first.
	Items []*Item

	only  []string
	store *held.Store
}

// Item is one write that waits.
type Item struct {
	*held.Write
	// Host is the file that the write would replace. A stand-in counts as absent.
	Host held.File
	// IsNamed means that the user has given this very path.
	IsNamed bool
	// Obstacle says why the write can only be dropped, or is "".
	Obstacle string
	// Aside is where a quarantined file is. It is "" for a write in the store.
	Aside string

	// merged is the file that a git config would become, and hooks has what that would switch on.
	merged []byte
	hooks  []hookFolder
	// mergedAsShown is merged before the real values are put back.
	mergedAsShown []byte
	secrets       secrets
}

// ErrNoWrite matches the error for a path at which nothing waits.
var ErrNoWrite = errors.New("no write is held")

// Open reads the writes at and beneath some real paths, or with none, all of them.
func Open(place Place, only []string) (*Review, error) {
	r := &Review{Place: place, only: only, store: held.Open(place.RecordsDir)}
	for _, write := range r.store.All() {
		r.Items = append(r.Items, &Item{Write: write})
	}
	r.Items = append(r.Items, quarantined(place.RecordsDir)...)
	for _, name := range only {
		if !slices.ContainsFunc(r.Items, func(item *Item) bool { return paths.Within(item.Path, name) }) {
			return nil, fmt.Errorf("%w at %s; `cordon review` lists those that are", ErrNoWrite, r.Relative(name))
		}
	}
	r.Items = slices.DeleteFunc(r.Items, func(item *Item) bool { return !r.isChosen(item.Path) })
	slices.SortStableFunc(r.Items, func(a, b *Item) int { return strings.Compare(a.Path, b.Path) })
	for i, item := range r.Items {
		item.IsNamed = slices.Contains(only, item.Path)
		if i > 0 && r.Items[i-1].Path == item.Path {
			item.Obstacle = "a later version of it waits too"
		}
		if item.Obstacle == "" {
			r.compare(item)
		}
	}
	return r, nil
}

// Waiting returns the paths at which a workspace's writes wait, and reads nothing in the workspace.
func Waiting(recordsDir string) (names []string) {
	names = held.Open(recordsDir).Beneath("/")
	for _, moved := range movedAside(recordsDir) {
		names = append(names, moved.from)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// IsHeldAt reports whether a write is held at a path, or beneath it.
func IsHeldAt(recordsDir, name string) bool { return len(held.Open(recordsDir).Beneath(name)) > 0 }

func (r *Review) isChosen(name string) bool {
	return len(r.only) == 0 || slices.ContainsFunc(r.only, func(dir string) bool { return paths.Within(name, dir) })
}

// Relative makes a path relative to the workspace, if it lies there.
func (r *Review) Relative(name string) string { return strings.TrimPrefix(name, r.Workspace+"/") }

// compare reads what the host has at an item's path.
func (r *Review) compare(item *Item) {
	var err error
	item.Host, err = item.readHost()
	switch {
	case err != nil:
		item.Obstacle = err.Error()
	case item.IsConfig:
		item.findSecrets()
		r.mergeConfig(item)
	default:
		item.findSecrets()
		item.restoreSecrets(item.Data)
	}
}

func (item *Item) readHost() (held.File, error) {
	info, err := hostfs.Look(item.Path)
	if err == nil && info.Kind() == unix.S_IFDIR {
		if item.isFolder() {
			return item.File, nil
		}
		return held.File{}, errors.New("a folder is in its place")
	}
	file, err := held.ReadPath(item.Path)
	if err != nil {
		return held.File{}, fmt.Errorf("what is in its place cannot be read: %w", err)
	}
	if item.isStandIn(file) {
		return held.File{}, nil
	}
	return file, nil
}

// isStandIn reports whether a file is what the guard shows a command in place of a held one. A killed run leaves it.
func (item *Item) isStandIn(file held.File) bool {
	if file.IsLink() {
		return strings.Contains(string(file.Data), "/dev/shm/.cordon-stand-in-")
	}
	return item.Base == "" && file.Mode == unix.S_IFREG|0o600 && len(file.Data) == 0
}

func (item *Item) isFolder() bool { return item.Mode&unix.S_IFMT == unix.S_IFDIR }

// IsThere reports whether the host has the write's content already.
func (item *Item) IsThere() bool { return item.Obstacle == "" && item.result().Equal(item.Host) }

// HostChanged reports whether the host's file is another than the one that the command meant to replace.
func (item *Item) HostChanged() bool {
	return item.Obstacle == "" && item.Host.Digest() != item.Base && !item.isBaseAsShown() && !item.IsThere()
}

// wouldOverwrite reports whether applying the write would replace a version that the command never saw. A git config
// is merged instead.
func (item *Item) wouldOverwrite() bool { return item.HostChanged() && !item.IsConfig }

// Skip says why Apply will leave the item alone, or returns "".
func (item *Item) Skip() string {
	switch {
	case item.Obstacle != "":
		return item.Obstacle + ", so it can only be dropped"
	case item.IsNamed || item.IsThere():
		return ""
	case len(item.secrets.lost) > 0:
		return item.describeLoss() + ", so it is applied only if you name its path"
	case item.IsRefused:
		return "the policy refuses writes to it, so it is applied only if you name its path"
	case item.IsStaleConflict():
		return "git no longer has its conflict, so it is applied only if you name its path"
	case item.wouldOverwrite():
		return "your file has changed since the write, so it is replaced only if you name its path"
	}
	return ""
}

// result returns the file that Apply would leave.
func (item *Item) result() held.File {
	if item.IsConfig {
		return held.File{Mode: configMode(item), Data: item.merged}
	}
	if item.secrets.restored != nil {
		return held.File{Mode: item.Host.Mode, Data: item.secrets.restored}
	}
	return item.File
}
