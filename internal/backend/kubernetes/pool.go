package kubernetes

import (
	"errors"
	"net"
	"os"
	"path"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/socket"
)

// poolDir is in the state directory, and holds only sockets. Its last name is the format's version.
const poolDir = "pods/v1"

const defaultPoolSize, defaultIdle = 1, 5 * time.Minute

// pool is the pods of one order that are started in advance, and wait until a run claims them. Each has a slot: a
// socket on which its holder listens.
type pool struct {
	order    *order
	dir, key string
	size     int
	idle     time.Duration
}

func poolFor(c *config.Config, o *order, isTrial bool) pool {
	if isTrial {
		return pool{}
	}
	return pool{
		order: o, dir: hostfs.Resolve(path.Join(c.Host.StateDir(), poolDir)).Path, key: o.key(),
		size: int(c.Policy.Number(policy.KubernetesPool, defaultPoolSize)),
		idle: time.Duration(c.Policy.Number(policy.KubernetesIdle, float64(defaultIdle))),
	}
}

func (p pool) slot(number int) string { return p.key + "-" + strconv.Itoa(number) }

func dial(dir, slot string) (holder *link.Conn, err error) {
	err = socket.At(dir, slot, func(address *net.UnixAddr) error {
		conn, err := net.DialUnix("unix", nil, address)
		if err != nil {
			return err
		}
		fd, err := socket.Descriptor(conn)
		if err == nil {
			holder = link.NewConn(fd, link.MaxToSupervisor)
		}
		return err
	})
	return holder, err
}

// claim prefers a pod that is ready to one that is still starting. It returns nil if there is neither.
func (p pool) claim() (*claimedPod, error) {
	for _, patience := range []int64{onlyIfReady, willWait} {
		for number := range p.size {
			holder, err := dial(p.dir, p.slot(number))
			if err != nil {
				continue
			}
			_ = holder.Send(&link.Message{Kind: link.Ready, Number: patience}) // the answer fails too
			if claimed, err := awaitClaim(holder); claimed != nil || err != nil {
				return claimed, err
			}
		}
	}
	return nil, nil
}

// fill starts a holder for each empty slot, with the files of a manifest. Failures only leave a slot empty.
func (p pool) fill(manifest func() []byte) {
	if p.size == 0 {
		return
	}
	unlock, err := hostfs.Lock(p.dir)
	if err != nil {
		return
	}
	listeners := map[string]*os.File{}
	for number := range p.size {
		if listener, err := p.listen(p.slot(number)); err == nil {
			listeners[path.Join(p.dir, p.slot(number))] = listener
		}
	}
	unlock()
	files := sync.OnceValue(manifest)
	for slot, listener := range listeners {
		_ = startHolder(task{Order: p.order, Slot: slot, Idle: p.idle, Files: files()}, listener)
	}
}

// listen fails if a holder has the slot. It takes over the slot of a holder that was killed.
func (p pool) listen(slot string) (file *os.File, err error) {
	holder, err := dial(p.dir, slot)
	if err == nil {
		return nil, errors.Join(os.ErrExist, holder.Close())
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path.Join(p.dir, slot)) //nolint:forbidigo // the pool is in Cordon's state directory
	}
	err = socket.At(p.dir, slot, func(address *net.UnixAddr) error {
		listener, err := net.ListenUnix("unix", address)
		if err != nil {
			return err
		}
		defer listener.Close()
		listener.SetUnlinkOnClose(false)
		file, err = listener.File()
		return err
	})
	return file, err
}

// Drain ends the pods that wait in any of this user's pools, and returns how many there were.
func Drain(stateDir string) (count int) {
	dir := hostfs.Resolve(path.Join(stateDir, poolDir)).Path
	slots, _, _ := hostfs.List(dir, 0)
	for _, slot := range slots {
		if holder, err := dial(dir, slot.Name()); err == nil {
			_ = holder.Send(&link.Message{Kind: link.Dismiss})
			_ = holder.Close()
			count++
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path.Join(dir, slot.Name())) //nolint:forbidigo // the pool is in Cordon's state directory
		}
	}
	return count
}
