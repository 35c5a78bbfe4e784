package remask

import (
	"errors"
	"io/fs"
	"maps"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// startDelay is longer than most runs, which thus pay nothing.
const startDelay = 20 * time.Millisecond

func (m *Masks) afterStart(work func()) {
	time.AfterFunc(startDelay, func() {
		if m.ctx.Err() == nil {
			work()
		}
	})
}

// Keep mounts the plan's masks again when the host replaces their files. It calls lost for a path that it cannot hide.
func (m *Masks) Keep(lost func(name string, err error)) {
	if m.walls.Unmounted || len(m.walls.Masks)+len(m.walls.Frozen) == 0 {
		return
	}
	m.afterStart(func() {
		switch err := m.with(func() error { return nil }); {
		case err != nil:
		case m.mounts != nil:
			m.keepMounted(lost)
		default:
			m.reportReplaced(lost)
		}
	})
}

func (m *Masks) keepMounted(lost func(string, error)) {
	await, stop := watchMounts(m.walls.Pid)
	defer stop()
	for m.ctx.Err() == nil {
		// A file that is moved aside takes its mask along and wakes nothing, so look anyway.
		pause := 50 * time.Millisecond
		start := time.Now()
		for name := range m.walls.Masks {
			err := m.restore(name)
			if errors.Is(err, fs.ErrNotExist) {
				pause = 5 * time.Millisecond
			} else if err != nil && !errors.Is(err, errEnded) {
				lost(name, err)
			}
		}
		for name := range m.walls.Frozen {
			// The sweep catches what this misses.
			if err := m.with(func() error { return m.mounts.restore(name, link.Itself) }); errors.Is(err, fs.ErrNotExist) {
				pause = 5 * time.Millisecond
			}
		}
		if !await(max(pause, 50*time.Since(start))) {
			return
		}
	}
}

func (m *Masks) restore(name string) error {
	return m.with(func() error {
		mask := emptyMask
		if m.walls.Masks[name] != "" {
			if own, err := m.copies.of(name); err == nil {
				mask = own
			}
		}
		return m.mounts.restore(name, link.OwnDir+"/"+mask)
	})
}

// reportReplaced is for mounts that are out of reach.
func (m *Masks) reportReplaced(lost func(string, error)) {
	inodes := maps.Clone(m.inodes)
	for len(inodes) > 0 && m.ctx.Err() == nil {
		for name, inode := range inodes {
			if now := hostfs.Lstat(name).Inode; now != inode && now != 0 {
				delete(inodes, name)
				lost(name, errOutOfReach)
			}
		}
		time.Sleep(20*time.Millisecond + time.Duration(len(inodes))*50*time.Microsecond)
	}
}
