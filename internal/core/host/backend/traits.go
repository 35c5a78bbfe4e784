package backend

import (
	"math"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// Traits says how a backend differs from the others. A backend embeds Defaults, and overrides what differs.
type Traits interface {
	Setup
	Enforcement
}

// Setup says how a backend's sandbox is planned, started and reached.
type Setup interface {
	// StartsEarly reports whether init can start without a plan, while the plan is being made.
	StartsEarly() bool
	// Shape says what kind of plan the backend needs. The supervisor fills in Guarded and Scratch.
	Shape() layout.Shape
	// NeedsScratch reports whether the sandbox's own files must be made in a folder on the host.
	NeedsScratch() bool
	Transport() Transport
	// StaysWarmOverBridge reports whether a sandbox can take many commands even though its transport is bridged.
	StaysWarmOverBridge() bool
}

// Enforcement says which parts of a policy a backend can enforce, and how.
type Enforcement interface {
	// NoGuard says why the write guard can never run on this backend. It is nil if the guard can.
	NoGuard() error
	// MayLackGuard reports whether init itself may decide to go without the guard. It does so only if judging the
	// changes as they are copied back gives all that the run needs.
	MayLackGuard() bool
	Cgroups() Cgroups
	// Refuses lists the keys that cannot be enforced if they are set. Each value says why, and what to do.
	Refuses() map[policy.Key]string
	// CheckConfig says why the config as a whole cannot be enforced, or returns nil.
	CheckConfig() error
	// Settings are the backend's own defaults, for keys that the policy does not set.
	Settings() []config.Setting
	// Mechanisms replaces the usual lines of `cordon policy`. Its keys are the topics below, and the names of limits.
	Mechanisms() map[string]string
}

// The topics of Mechanisms, other than limits.
const (
	TopicProtectedPaths = "protected paths"
	TopicNetwork        = "network"
	TopicHostSockets    = "the host's sockets"
)

// Transport says how the link and the host's files reach a sandbox.
type Transport int

const (
	// Direct means that the link is a socket pair, which can pass descriptors. The command works on the host's files.
	Direct Transport = iota
	// Bridged means that the link runs over a byte stream. Init shares no descriptor with the host, and so cannot
	// write to the run's record.
	Bridged
	// Copying is like Bridged, but the command works on copies of the host's files. The host judges the changes as
	// they come back.
	Copying
)

// IsBridged reports whether the link runs over a byte stream.
func (t Transport) IsBridged() bool { return t != Direct }

// Cgroups says which cgroups can limit a backend's command.
type Cgroups int

const (
	// HostCgroups means that the command can join a cgroup which the supervisor makes.
	HostCgroups Cgroups = iota
	// NoCgroups means that only init can enforce limits.
	NoCgroups
	// ContainerQuota is like NoCgroups, except that the container has a cgroup which can limit it to part of a core.
	ContainerQuota
)

// Cores returns the limit on CPUs, rounded up to whole cores.
func Cores(limits policy.Limits) int64 { return int64(math.Ceil(limits.CPUs)) }

// Defaults has the traits of a backend that enforces every policy, on the host's own kernel and files.
type Defaults struct{}

// StartsEarly is false: init waits for the plan.
func (Defaults) StartsEarly() bool { return false }

// Shape asks for a plan whose mounts init makes itself.
func (Defaults) Shape() layout.Shape { return layout.Shape{} }

// NeedsScratch is false: init makes the sandbox's own files.
func (Defaults) NeedsScratch() bool { return false }

// Transport is Direct.
func (Defaults) Transport() Transport { return Direct }

// StaysWarmOverBridge is false.
func (Defaults) StaysWarmOverBridge() bool { return false }

// NoGuard is nil: the guard runs if the kernel allows it.
func (Defaults) NoGuard() error { return nil }

// MayLackGuard is false: an init that cannot run the guard fails.
func (Defaults) MayLackGuard() bool { return false }

// Cgroups is HostCgroups.
func (Defaults) Cgroups() Cgroups { return HostCgroups }

// Refuses lists no key.
func (Defaults) Refuses() map[policy.Key]string { return nil }

// CheckConfig accepts every config.
func (Defaults) CheckConfig() error { return nil }

// Settings changes no default.
func (Defaults) Settings() []config.Setting { return nil }

// Mechanisms replaces no line.
func (Defaults) Mechanisms() map[string]string { return nil }
