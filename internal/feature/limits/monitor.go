package limits

import (
	"time"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/limits/cgroup"
)

// monitor implements supervisor.Cgroup. The kernel enforces a cgroup's limits silently, so it polls their counters.
type monitor struct {
	group   *cgroup.Group
	reached func(link.Limit)
}

func (m monitor) Procs() []int { return m.group.Procs }

func (m monitor) Remove() { m.group.Remove() }

func (m monitor) Check() {
	if m.group.Hit(cgroup.Memory) {
		m.reached(link.LimitMemory)
	}
	if m.group.Hit(cgroup.Pids) {
		m.reached(link.LimitPids)
	}
}

func (m monitor) Watch() (stop func()) {
	ticker := time.NewTicker(250 * time.Millisecond)
	stopped := make(chan struct{})
	go func() {
		for {
			select {
			case <-ticker.C:
				m.Check()
			case <-stopped:
				return
			}
		}
	}()
	return func() {
		close(stopped)
		ticker.Stop()
		m.Check()
	}
}
