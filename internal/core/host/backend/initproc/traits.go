package initproc

import (
	"errors"
	"math"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// Traits are how a backend differs from the native one, which has only Early.
type Traits struct {
	// Shape is for the plan. The supervisor fills in Guarded, and Scratch if NeedsScratch is set.
	layout.Shape
	NeedsScratch bool
	// Early means that init starts with no plan, while that is being made.
	Early bool
	// NoGuard says why the guard can never run there.
	NoGuard error
	// Bridged means that init shares no descriptor with the host, and so has no record. It can stay warm only with StaysWarm.
	Bridged, StaysWarm bool
	// Copies means that the command works on copies of the host's files, whose changes are judged as they come back.
	Copies bool
	// MayLackGuard means that init goes without the guard where it must, unless the request needs more of that than Copies gives.
	MayLackGuard bool
	// NoCgroup means that the command cannot join a cgroup of the host's. With Quota, its container has one for the CPUs.
	NoCgroup, Quota bool
	// Refuses says why each of these keys cannot be enforced, if it is set, and what to do.
	Refuses map[policy.Key]string
	// Unfit says the same of the config as a whole.
	Unfit error
	// Settings are the backend's own defaults, for keys that the policy leaves alone.
	Settings []config.Setting
	// Mechanisms replace the usual lines of `cordon policy`, by their keys.
	Mechanisms map[string]string
}

// NoFallbackError is an error of a backend that is no lack of this host's, and so never leads to the fallback.
type NoFallbackError struct{ Err error }

func (s NoFallbackError) Error() string { return s.Err.Error() }

func (s NoFallbackError) Unwrap() error { return s.Err }

// OnGVisor returns the traits of any backend whose init runs on gVisor's kernel.
func OnGVisor() Traits {
	return Traits{
		NoGuard: errors.New("gVisor's kernel has no seccomp listener"), Bridged: true, NoCgroup: true,
		Refuses: map[policy.Key]string{policy.Sockets: "gVisor opens all of the host's sockets or none; use network.host_ports, or the native backend"},
		Mechanisms: map[string]string{
			"network":            "the gateway; a client that ignores the proxy variables needs a name, and a port that network.allow spells out",
			"the host's sockets": "gVisor",
			policy.Pids.String(): "watchdog in init",
		},
	}
}

// Cores returns how many a limit on CPUs takes, in whole ones.
func Cores(limits policy.Limits) int64 { return int64(math.Ceil(limits.CPUs)) }
