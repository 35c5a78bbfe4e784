package guard

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// workspaceLock keeps the workspace's other runs from writing while a call is served. It is a lock on the folder of
// records, which they all share.
type workspaceLock struct {
	call    *notify.Call
	send    func(*link.Message)
	folder  recordsFolder // or nil
	timeout time.Duration
	nested  nestedPlaces

	isHeld    bool
	hasCaller bool // false for the work that follows a command's end
}

// errStalled is the error of a call that could not get the lock.
const errStalled = unix.ETIMEDOUT

// acquire takes the lock until the call is answered. Another run may be frozen while it holds the lock, so acquire
// waits only for as long as the caller does.
func (l *workspaceLock) acquire() error {
	const noticeAfter = 2 * time.Second
	const waitAtEnd = time.Second // once the command has ended, the user is waiting
	if l.isHeld {
		return nil
	}
	if l.folder == nil {
		l.nested.check()
		return nil
	}
	hasTold := false
	err := l.folder.Lock(func(waited time.Duration) bool {
		if waited > noticeAfter && !hasTold {
			hasTold = true
			const text = "a write is waiting for another run in this workspace, which may be frozen"
			l.send(&link.Message{Kind: link.Notice, Text: text})
		}
		if !l.hasCaller {
			return waited < waitAtEnd
		}
		return l.call.Pending().IsWaiting() && (l.timeout == 0 || waited < l.timeout)
	})
	if errors.Is(err, hostfs.ErrLocked) {
		return errStalled
	}
	l.isHeld = err == nil // some file systems have no locks, and a supervisor that has gone takes none
	l.nested.check()
	return nil
}

func (l *workspaceLock) release() {
	if l.isHeld {
		l.isHeld = false
		l.folder.Unlock()
	}
}
