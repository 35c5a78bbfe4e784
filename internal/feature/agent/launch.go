package agent

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/host/config"
	privatehome "github.com/cordon/cordon/internal/core/host/home"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/commandrules"
	"github.com/cordon/cordon/internal/feature/commandrules/precheck"
	"github.com/cordon/cordon/internal/feature/image"
)

// Request says how an agent is to run.
type Request struct {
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
	// Keyless, if it is set, says how to get a key or a login.
	Keyless error

	logins
	// checkedHosts are those that the stored login opens.
	checkedHosts []string
	// args are the user's arguments.
	args []string
	// keys are the credentials that the agent gets, by name.
	keys map[string]policy.Credential
	// denied has the first words of each denied command.
	denied [][]string
	// isThrowaway says that the home is deleted afterwards.
	isThrowaway bool
	// lacksFile says that addFile has left a file out.
	lacksFile bool

	// stop ends the goroutine that keeps the login in step. It is nil until Prepare.
	stop     chan struct{}
	watching sync.WaitGroup
}

// Plan works out the launch, and starts nothing. Its errors are mistakes in the config.
func (a *Agent) Plan(request Request) (*Launch, error) {
	request.Sources.Agent = a.Name
	if dir := request.Host.XDG("DATA", "cordon/login"); request.Login && dir != "" {
		// Logging in needs no project, so use an empty workspace.
		request.Sources.Workspace = hostfs.Resolve(dir).Path
		if err := hostfs.MakeDir(request.Sources.Workspace, 0o700); err != nil {
			return nil, err
		}
	}
	own, err := request.Sources.Load(request.Host)
	if err != nil {
		return nil, err
	}
	if own.Host.StateDir() == "" {
		return nil, errors.New("set HOME or XDG_STATE_HOME to say where the agent's home is kept")
	}
	l := &Launch{logins: logins{agent: a, isLogin: request.Login}, keys: map[string]policy.Credential{}}
	l.placeHome(own)
	binary, needed, err := a.Find(own)
	if p := own.Policy; p.Walled() && p.Text(policy.Backend) == policy.Podman && p.IsDefault(policy.PodmanImage) {
		binary, needed, err = image.Programs+a.Name, "", nil
	}
	l.Argv = []string{binary}
	l.Absent = err
	// Load the config again, now with the agent's defaults beneath it.
	if request.Sources.Defaults, err = l.defaults(own, request, needed); err != nil {
		return nil, err
	}
	if l.Config, err = request.Sources.Load(request.Host); err != nil {
		return nil, err
	}
	l.Config.Launch = &config.Launch{Home: string(l.home), Files: map[string]string{}}
	if len(l.checkedHosts) > 0 {
		l.Config.Launch.Login = &config.Login{
			Hosts: l.checkedHosts, Has: l.isKnown, Add: l.noteIssued, Command: "cordon " + a.Name + " --login",
		}
	}
	used, err := l.Config.Policy.UsedCredentials()
	for _, key := range used {
		if len(key.Env) > 0 {
			l.keys[key.Name] = key
		}
		if value, _ := own.Host.Getenv(key.BaseURLEnv); value != "" && key.BaseURLEnv != "" {
			const warning = "%s is not passed in, and the key goes to %s; " +
				"for another server, set hosts in [credentials.%s]"
			hosts := strings.Join(key.Hosts, ", ")
			l.Warnings = append(l.Warnings, fmt.Sprintf(warning, key.BaseURLEnv, hosts, key.Name))
		}
	}
	l.denied = commandrules.New(precheck.Spec(l.Config)).Prefixes()
	l.args = request.Args
	if request.Login {
		l.args = slices.Concat(a.loginArgs, l.args)
	}
	a.configure(l)
	l.Argv = append(l.Argv, l.args...)
	return l, err
}

// placeHome chooses the agent's home. It holds a login, so it is never a home that `cordon run` can be given.
func (l *Launch) placeHome(c *config.Config) {
	state := hostfs.Resolve(c.Host.StateDir()).Path
	name := "launch-" + l.agent.Name
	l.isThrowaway = c.Policy.Text(policy.Home) == "ephemeral" || l.isLogin
	if l.isThrowaway {
		name += "-" + rand.Text()
	}
	l.dir = path.Join(state, loginsDir)
	l.home = home(path.Join(state, layout.HomesDir, journal.WorkspaceName(c.Origin), name))
}

// addFile gives the sandbox a file of settings, unless the host's administrator has put a file at that path.
func (l *Launch) addFile(name, text string) {
	if hostfs.Lstat(name).Mode != 0 {
		l.lacksFile = true
		l.Warnings = append(l.Warnings, name+" is the administrator's, so the agent does not get Cordon's; "+
			"the walls and the command rules hold all the same")
	} else {
		l.Config.Launch.Files[name] = text
	}
}

// status is one line about the policy, for the agent to show.
func (l *Launch) status() string {
	const mostShown = 8
	list := func(key policy.Key) string {
		var texts []string
		for _, entry := range l.Config.Policy.Entries(key) {
			if !slices.Contains(texts, entry.Text) {
				texts = append(texts, entry.Text)
			}
		}
		if len(texts) > mostShown {
			return fmt.Sprintf("%s and %d more", strings.Join(texts[:mostShown], " "), len(texts)-mostShown)
		}
		return strings.Join(texts, " ")
	}
	network := "network: provider " + list(policy.Allow)
	if l.Config.Policy.On(policy.Offline) {
		network = "offline"
	} else if l.Config.Policy.HasCooldown() {
		network += " | cooldown: " + l.Config.Policy.Text(policy.Cooldown) + " days"
	}
	return printable.Line("cordon | " + network + " | denied: " + cmp.Or(list(policy.CommandsDeny), "nothing"))
}

// Prepare fills the home just before the start, and keeps its login in step from then on. The caller must call
// Finish afterwards.
func (l *Launch) Prepare(env map[string]string) error {
	if l.stop != nil {
		return nil
	}
	err := l.prepareKnown()
	if err == nil {
		err = l.sync(agentNotStarted)
	}
	if err != nil {
		return fmt.Errorf("cannot give the agent its login: %w", err)
	}
	if l.agent.seed != nil {
		if err := l.agent.seed(l, env); err != nil {
			return fmt.Errorf("cannot prepare the agent's home: %w; `cordon clean` drops it", err)
		}
	}
	l.stop = make(chan struct{})
	l.watching.Go(func() {
		ticks := time.Tick(2 * time.Second)
		for {
			select {
			case <-ticks:
				_ = l.sync(agentRunning) // if the failure lasts, Finish reports it
			case <-l.stop:
				return
			}
		}
	})
	return nil
}

// Finish stores the login that the agent has left, and deletes a throwaway home.
func (l *Launch) Finish() (err error) {
	if l.stop != nil {
		close(l.stop)
		l.watching.Wait()
		err = l.sync(agentRunning)
	}
	if l.isThrowaway && err == nil {
		// If these fail, `cordon clean` removes what is left.
		_ = hostfs.RemoveAll(string(l.home))
		_ = hostfs.RemoveAll(l.marker())
		_ = hostfs.RemoveAll(privatehome.SideDir(string(l.home)))
	}
	return err
}
