package remask

import (
	"errors"
	"io/fs"
	"maps"
	"sync"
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

// Keep mounts the plan's masks again when the host replaces their files, and masks new credential files. It calls lost
// for a path that it should be able to hide and cannot.
func (m *Masks) Keep(c Credentials, lost func(name string, err error)) {
	m.watcher = sync.OnceValue(func() *watcher { return m.newWatcher(c, lost) })
	m.afterStart(func() { m.watcher().run() })
	if m.walls.Unmounted || len(m.walls.Masks)+len(m.walls.Frozen) == 0 {
		return
	}
	m.afterStart(func() {
		switch canMount, err := m.hasMounts(); {
		case err != nil:
		case canMount:
			m.keepMounted(c, lost)
		default:
			m.reportReplaced(c, lost)
		}
	})
}

// Refresh brings a secret file's mask up to date without waiting for the watcher. It reports whether the sandbox now
// shows a current copy in the file's place. Keep must have been called.
func (m *Masks) Refresh(name string) bool {
	if !m.walls.Unmounted && !m.CanMount() {
		return false
	}
	const patience = time.Second
	for start := time.Now(); time.Since(start) < patience; time.Sleep(batchPause) {
		if isCurrent, isChecked := m.watcher().refresh(name); isChecked {
			return isCurrent
		}
	}
	return false
}

// CanMount reports whether the masks are mounts that can be changed while the sandbox runs.
func (m *Masks) CanMount() bool {
	canMount, _ := m.hasMounts()
	return canMount
}

func (m *Masks) hasMounts() (has bool, err error) {
	err = m.with(func() error {
		has = m.mounts != nil
		return nil
	})
	return has, err
}

func (m *Masks) keepMounted(c Credentials, lost func(string, error)) {
	await, stop := watchMounts(m.walls.Pid)
	defer stop()
	for m.ctx.Err() == nil {
		// A file that is moved aside takes its mask along and wakes nothing, so look anyway.
		pause := 50 * time.Millisecond
		start := time.Now()
		for name := range m.walls.Masks {
			err := m.restore(name, c)
			if errors.Is(err, fs.ErrNotExist) {
				pause = 5 * time.Millisecond
			} else if err != nil && !errors.Is(err, errEnded) {
				lost(name, err)
			}
		}
		for name := range m.walls.Frozen {
			// The sweep catches what this misses.
			err := m.with(func() error { return m.mounts.restore(name, func() string { return link.Itself }) })
			if errors.Is(err, fs.ErrNotExist) {
				pause = 5 * time.Millisecond
			}
		}
		if !await(max(pause, 50*time.Since(start))) {
			return
		}
	}
}

func (m *Masks) restore(name string, c Credentials) error {
	return m.with(func() error {
		return m.mounts.restore(name, func() string {
			if m.walls.Masks[name] == "" {
				return link.EmptyFile
			}
			if c.IsWritten(name) {
				return ""
			}
			own, err := m.copies.of(name)
			if err != nil {
				return link.EmptyFile
			}
			return link.OwnDir + "/" + own
		})
	})
}

// reportReplaced is for mounts that are out of reach. A credential file is not lost while it holds no secret.
func (m *Masks) reportReplaced(c Credentials, lost func(string, error)) {
	harmless := map[string]hostfs.Info{}
	inodes := maps.Clone(m.inodes)
	for len(inodes) > 0 && m.ctx.Err() == nil {
		for name, inode := range inodes {
			now := hostfs.Lstat(name)
			if now.Inode == inode || now.Inode == 0 || now == harmless[name] {
				continue
			}
			inodes[name] = 0 // a later file may get the old number
			if m.walls.Masks[name] == "" || c.isSecret(name) {
				delete(inodes, name)
				lost(name, errOutOfReach)
			} else if isSettled(now) {
				harmless[name] = now
			}
		}
		time.Sleep(20*time.Millisecond + time.Duration(len(inodes))*50*time.Microsecond)
	}
}
