// Package supervisor runs a command from the host's side. It starts the sandbox's init, serves the gateway, explains
// what was blocked, and keeps the run's record.
//
// Read run.go first: startRun is a whole start, as policy, plan, walls, command and record. Then:
//
//   - choose.go: which backend is tried, and when a failure leads to another attempt or to the fallback;
//   - policy.go: whether this build and this backend can enforce the policy;
//   - start.go: the plan, the walls and the command;
//   - serve.go: what init reports while the command runs, all of which is untrusted;
//   - record.go and sweep.go: what is kept, and what is judged after a run with no guard;
//   - dryrun.go: the same steps with no effect on the host, for `cordon policy`.
//
// The package imports no optional backend or feature. They are the fields of Supervisor.
package supervisor

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Supervisor starts sandboxes. Package assemble makes one that has every backend and feature.
//
// Only Backends is required. If a policy needs a feature that is nil, the run is refused.
type Supervisor struct {
	Backends backend.Catalog
	// Scratch is for the backends that need a folder on the host.
	Scratch Scratch
	// Probe starts a backend with no workspace, to learn whether this host allows its walls and the guard. Without it,
	// the failure of a backend that starts after the plan never leads to another backend, or to the fallback.
	Probe func(backend.Backend) error
	// ConfigFeatures is for a caller that has to load a config again, as a named warm sandbox does.
	ConfigFeatures config.Features
	// ExpandPresets returns a config in which presets such as @npm have their hosts.
	ExpandPresets func(*config.Config) *config.Config
	// OpenSecrets gathers the secrets that a config names. It returns what it has found even with an error.
	OpenSecrets  func(c *config.Config, b backend.Backend) (Secrets, error)
	CommandRules CommandRules
	Limits       Limits
	// Advise says which grant would allow an access that the kernel has refused. Without it, none is reported.
	Advise func(s *Sandbox, kind link.RefusedKind, name string) (block Block, isWorthTelling bool)
	// ExplainEnd says what the sandbox had to do with how a command ended.
	ExplainEnd func(*Sandbox, Ending)
	// NewParentProxy lets the gateway use a company's proxy. Without it, every server is dialled directly.
	NewParentProxy func(*gateway.Gateway) gateway.ParentProxy
	// NewSaver connects undo to one sandbox.
	NewSaver func(SaverOptions) Saver
	// WatchHostRuns is called before each command. Without it, no changed script is named.
	WatchHostRuns func(WatchOptions) FindHostRuns
	// ResumeCopy applies the rest of the changes that a killed run was copying back from its sandbox.
	ResumeCopy func(c *config.Config, killed journal.Run, report func(*link.Message))
	// Sweeper is for the runs that have no guard.
	Sweeper Sweeper
	// NewSigner returns the gateway's Sign, for a user who signs commits. Without it, git cannot sign.
	NewSigner func(SignerOptions) func(context.Context, io.Reader, net.Conn)
}

// SignerOptions describe the sandbox whose commits are to be signed.
type SignerOptions struct {
	Config  *config.Config
	Signing *layout.Signing
	// Signed is called for each signature, before the command has it.
	Signed func(journal.Signature)
	Warn   func(string)
}

// Sweeper gives protected paths the outcomes that the guard would have, once a run has ended. It reports as init does.
type Sweeper interface {
	// Begin notes the files as they are, and makes the plan's private copies. run is zero if there is no record.
	Begin(plan *layout.Plan, run journal.Run) (finish func(report func(*link.Message)), err error)
	// Resume finishes for a run that was killed. It waits for the workspace's lock as hostfs.LockWithin does.
	Resume(killed journal.Run, patience time.Duration, report func(*link.Message))
}

// Scratch makes the folder for a sandbox's own files, on a backend where init cannot make them.
type Scratch interface {
	// Make returns the real path of a new folder.
	Make(stateDir string) (dir string, remove func(), err error)
	// Example returns a path such as Make would, and makes nothing.
	Example(stateDir string) string
}

// Secrets are the credentials and stored secrets of one sandbox. Only Inside may reach the sandbox.
type Secrets struct {
	// Config is the run's config, with the credentials' hosts allowed too.
	Config *config.Config
	// Inside has the placeholders, and what else stands for the real values.
	Inside   layout.Secrets
	Warnings []string
	// Values lists the real values, so that records can leave them out.
	Values []string
	// Intercept lets the gateway put in credentials, and apply request rules and the cooldown.
	Intercept gateway.NewInterceptor
	// NewAdviser may be nil. The placeholders in hidden files then go unexplained.
	NewAdviser func(s *Sandbox, warn func(string)) PlaceholderAdviser
}

// CommandRules applies the policy's [commands] before a command starts. The guard judges what the command then runs.
type CommandRules interface {
	// ForSandbox returns a config's rules as Compile and the guard take them.
	ForSandbox(c *config.Config, plan *layout.Plan, shape layout.Shape) link.Commands
	// Compile prepares the rules of one sandbox. shellHome is HOME inside it, or "" if there are no walls.
	Compile(rules link.Commands, shellHome string) CommandJudge
	// FindOutside returns nil unless commands.outside takes the request out of the sandbox.
	FindOutside(request Request) (*Outside, error)
}

// CommandJudge reports whether a request is known to be denied, and with which block.
type CommandJudge func(request Request) (block Block, isDenied bool)

// Outside is a command that commands.outside lets run with no walls.
type Outside struct {
	Argv []string
	// Program is the file to run, and Path the command's PATH. No sandbox can write to either.
	Program, Path string
}

// Limits decides what enforces each resource limit.
type Limits interface {
	// Plan fails if a limit cannot be enforced.
	Plan(c *config.Config, b backend.Backend) (LimitPlan, error)
}

// LimitPlan divides the limits between init and the kernel.
type LimitPlan struct {
	ByInit link.Limits
	// NewCgroup is nil if no limit could use a cgroup. The cgroup calls reached for each limit that is hit.
	NewCgroup func(initPid int, reached func(link.Limit)) (Cgroup, error)
}

// Cgroup holds a sandbox's commands.
type Cgroup interface {
	// Procs returns the open cgroup.procs files by which init joins a command.
	Procs() []int
	// Check reports the limits that were hit since the last check.
	Check()
	// Watch checks now and then, and once more when stop is called.
	Watch() (stop func())
	Remove()
}

// SaverOptions describe the sandbox that a Saver is for.
type SaverOptions struct {
	Config     *config.Config
	Plan       *layout.Plan
	IsWalled   bool
	RecordsDir string
	Saves      journal.Saves
}

// Saver is the host's part in making a sandbox's changes undoable.
type Saver interface {
	// TakeCheckpoint saves everything that the sandbox can write to. Call stop once the sandbox has ended.
	TakeCheckpoint(run journal.Run, warn func(string)) (stop func(), err error)
	// OpenMounts returns the writable folders whose files init can save by a hard link, with a descriptor for each.
	OpenMounts() (folders []string, fds []int)
	// CollectChanges finishes a command's log of changes. record may be nil.
	CollectChanges(record *journal.Live, reported Reported, warn func(string)) Changes
}

// WatchOptions describe the sandbox that a command is about to run in.
type WatchOptions struct {
	Config     *config.Config
	RecordsDir string
	IsWalled   bool
	// ListsChanges means that the guard, or the copying back, will name every file that changes.
	ListsChanges bool
}

// FindHostRuns returns the files that a command changed and a tool on the host will run. If the list of changed paths
// is not complete, it looks at the files themselves.
type FindHostRuns func(changed []string, isComplete bool) []journal.HostRun
