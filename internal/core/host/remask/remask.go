// Package remask changes a running sandbox's masks. A mask is a mount over a file that hides it, and shows an empty
// file or a copy with placeholders. If the host replaces the file, as editors do, the mask goes with the old one.
//
// Start with Masks. Masks.Keep puts lost masks back, and starts the watcher that masks new credential files.
package remask

import (
	"context"
	"errors"
	"path"
	"sync"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Walls describes a sandbox.
type Walls struct {
	// Pid is init's, or 0 if that is not a process of this host.
	Pid int
	// Unmounted means that paths are judged as they are used, and nothing is mounted.
	Unmounted bool
	// OwnDir is the host's folder that is shown at link.OwnDir, or "" if init has made that.
	OwnDir string
	// Masks and Frozen are the plan's.
	Masks, Frozen map[string]string
}

var (
	errOutOfReach = errors.New("this backend's mounts are out of reach")
	errEnded      = errors.New("the sandbox has ended")
)

// A cover is the means by which one sandbox hides files. Its paths are real, and it follows no link in them.
// A mask is known by the name of the file in link.OwnDir that it shows.
type cover interface {
	// maskAt returns "" for a file that has no mask. It fails if there is no regular file at the path.
	maskAt(name string) (mask string, err error)
	put(name, mask string) error
	remove(name string) error
}

var emptyMask = path.Base(link.EmptyFile)

// Masks are those of one sandbox. It is safe for concurrent use.
type Masks struct {
	ctx   context.Context
	walls Walls
	// inodes has what each masked path was at the start, if no mount can be looked at later.
	inodes map[string]uint64
	// watcher makes the watcher when it is first needed. Keep sets it.
	watcher func() *watcher

	mu     sync.Mutex
	cover  cover   // nil until it is needed
	mounts *mounts // nil unless that is the cover
	copies *copies
}

// New opens nothing yet. What is opened later is closed when ctx ends.
func New(ctx context.Context, walls Walls) *Masks {
	m := &Masks{ctx: ctx, walls: walls}
	if walls.Pid == 0 && !walls.Unmounted {
		m.inodes = inodesOf(walls.Masks)
	}
	return m
}

func inodesOf(masks map[string]string) map[string]uint64 {
	inodes := map[string]uint64{}
	for name := range masks {
		inodes[name] = hostfs.Lstat(name).Inode
	}
	return inodes
}

// with calls use under the lock, with the cover open.
func (m *Masks) with(use func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return errEnded
	}
	if m.cover == nil {
		if err := m.open(); err != nil {
			return err
		}
		context.AfterFunc(m.ctx, m.close)
	}
	err := use()
	if err != nil && (m.ctx.Err() != nil || m.mounts != nil && m.mounts.hasEnded()) {
		return errEnded
	}
	return err
}

func (m *Masks) open() (err error) {
	m.copies = newCopies(m.walls.Masks, m.openOwnDir)
	if m.walls.Unmounted {
		m.cover = &marks{fixed: fixed{planned: m.walls.Masks}, copies: m.copies, masks: map[string]string{}}
		return nil
	}
	if m.walls.Pid != 0 {
		m.mounts, err = openMounts(m.walls.Pid, m.copies)
	}
	switch {
	case errors.Is(err, errEnded):
		return err
	case m.mounts != nil:
		m.cover = m.mounts
	case m.inodes == nil:
		m.inodes = inodesOf(m.walls.Masks)
		fallthrough
	default:
		m.cover = &fixed{planned: m.walls.Masks, inodes: m.inodes}
	}
	return nil
}

func (m *Masks) openOwnDir() (int, error) {
	switch {
	case m.walls.OwnDir != "":
		return hostfs.OpenFolder(m.walls.OwnDir)
	case m.mounts != nil:
		return m.mounts.openOwnDir()
	}
	return -1, errOutOfReach
}

func (m *Masks) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.copies.close()
	if m.mounts != nil {
		m.mounts.close()
	}
}

// Show makes the sandbox show content in place of the regular file at a real path. A file that an empty mask hides
// stays empty.
func (m *Masks) Show(name string, content []byte) error {
	return m.with(func() error {
		mask, err := m.cover.maskAt(name)
		if err != nil || mask == emptyMask {
			return err
		}
		if mask != "" && !m.isShared(mask, name) {
			m.copies.assign(mask, name)
			return m.copies.write(mask, content)
		}
		if mask, err = m.copies.of(name); err != nil {
			return err
		}
		if err := m.copies.write(mask, content); err != nil {
			return err
		}
		return m.cover.put(name, mask)
	})
}

func (m *Masks) maskAt(name string) (mask string, err error) {
	err = m.with(func() (err error) {
		mask, err = m.cover.maskAt(name)
		return err
	})
	return mask, err
}

// hide masks a file at once, with the copy that its path last had.
func (m *Masks) hide(name string) error {
	return m.with(func() error {
		mask, err := m.cover.maskAt(name)
		if err != nil || mask != "" {
			return err
		}
		if mask, err = m.copies.of(name); err != nil {
			return err
		}
		return m.cover.put(name, mask)
	})
}

// uncover takes the copies off a file, and reports whether it is now in view.
func (m *Masks) uncover(name string) bool {
	return nil == m.with(func() error {
		for {
			mask, err := m.cover.maskAt(name)
			if err != nil || mask == "" {
				return err
			}
			if err := m.cover.remove(name); err != nil {
				return err
			}
		}
	})
}

// isShared reports whether another path shows this copy too. A file that is moved aside takes its mask along, and the
// file that takes its place gets the same copy.
func (m *Masks) isShared(mask, name string) bool {
	owner := m.copies.owners[mask]
	if owner == name || owner == "" {
		return false
	}
	there, _ := m.cover.maskAt(owner)
	return there == mask
}
