package supervisor

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// keeper answers the guard's Ask messages. For one that cannot reach the records folder, it holds the workspace's lock,
// and leaves each question on a file to checkedFiles.
type keeper struct {
	files          *checkedFiles // nil if the guard can reach the folder
	writeDisguised func(name string, written []byte) error
	setGroup       func(name string, number []byte) error
	send           func(*link.Message)

	// parts has the start of the next question's text. It is emptied once that is known to be too long.
	parts     []byte
	isTooLong bool

	unlock   func() // nil unless the lock is held
	released time.Time
	// patience is how long a change waits for the lock if the guard has not taken it.
	patience time.Duration
}

// lockPatience is short, as no other message is read meanwhile. The guard asks again for as long as its caller waits.
const lockPatience = 20 * time.Millisecond

// othersTurn is how long the lock stays free between two leases. Other runs poll for it, and would miss a shorter gap.
const othersTurn = time.Millisecond

func newKeeper(run journal.Run, rules []link.Rule, send func(*link.Message)) *keeper {
	return &keeper{files: newCheckedFiles(run, rules), send: send, patience: time.Second}
}

func (k *keeper) serve(ask *link.Message) {
	if ask.Question() == link.AskUnlock {
		k.release()
		k.released = time.Now()
		return
	}
	k.parts = append(k.parts, ask.Text...)
	if k.isTooLong || len(k.parts) > held.MaxStored {
		k.parts, k.isTooLong = nil, true
	}
	switch {
	case ask.Question() == link.AskPart:
		return
	case k.isTooLong:
		k.answer(nil, errors.New("it is too large"))
	default:
		k.answer(k.do(ask.Question(), ask.Hint, k.parts))
	}
	k.parts, k.isTooLong = nil, false
}

func (k *keeper) do(question link.Question, name string, text []byte) ([]byte, error) {
	if question == link.AskWrite {
		return nil, k.writeDisguised(name, text)
	}
	if question == link.AskGroup {
		return nil, k.setGroup(name, text)
	}
	if k.files == nil {
		return nil, errNotAllowed
	}
	switch question {
	case link.AskLock:
		time.Sleep(othersTurn - time.Since(k.released))
		err := k.lock(lockPatience)
		return fmt.Append(nil, k.files.local.Stamp(held.Folder), k.files.local.Stamp(journal.MemoryFile)), err
	case link.AskStamp:
		stamp, err := k.files.stamp(name)
		return fmt.Append(nil, stamp.Size, stamp.Changed), err
	case link.AskList:
		names, err := k.files.list(name)
		return []byte(strings.Join(names, " ")), err
	case link.AskRead:
		return k.files.read(name, string(text))
	case link.AskAppend:
		if name != journal.MemoryFile {
			return nil, k.files.append(name, text) // a claim must be stored even if a frozen run has the lock
		}
		return nil, k.underLock(func() error { return k.files.append(name, text) })
	case link.AskReplace:
		return nil, k.underLock(func() error { return k.files.replace(name, text) })
	case link.AskRemove:
		return nil, k.underLock(func() error { return k.files.remove(name) })
	case link.AskJoin:
		return k.files.join(name, text)
	case link.AskLeave:
		k.files.leave(name, len(text) > 0)
		return nil, nil
	default:
		return nil, errNotAllowed
	}
}

func (k *keeper) answer(result []byte, err error) {
	switch {
	case hostfs.IsAbsent(err):
		k.send(link.NewAnswer(link.AnswerAbsent, ""))
	case errors.Is(err, hostfs.ErrLocked):
		k.send(link.NewAnswer(link.AnswerLocked, ""))
	case err != nil:
		k.send(link.NewAnswer(link.AnswerFailed, err.Error()))
	default:
		for ; len(result) > link.MaxPart; result = result[link.MaxPart:] {
			k.send(link.NewAnswer(link.AnswerPart, string(result[:link.MaxPart])))
		}
		k.send(link.NewAnswer(link.AnswerDone, string(result)))
	}
}

func (k *keeper) isLocked() bool { return k.unlock != nil }

func (k *keeper) lock(patience time.Duration) (err error) {
	if !k.isLocked() {
		k.unlock, err = hostfs.LockWithin(k.files.run.RecordsDir, patience)
	}
	if errors.Is(err, hostfs.ErrLocked) {
		return err
	}
	return nil // some file systems have no locks
}

func (k *keeper) release() {
	if k.isLocked() {
		k.unlock()
		k.unlock = nil
	}
}

// underLock does not count on the guard to have taken the lock.
func (k *keeper) underLock(change func() error) error {
	if k.isLocked() {
		return change()
	}
	if err := k.lock(k.patience); err != nil {
		k.patience = lockPatience // one frozen run must not cost a second for each change
		return err
	}
	defer k.release()
	return change()
}

// close follows the end of the link.
func (k *keeper) close() {
	k.release()
	if k.files != nil {
		k.files.close()
	}
}
