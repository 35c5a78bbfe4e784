package agent

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	privatehome "github.com/cordon/cordon/internal/core/host/home"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/commandrules"
	"github.com/cordon/cordon/internal/feature/commandrules/precheck"
	"github.com/cordon/cordon/internal/feature/credentials"
)

// Request says how an agent is to run.
type Request struct {
	Name    string
	Host    config.Host
	Sources config.Sources
	// Permit names the sets of commands that are not to be denied.
	Permit []string
	// Login has the agent log in, instead of starting a session.
	Login bool
	Args  []string
}

// Launch is an agent that is ready to start.
type Launch struct {
	Config *config.Config
	Argv   []string
	// Warnings are for the user.
	Warnings []string
	// Absent, if it is set, says why the agent's program cannot be run.
	Absent error
	// Keyless, if it is set, says why the agent could not reach its model.
	Keyless error

	agent   *Agent
	request Request
	// own is the user's config, without the agent's defaults.
	own  *config.Config
	home home
	// isThrowaway says that the home is deleted afterwards.
	isThrowaway bool

	// defaults lie beneath the user's config.
	defaults []config.Setting
	// extras becomes Config.Launch.
	extras *config.Launch
	values values
	// args follow the profile's command and flags. They start as the user's.
	args []string
	// leftOut has the parts of the user's set-up that the agent does not get.
	leftOut []string
	// lacksFile says that addFiles has left a file out.
	lacksFile bool

	// atStart and atEnd run in Prepare and Finish.
	atStart, atEnd []func() error
	isPrepared     bool

	provider chosenProvider
	login    usedLogin
	setup    carriedSetup
	session  openSession
}

// Plan works out the launch, and starts nothing. Its errors are mistakes in the config.
func Plan(request Request) (*Launch, error) {
	l, err := newLaunch(request)
	if err != nil {
		return nil, err
	}
	for _, step := range []func() error{
		l.findProgram, l.setDefaults, l.findProvider, l.findLogin, l.carrySetup,
		l.loadConfig, l.brief, l.addFiles,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	l.Argv = slices.Concat(l.Argv, l.values.list(l.agent.Command[1:]), l.sessionArgs())
	if len(l.leftOut) > 0 {
		l.warn("%s starts without %s", l.agent.Title, strings.Join(l.leftOut, "; "))
	}
	return l, nil
}

func newLaunch(request Request) (l *Launch, err error) {
	if err := cmp.Or(checkName(request.Name), config.CheckName("the agent", request.Name)); err != nil {
		return nil, err
	}
	request.Sources.Agent = request.Name
	if dir := request.Host.XDG("DATA", "cordon/login"); request.Login && dir != "" {
		// Logging in needs no project, so use an empty workspace.
		request.Sources.Workspace = hostfs.Resolve(dir).Path
		if err := hostfs.MakeDir(request.Sources.Workspace, 0o700); err != nil {
			return nil, err
		}
	}
	l = &Launch{request: request, args: request.Args}
	if l.own, err = request.Sources.Load(request.Host); err != nil {
		return nil, err
	}
	if l.agent, err = Named(request.Name, l.own.Profiles...); err != nil {
		return nil, err
	}
	if l.own.Host.StateDir() == "" {
		return nil, errors.New("set HOME or XDG_STATE_HOME to say where the agent's home is kept")
	}
	l.placeHome()
	l.extras = &config.Launch{Home: string(l.home), Files: map[string]string{}}
	l.values = values{
		"workspace": {l.own.Workspace}, "start": {l.own.StartDir()}, "tmp": {layout.ExecTmp},
		"placeholder_end": {credentials.PlaceholderEnd}, "git_config": {link.OwnDir + "/gitconfig"},
	}
	return l, nil
}

// placeHome chooses the agent's home. It is never a home that `cordon run` can be given.
func (l *Launch) placeHome() {
	name := "launch-" + l.agent.Name
	l.isThrowaway = l.own.Policy.Text(policy.Home) == "ephemeral" || l.request.Login
	if l.isThrowaway {
		name += "-" + rand.Text()
	}
	state := hostfs.Resolve(l.own.Host.StateDir()).Path
	l.home = home(path.Join(state, layout.HomesDir, journal.WorkspaceName(l.own.Origin), name))
}

// set adds a default, which the user's config can override.
func (l *Launch) set(key policy.Key, values ...string) {
	l.defaults = append(l.defaults, config.Setting{Key: key.String(), Values: values, Origin: paths.AgentOrigin})
}

func (l *Launch) warn(format string, args ...any) {
	l.Warnings = append(l.Warnings, fmt.Sprintf(format, args...))
}

// leaveOut names a part of the user's set-up that the agent does not get, and why. It follows "starts without".
func (l *Launch) leaveOut(what string) { l.leftOut = append(l.leftOut, printable.Line(what)) }

// loadConfig loads the config again, now with the agent's defaults beneath it.
func (l *Launch) loadConfig() (err error) {
	sources := l.request.Sources
	sources.Defaults = l.defaults
	if l.Config, err = sources.Load(l.request.Host); err != nil {
		return err
	}
	l.Config.Launch = l.extras
	l.values["status"] = []string{l.status()}
	l.values["denied"] = nil
	for _, words := range commandrules.New(precheck.Spec(l.Config)).Prefixes() {
		l.values["denied"] = append(l.values["denied"], strings.Join(words, " "))
	}
	return nil
}

// sessionArgs returns the user's arguments, with the profile's flags in their place.
func (l *Launch) sessionArgs() []string {
	flags := l.values.list(l.agent.Flags)
	hasSubcommand := len(l.agent.FlagsAfter) > 0 && len(l.args) > 0 && !strings.ContainsAny(l.args[0], "-./")
	switch {
	case l.request.Login, hasSubcommand && !slices.Contains(l.agent.FlagsAfter, l.args[0]):
		return l.args
	case slices.ContainsFunc(l.agent.NoFlagsFor, l.hasArg):
		return l.args
	case hasSubcommand:
		return slices.Concat(l.args[:1], flags, l.args[1:])
	}
	return slices.Concat(flags, l.args)
}

// hasArg reports whether the user's arguments have an option, or start with a subcommand.
func (l *Launch) hasArg(name string) bool {
	if !strings.HasPrefix(name, "-") {
		return len(l.args) > 0 && l.args[0] == name
	}
	return slices.ContainsFunc(l.args, func(arg string) bool { return arg == name || strings.HasPrefix(arg, name+"=") })
}

// ProjectFiles returns the paths in a workspace from which the agent takes code to run.
func (l *Launch) ProjectFiles() []string { return l.agent.Project }

// Prepare fills the home just before the start. The caller must call Finish afterwards.
func (l *Launch) Prepare() error {
	if l.isPrepared {
		return nil
	}
	l.isPrepared = true
	for _, step := range append(l.atStart, l.seed) {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// Finish ends what Prepare began, and deletes a throwaway home.
func (l *Launch) Finish() (err error) {
	for _, step := range l.atEnd {
		err = errors.Join(err, step())
	}
	if l.isThrowaway && err == nil {
		// If these fail, `cordon clean` removes what is left.
		_ = hostfs.RemoveAll(string(l.home))
		_ = hostfs.RemoveAll(privatehome.SideDir(string(l.home)))
	}
	return err
}
