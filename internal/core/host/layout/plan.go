package layout

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/home"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/reach"
)

// Plan is a policy applied to this host at this moment.
type Plan struct {
	Walls    link.Walls
	Dir      string
	Env      map[string]string
	Paths    []PathAccess
	Warnings []string
	// Timeout is how long the command may take, or 0.
	Timeout time.Duration
	// IsTrial means that the walls are only built to see whether they can be, and no command will follow.
	IsTrial bool
	// Folders must be made on the host before the walls are built.
	Folders []Folder
	// Files and Links must be made next. They are all in the shape's Scratch.
	Files, Links map[string]string
	// Home must be entered last, and its layers handed to UseLayers.
	Home home.Needs

	// Rules are for the guard, and for whatever else judges writes.
	Rules   []link.Rule
	Guarded bool
	// Sweep is set if a sweep is to follow the run.
	Sweep Sweep
	// Masks has the host's paths that a mount hides. The value is the sandbox's file that is shown there, or "".
	Masks map[string]string
	// Frozen has the paths that only a mount protects, each with link.Itself.
	Frozen map[string]string

	planner   *planner
	reach     reach.Map // see hostReach
	reachOnce sync.Once
}

// Restriction says how to allow a path that a mount hides or keeps read-only.
// If a read grant would do, it returns the path to grant too.
func (p *Plan) Restriction(name string) (howToAllow, grant string) {
	for _, restrictions := range []map[string]restriction{p.planner.hidden, p.planner.frozen} {
		if r, found := covering(restrictions, name); found {
			return r.howToAllow(), r.grant
		}
	}
	return "", ""
}

// Hiding says how to allow a path that is hidden, and is "" for any other.
func (p *Plan) Hiding(name string) string {
	if r, found := covering(p.planner.hidden, name); found {
		return r.howToAllow()
	}
	return ""
}

// Folder is a directory to make, by a path with no links in it.
type Folder struct {
	Path string
	Mode uint32
}

// PathAccess tells a person what the command may do at a path, and why.
type PathAccess struct{ Path, Access, Origin string }

// The values of PathAccess.Access.
const (
	accessRead      = "read"
	accessWrite     = "write"
	accessCopy      = "copy-on-write"
	accessPrivate   = "private"
	accessProtected = "protected"
	accessHidden    = "hidden"
	accessConnect   = "connect"
)

// planner gathers the parts of a Plan. Its maps are keyed by real paths.
type planner struct {
	*config.Config
	fs      hostfs.Resolver
	plan    Plan
	shape   Shape
	secrets Secrets

	grants  map[string]grant
	private map[string]link.Mount // what exists only in the sandbox
	hidden  map[string]restriction
	frozen  map[string]restriction // read-only within a writable place
	pins    map[string]bool        // what must not be moved or removed
	scratch map[string]bool        // binds that are the sandbox's own
	links   map[string]string      // to their targets
	sockets map[string]string      // the origin of each
	// reopened lists the exceptions to all restrictions.
	reopened []string
	// disguises counts the placeholder copies, and shownBytes is their size.
	disguises, shownBytes int
	// standIns lists the host's files that are replaced, though they hold no secret.
	standIns []string
	home     privateHome
	tools    toolState
	scope    scope
	findings findings
	watched  watched

	gitDir     string // "" outside a repository
	repository string // its common directory, if that lies outside the workspace
	userGit    userGit
	gitFiles   []string // the config files of every scope
}

// New plans a sandbox.
func New(c *config.Config, shape Shape, secrets Secrets) (*Plan, error) {
	p := newPlanner(c)
	p.shape = shape
	p.secrets = secrets
	p.plan.Walls.CredentialPorts = secrets.Ports
	p.plan.Guarded = shape.Guarded
	p.addPrivate()
	p.grantWritable()
	p.grantSystem()
	if !shape.Image {
		p.grantToolchains()
	}
	p.grantListed(policy.Read)
	p.carryUserGit()
	p.grantOwnProgram()
	err := p.each(
		p.grantGPU, p.addHome, p.addTools, p.restrict, p.addToolSettings,
		p.addGitConfig, p.addMaps, p.addNetwork, p.addEnv, p.addLaunch, p.addAgentHook,
		p.addSSHConfigs, p.warnOfBorrowed,
		p.narrowLinks, p.furnishTmpfs, p.relocate, p.addSiblingFolders, p.assemble, p.listHomeItems, p.materialize,
	)
	if err != nil {
		return nil, err
	}
	return &p.plan, nil
}

func (p *planner) each(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// Unconfined plans a run with no walls. Only the environment is cleaned.
func Unconfined(c *config.Config, secrets Secrets) *Plan {
	p := newPlanner(c)
	p.secrets = secrets
	p.pass("HOME", "TMPDIR")
	p.pass(toolchainVariables()...)
	p.pass(strings.Fields(rootFileVariables + " " + rootDirVariables)...)
	p.setListed()
	return &p.plan
}

func newPlanner(c *config.Config) *planner {
	p := &planner{
		Config: c,
		plan: Plan{
			Dir:     c.StartDir(),
			Timeout: c.Policy.Limits().Timeout,
			Env:     map[string]string{},
			Masks:   map[string]string{},
			Frozen:  map[string]string{},
		},
		grants:  map[string]grant{},
		private: map[string]link.Mount{},
		hidden:  map[string]restriction{},
		frozen:  map[string]restriction{},
		pins:    map[string]bool{},
		scratch: map[string]bool{},
		links:   map[string]string{},
		sockets: map[string]string{},
	}
	p.plan.planner = p
	p.setBasics()
	return p
}

func (p *planner) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(p.plan.Warnings, warning) {
		p.plan.Warnings = append(p.plan.Warnings, warning)
	}
}

// nearest returns the value at name, or at its closest parent that has one.
func nearest[T any](places map[string]T, name string) (at string, value T, found bool) {
	for ; name != ""; name = name[:strings.LastIndexByte(name, '/')] {
		value, found = places[name]
		if found {
			return name, value, true
		}
	}
	value, found = places["/"]
	return "/", value, found
}

// parentsFirst returns the paths in an order where a folder precedes its contents.
func parentsFirst[T any](places map[string]T) []string { return slices.Sorted(maps.Keys(places)) }
