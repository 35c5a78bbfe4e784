// Package runsc has what the two backends that can run on gVisor's kernel share: gvisor, and podman with that runtime.
// Start with Traits.
package runsc

import (
	"errors"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// Traits are those of any backend whose init runs on gVisor's kernel.
type Traits struct{ backend.Defaults }

// Transport is Bridged, as runsc passes no socket in.
func (Traits) Transport() backend.Transport { return backend.Bridged }

// NoGuard names what the guard lacks.
func (Traits) NoGuard() error { return errors.New("gVisor's kernel has no seccomp listener") }

// Cgroups is NoCgroups, as the command is no process of the host's.
func (Traits) Cgroups() backend.Cgroups { return backend.NoCgroups }

// Refuses returns a new map, which has the grants of sockets and GPUs.
func (Traits) Refuses() map[policy.Key]string {
	return map[policy.Key]string{
		policy.GPU:     "gVisor does not show the host's devices; use the native or the bwrap backend",
		policy.Sockets: "gVisor opens all of the host's sockets or none; use network.host_ports, or the native backend",
	}
}

// Mechanisms returns a new map, which says what stands in for the guard.
func (Traits) Mechanisms() map[string]string {
	return map[string]string{
		backend.TopicNetwork: "the gateway; a client that ignores the proxy variables needs a name, " +
			"and a port that network.allow spells out",
		backend.TopicHostSockets: "gVisor",
		policy.Pids.String():     "watchdog in init",
	}
}
