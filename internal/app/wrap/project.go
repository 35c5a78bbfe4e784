package wrap

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// inWorkspace reports whether a real path lies in one where commands have run.
func inWorkspace(host config.Host, name string) bool {
	state := hostfs.Resolve(host.StateDir()).Path
	for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
		if hostfs.Lstat(journal.RecordsDir(state, dir)).Mode != 0 {
			return true
		}
	}
	return false
}

// plantedLink returns a link on the way to a place that a command may have made.
func plantedLink(host config.Host, place hostfs.Place) string {
	for _, link := range place.Links {
		if inWorkspace(host, link.Path) {
			return link.Path
		}
	}
	return ""
}

// tooWide marks a project that is the home or above it, where calls can run only with the sandbox off.
const tooWide = "!"

// Project is where an agent was started. It is a workspace's real path, with tooWide before it if it cannot be one.
type Project string

// projectAt takes the folder that the agent was started in.
func (in *Install) projectAt(dir string) (Project, error) {
	place := hostfs.Resolve(dir)
	if !path.IsAbs(dir) || !place.Mode.IsDir() {
		return "", fmt.Errorf("the agent's project %q is not a folder; start the agent anew", dir)
	} else if link := plantedLink(in.Host, place); link != "" {
		return "", fmt.Errorf("the way to the agent's project leads through %s, a link that a sandboxed command can change; start the agent in the real folder", link)
	}
	host := in.Host
	host.Dir = place.Path
	if workspace, err := config.FindWorkspace(host, ""); err == nil {
		return in.steady(place.Path, workspace)
	}
	return Project(tooWide + place.Path), nil
}

// steady keeps a subfolder in its project for a day after its last use, as `git init` there would make it one of its own.
func (in *Install) steady(dir, workspace string) (Project, error) {
	const kept = 24 * time.Hour
	file := in.pinFile("folder " + dir)
	age := time.Since(time.Unix(0, hostfs.Lstat(file).Modified))
	earlier, _ := hostfs.ReadFile(file, 8<<10)
	if age < kept && len(earlier) > 0 && paths.Within(workspace, string(earlier)) && hostfs.Lstat(string(earlier)+"/.git").Mode != 0 {
		workspace = string(earlier)
	}
	if dir == workspace || (workspace == string(earlier) && age < time.Hour) {
		return Project(workspace), nil
	}
	return Project(workspace), hostfs.WriteState(file, []byte(workspace))
}

// workspace returns its real path.
func (p Project) workspace() string { return strings.TrimPrefix(string(p), tooWide) }

// Sources are those of the project's policy.
func (in *Install) Sources(p Project) config.Sources {
	return config.Sources{Workspace: p.workspace(), Agent: in.Agent, Wrapped: true}
}

// Load returns the project's config, and whether its calls are to run as they did before the install.
func (in *Install) Load(p Project) (c *config.Config, isOff bool, err error) {
	host := in.Host
	host.Dir = p.workspace()
	if c, err = settings.Load(host, in.Sources(p)); err != nil {
		return nil, false, err
	} else if isOff = c.Policy.Text(policy.Mode) == "disabled"; isOff {
		return c, true, nil
	} else if string(p) != c.Workspace {
		return nil, false, fmt.Errorf("%s is too wide to be the workspace, or has moved; start the agent in a project's folder, or run `cordon off`", p.workspace())
	}
	return c, false, nil
}

// sandboxName is that of the project's warm sandbox.
func (in *Install) sandboxName(p Project) string {
	base := strings.Map(func(r rune) rune {
		if policy.CheckName("x"+string(r)) != nil {
			return -1
		}
		return r
	}, path.Base(string(p)))
	sum := sha256.Sum256([]byte(p))
	return fmt.Sprintf("%s-%.24s-%x", in.Agent, base, sum[:4])
}

// A call knows only its session and the directory that the model named. A hook, which knows the project, leaves that under the session's name.
func (in *Install) pinFile(session string) string {
	return path.Join(in.dir, "sessions", fmt.Sprintf("%x", sha256.Sum256([]byte(session))))
}

var errNoPin = errors.New("the agent's hook has not said which project this call is for; `cordon doctor` shows why")

func (in *Install) pinned(session string) (Project, error) {
	data, err := hostfs.ReadFile(in.pinFile(session), 8<<10)
	if err != nil || session == "" || strings.Contains(session, " ") {
		return "", errNoPin
	}
	return Project(data), nil
}

func (in *Install) pin(session, dir string) (Project, error) {
	const kept = 30 * 24 * time.Hour
	project, err := in.projectAt(dir)
	if old, _ := in.pinned(session); err != nil || old == project {
		return project, err
	}
	folder := path.Dir(in.pinFile(session))
	entries, _, _ := hostfs.List(folder, 0)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > kept {
			_ = os.Remove(path.Join(folder, entry.Name()))
		}
	}
	return project, hostfs.WriteState(in.pinFile(session), []byte(project))
}
