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
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/commandrules"
	"github.com/cordon/cordon/internal/feature/image"
)

// Request says how an agent is to run.
type Request struct {
	Host    config.Host
	Sources config.Sources
	// Permit names the sets of commands that are not to be denied.
	Permit []string
	// Login runs the agent's login, and not the agent.
	Login bool
	Args  []string
}

// Launch is an agent that is ready to start.
type Launch struct {
	Config *config.Config
	Argv   []string
	// Warnings are for the user. Absent, if it is set, says why the program cannot be run, and Keyless how to get a key or a login.
	Warnings        []string
	Absent, Keyless error

	isLogin bool
	args    []string                     // the user's
	keys    map[string]policy.Credential // those that it gets, by name
	denied  [][]string
	logins
	isThrowaway, lacksFile bool

	stop     chan struct{}
	watching sync.WaitGroup
}

// Plan starts nothing. Its errors are mistakes in the config.
func (a *Agent) Plan(request Request) (*Launch, error) {
	request.Sources.Agent = a.Name
	if dir := request.Host.XDG("DATA", "cordon/login"); request.Login && dir != "" {
		// A login has no business in any project.
		request.Sources.Workspace = hostfs.Resolve(dir).Path
		if err := hostfs.MakeDir(request.Sources.Workspace, 0o700); err != nil {
			return nil, err
		}
	}
	own, err := request.Sources.Load(request.Host)
	if err != nil {
		return nil, err
	} else if own.Host.StateDir() == "" {
		return nil, errors.New("set HOME or XDG_STATE_HOME to say where the agent's home is kept")
	}
	l := &Launch{logins: logins{agent: a}, isLogin: request.Login, keys: map[string]policy.Credential{}}
	l.placeHome(own)
	binary, needed, err := a.Find(own)
	if p := own.Policy; p.Walled() && p.Text(policy.Backend) == policy.Podman && p.IsDefault(policy.PodmanImage) {
		binary, needed, err = image.Programs+a.Name, "", nil
	}
	l.Argv, l.Absent = []string{binary}, err
	if request.Sources.Defaults, err = l.defaults(own, request, needed); err != nil {
		return nil, err
	} else if l.Config, err = request.Sources.Load(request.Host); err != nil {
		return nil, err
	}
	l.Config.Launch = &config.Launch{Home: string(l.home), Files: map[string]string{}}
	used, err := l.Config.Policy.UsedCredentials()
	for _, key := range used {
		if len(key.Env) > 0 {
			l.keys[key.Name] = key
		}
		if value, _ := own.Host.Getenv(key.BaseURLEnv); value != "" && key.BaseURLEnv != "" {
			l.Warnings = append(l.Warnings, fmt.Sprintf("%s is not passed in, and the key goes to %s; for another server, set hosts in [credentials.%s]", key.BaseURLEnv, strings.Join(key.Hosts, ", "), key.Name))
		}
	}
	l.denied = commandrules.New(l.Config.Commands()).Prefixes()
	if l.args = request.Args; request.Login {
		l.args = slices.Concat(a.loginArgs, l.args)
	}
	a.configure(l)
	l.Argv = append(l.Argv, l.args...)
	return l, err
}

// placeHome keeps the home apart from any that `run` can be given, since a login lies in it.
func (l *Launch) placeHome(c *config.Config) {
	state, name := hostfs.Resolve(c.Host.StateDir()).Path, "launch-"+l.agent.Name
	if l.isThrowaway = c.Policy.Text(policy.Home) == "ephemeral" || l.isLogin; l.isThrowaway {
		name += "-" + rand.Text()
	}
	l.logins = logins{l.agent, path.Join(state, loginsDir), home(path.Join(state, layout.HomesDir, journal.WorkspaceName(c.Origin), name))}
}

// addFile leaves an administrator's file as it is.
func (l *Launch) addFile(name, text string) {
	if hostfs.Lstat(name).Mode != 0 {
		l.lacksFile = true
		l.Warnings = append(l.Warnings, name+" is the administrator's, so the agent does not get Cordon's; the walls and the command rules hold all the same")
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
	} else if l.Config.Policy.Cools() {
		network += " | cooldown: " + l.Config.Policy.Text(policy.Cooldown) + " days"
	}
	return printable.Line("cordon | " + network + " | denied: " + cmp.Or(list(policy.CommandsDeny), "nothing"))
}

// Prepare fills the home, just before the start. Finish must follow.
func (l *Launch) Prepare(env map[string]string) error {
	if l.stop != nil {
		return nil
	} else if err := l.sync(false); err != nil {
		return fmt.Errorf("cannot give the agent its login: %w", err)
	}
	if l.agent.seed != nil {
		if err := l.agent.seed(l, env); err != nil {
			return fmt.Errorf("cannot prepare the agent's home: %w; `cordon clean` drops it", err)
		}
	}
	l.stop = make(chan struct{})
	l.watching.Go(func() {
		for ticks := time.Tick(2 * time.Second); ; {
			select {
			case <-ticks:
				_ = l.sync(true) // Finish tells of one that lasts
			case <-l.stop:
				return
			}
		}
	})
	return nil
}

// Finish keeps the login that the agent has left.
func (l *Launch) Finish() (err error) {
	if l.stop != nil {
		close(l.stop)
		l.watching.Wait()
		err = l.sync(true)
	}
	if l.isThrowaway && err == nil {
		_, _ = hostfs.RemoveAll(string(l.home)), hostfs.RemoveAll(l.marker()) // `cordon clean` gets what is left
	}
	return err
}
