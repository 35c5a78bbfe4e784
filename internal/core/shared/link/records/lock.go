package records

import (
	"errors"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// lease keeps the workspace's lock from one call to the next, as a round trip costs ten times as much as a call.
type lease struct {
	mu      sync.Mutex // held against the timer that ends the lease
	isInUse bool       // from Lock until Unlock
	isValid bool       // from the supervisor's answer until the timer
}

// leaseTime is how long the lock may be kept while no call needs it.
const leaseTime = 10 * time.Millisecond

// Lock is hostfs.AwaitLock for the workspace's lock. It does not pause between tries, as the supervisor does.
func (c *Client) Lock(keepWaiting func(waited time.Duration) bool) error {
	c.lease.mu.Lock()
	defer c.lease.mu.Unlock()
	for start := time.Now(); !c.lease.isValid; {
		version, err := c.ask(link.AskLock, "", "")
		if errors.Is(err, hostfs.ErrLocked) && keepWaiting(time.Since(start)) {
			continue
		}
		if err != nil {
			return err
		}
		if string(version) != c.version {
			clear(c.stamps)
		}
		c.version, c.lease.isValid = string(version), true
		time.AfterFunc(leaseTime, c.endLease)
	}
	c.lease.isInUse = true
	return nil
}

// Unlock lets the lock go, at the latest when the lease ends.
func (c *Client) Unlock() {
	c.lease.mu.Lock()
	defer c.lease.mu.Unlock()
	c.lease.isInUse = false
	c.releaseIfFree()
}

func (c *Client) endLease() {
	c.lease.mu.Lock()
	defer c.lease.mu.Unlock()
	c.lease.isValid = false
	c.releaseIfFree()
}

func (c *Client) releaseIfFree() {
	if !c.lease.isValid && !c.lease.isInUse {
		c.send(link.NewAsk(link.AskUnlock, "", ""))
	}
}
