package doctor

import (
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/assemble"
	"github.com/cordon/cordon/internal/backend/podman"
	"github.com/cordon/cordon/internal/backend/scratch"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/inspect"
	"github.com/cordon/cordon/internal/feature/limits"
	"github.com/cordon/cordon/internal/feature/limits/cgroup"
	"github.com/cordon/cordon/internal/feature/program"
)

func (e *exam) backends() {
	// First find what the host can do, whatever the config asks. An empty workspace has no config.
	empty, err := scratch.Temporary()
	if err != nil {
		e.add("config", Problem, "%v", err)
		return
	}
	defer empty.Remove()
	for _, name := range assemble.BackendNames() {
		e.backend(name, empty.Path)
	}
	c, err := e.load("")
	if err != nil {
		e.add("config", Problem, "%v", err)
		return
	}
	own := assemble.Inspect(c)
	for _, problem := range own.Problems {
		e.add("config", Problem, "%v", problem)
	}
	for _, warning := range own.Warnings {
		e.add("config", Note, "%s", warning)
	}
	if !slices.Contains(quickBackends, own.Backend) && own.Backend != policy.None && len(own.Problems) == 0 {
		e.walls(own)
	}
	e.image(c)
	if own.Backend == policy.Bwrap && own.NoGuard != nil {
		e.add("backend bwrap", Problem, "%v. Whole agents, command rules and undo need it", own.NoGuard)
	}
	if !c.Policy.Walled() {
		origin := c.Policy.Origin(policy.Mode)
		if c.Policy.Text(policy.Backend) == policy.None {
			origin = c.Policy.Origin(policy.Backend)
		}
		e.add("config", Problem, "commands run with no sandbox; remove the setting at %s", origin)
	} else if len(own.Problems) == 0 {
		e.add("config", OK, "it can be enforced here")
		if e.workspace != "" {
			e.trial(c, own)
		}
	}
}

// image checks the podman image. It says nothing if the image is neither there nor needed.
func (e *exam) image(c *config.Config) {
	isNeeded := c.Policy.Text(policy.Backend) == policy.Podman
	recipe, err := podman.New(c).Recipe()
	switch {
	case err != nil && isNeeded:
		e.add("image", Problem, "%v", err)
		return
	case err != nil:
		e.add("image", Note, "%v", err)
		return
	case recipe == nil || (!recipe.HasBuiltAny() && !isNeeded):
		return // asking podman would have it make folders in the home
	}
	if why, err := recipe.Staleness(); why != "" {
		e.add("image", Note, "%s", why)
	} else if err == nil {
		e.add("image", OK, "%s is current", recipe.Name())
	}
}

// quickBackends can be tried in milliseconds, and leave nothing behind.
var quickBackends = []string{policy.Native, policy.Bwrap, policy.Landlock, policy.Seatbelt}

func (e *exam) walls(found *inspect.Inspection) {
	level := OK
	for _, mechanism := range found.Mechanisms {
		if mechanism.Key == "walls" {
			e.add("backend "+found.Backend, level, "%s", mechanism.How)
			level = Note // the lines after the first are gaps
		}
	}
}

// backend checks whether a backend works here. A failure is only a note; backends reports it if the config needs it.
func (e *exam) backend(name, workspace string) {
	host := e.host
	topic := "backend " + name
	isUsual := name == assemble.BackendNames()[0]
	host.AdminDir = ""
	host.Environ = append([]string{"XDG_CONFIG_HOME=" + os.DevNull}, host.Environ...)
	if c, err := e.load(""); err == nil {
		host.Owner = program.SafeHost(c)
	}
	c, err := settings.Load(host, config.Sources{Workspace: workspace, Flags: []config.Setting{
		{Key: policy.Home.String(), Values: []string{"ephemeral"}},
		{Key: policy.Backend.String(), Values: []string{name}},
	}})
	if err != nil {
		e.add("config", Problem, "%v", err)
		return
	}
	if !slices.Contains(quickBackends, name) {
		advice := []string{"try it with `cordon verify --backend " + name + "`"}
		gaps := assemble.Backend(c, name).Describe()[1:]
		e.add(topic, Note, "%s", strings.Join(append(advice, gaps...), "; "))
		return
	}
	found := assemble.Inspect(c)
	for _, problem := range found.Problems {
		e.add(topic, Note, "%v", problem)
	}
	if len(found.Problems) > 0 {
		return
	}
	e.walls(found)
	if isUsual && runtime.GOOS == "linux" {
		e.guard(topic, found)
		e.cgroups(topic, c)
	}
}

func (e *exam) guard(topic string, found *inspect.Inspection) {
	if found.NoGuard == nil {
		e.add(topic, OK, "the write guard runs")
		return
	}
	e.add(topic, Problem, "%v. Whole agents, command rules and undo need it; "+
		"use Linux 5.19 or later, outside any container manager that holds a seccomp listener", found.NoGuard)
}

func (e *exam) cgroups(topic string, c *config.Config) {
	const delegate = "sudo mkdir -p /etc/systemd/system/user@.service.d && " +
		"(echo '[Service]'; echo 'Delegate=cpu memory pids') | " +
		"sudo tee /etc/systemd/system/user@.service.d/delegate.conf && sudo systemctl daemon-reload"
	isThere := func(controller string) bool { return limits.HasCgroup(c, controller) }
	missing := slices.DeleteFunc([]string{cgroup.Memory, cgroup.CPU, cgroup.Pids}, isThere)
	if len(missing) > 0 {
		e.add(topic, Note, "no cgroup for %s, so agents get no default limit there; "+
			"log in through systemd, and if that is not enough run: %s", strings.Join(missing, ", "), delegate)
	}
}
