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

// inWorkspace reports whether a real path lies in a workspace where commands have run.
func inWorkspace(host config.Host, name string) bool {
	state := hostfs.Resolve(host.StateDir()).Path
	for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
		if hostfs.Lstat(journal.RecordsDir(state, dir)).Mode != 0 {
			return true
		}
	}
	return false
}

// plantedLink returns a link on the way to a place, if a sandboxed command may have made that link. Else it returns "".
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

// Project is where an agent was started: a workspace's real path, or tooWide and a path that cannot be a workspace.
type Project string

// projectAt returns the project for the folder that the agent was started in.
func (in *Install) projectAt(dir string) (Project, error) {
	place := hostfs.Resolve(dir)
	if !path.IsAbs(dir) || !place.Mode.IsDir() {
		return "", fmt.Errorf("the agent's project %q is not a folder; start the agent anew", dir)
	}
	if link := plantedLink(in.Host, place); link != "" {
		return "", fmt.Errorf("the way to the agent's project leads through %s, "+
			"a link that a sandboxed command can change; start the agent in the real folder", link)
	}
	host := in.Host
	host.Dir = place.Path
	if workspace, err := config.FindWorkspace(host, ""); err == nil {
		return in.keepProject(place.Path, workspace)
	}
	return Project(tooWide + place.Path), nil
}

// keepProject keeps a subfolder in the same project for a day after its last use. Otherwise a command could run
// `git init` there, and so make the subfolder a project of its own.
func (in *Install) keepProject(dir, workspace string) (Project, error) {
	const kept = 24 * time.Hour
	file := in.pinFile("folder " + dir)
	age := time.Since(time.Unix(0, hostfs.Lstat(file).Modified))
	earlier, _ := hostfs.ReadFile(file, 8<<10)
	isRecent := age < kept && len(earlier) > 0
	if isRecent && paths.Within(workspace, string(earlier)) && hostfs.Lstat(string(earlier)+"/.git").Mode != 0 {
		workspace = string(earlier)
	}
	if dir == workspace || (workspace == string(earlier) && age < time.Hour) {
		return Project(workspace), nil
	}
	return Project(workspace), hostfs.WriteState(file, []byte(workspace))
}

// workspace returns the project's real path.
func (p Project) workspace() string { return strings.TrimPrefix(string(p), tooWide) }

// sources says where the project's policy comes from.
func (in *Install) sources(p Project) config.Sources {
	return config.Sources{Workspace: p.workspace(), Agent: in.Agent, Wrapped: true}
}

// Load returns the project's config, and whether its calls are to run as they did before the install.
func (in *Install) Load(p Project) (c *config.Config, isOff bool, err error) {
	host := in.Host
	host.Dir = p.workspace()
	if c, err = settings.Load(host, in.sources(p)); err != nil {
		return nil, false, err
	}
	if isOff = c.Policy.Text(policy.Mode) == "disabled"; isOff {
		return c, true, nil
	}
	if string(p) != c.Workspace {
		return nil, false, fmt.Errorf("%s is too wide to be the workspace, or has moved; "+
			"start the agent in a project's folder, or run `cordon off`", p.workspace())
	}
	return c, false, nil
}

// sandboxName returns the name of the project's warm sandbox.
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

// pinFile holds a session's project. A call knows only its session, and the directory that the model named. So the
// hook, which knows the project, stores it here.
func (in *Install) pinFile(session string) string {
	return path.Join(in.dir, "sessions", fmt.Sprintf("%x", sha256.Sum256([]byte(session))))
}

var errNoPin = errors.New("the agent's hook has not said which project this call is for; `cordon doctor` shows why")

// pinned returns the project that pin stored for a session.
func (in *Install) pinned(session string) (Project, error) {
	data, err := hostfs.ReadFile(in.pinFile(session), 8<<10)
	if err != nil || session == "" || strings.Contains(session, " ") {
		return "", errNoPin
	}
	return Project(data), nil
}

// pin stores the project around dir as the session's, and forgets old sessions.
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
			_ = os.Remove(path.Join(folder, entry.Name())) //nolint:forbidigo // in the state directory
		}
	}
	return project, hostfs.WriteState(in.pinFile(session), []byte(project))
}
