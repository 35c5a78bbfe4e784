// Package wrap makes an agent that runs on the host pass each of its shell calls to Cordon. It also puts an MCP
// client's servers behind `cordon mcp wrap`.
//
// Start with install.go, which edits an agent's settings so that they point at a few scripts. script.go is what those
// scripts run, and call.go runs one call in the project's warm sandbox. Each agent has files under its own name, and
// mcp.go is for MCP clients.
package wrap

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/agent"
)

const (
	// installsDir is in the state directory, which no sandbox sees. Its last name is the format's version.
	installsDir = "installs/v1"
	// Verb is the hidden command that the scripts run, with the agent and their role. Installed scripts rely on it.
	Verb = "wrap"

	maxSettings = 4 << 20
	// maxEvent bounds what a hook or the plugin is sent.
	maxEvent = 16 << 20
)

// script is the file name of an installed script, and also the role that the script passes to Verb.
type script string

const (
	// callScript takes a shell call.
	callScript script = "cordon-call"
	// askScript is callScript under a name that makes Codex ask the user first.
	askScript script = "cordon-ask"
	// hookScript answers the agent's hooks, or its plugin.
	hookScript script = "cordon-hook"
)

// Install is Cordon's place in one agent's settings, whether or not it has been made.
type Install struct {
	Agent string
	// Title is the agent's name for people. Only OpenAgent sets it.
	Title string
	Host  config.Host
	dir   string
}

// Agents are those whose calls can be wrapped.
var Agents = []string{"claude", "codex", "opencode"}

// Open takes one of Agents. It changes nothing.
func Open(host config.Host, agentName string) (*Install, error) {
	if layout.InsideSandbox() {
		return nil, errors.New("this cannot be done from inside a sandbox; only the user can, outside")
	}
	if host.Home == "" {
		return nil, errors.New("set HOME to say where the agent's settings are")
	}
	dir := hostfs.Resolve(path.Join(host.StateDir(), installsDir, agentName)).Path
	return &Install{Agent: agentName, Host: host, dir: dir}, nil
}

// OpenAgent is Open for this process's user, and for a name that the user has typed.
func OpenAgent(name string) (*Install, error) {
	if !slices.Contains(Agents, name) {
		return nil, fmt.Errorf("there is no agent %q to wrap; use one of %s", name, strings.Join(Agents, ", "))
	}
	known, err := agent.Named(name)
	if err != nil {
		return nil, err
	}
	host, err := config.CurrentHost("/")
	if err != nil {
		return nil, err
	}
	in, err := Open(host, known.Name)
	if err != nil {
		return nil, exit.Failed(err)
	}
	in.Title = known.Title
	return in, nil
}

func (in *Install) script(role script) string { return path.Join(in.dir, string(role)) }

// hookCommand turns every failure into status 2, since the agents run the call after any other status.
func (in *Install) hookCommand() string {
	return printable.ShellWords(in.script(hookScript)) + " || exit 2"
}

// isOwn reports whether text holds an entry of Cordon's, even one that was installed on another machine.
func isOwn(text string) bool { return strings.Contains(text, "/cordon/"+installsDir+"/") }

// edit is a change to one of the agent's files.
type edit struct {
	name  string
	apply func(text string) (string, error)
	// revert undoes apply in a file that has changed since. If it is nil, the whole file is Cordon's.
	revert func(text, earlier string) (string, error)
}

func editJSON(name string, apply func(*document) error, revert func(now, earlier *document)) edit {
	return edit{name, func(text string) (string, error) {
		d, err := parseDocument(text)
		if err != nil {
			return "", err
		}
		err = apply(d)
		return d.String(), err
	}, func(text, earlier string) (string, error) {
		d, err := parseDocument(text)
		before, beforeErr := parseDocument(earlier)
		if err = errors.Join(err, beforeErr); err != nil {
			return "", err
		}
		revert(d, before)
		return d.String(), nil
	}}
}

// edits returns the changes to make in a folder of the agent's settings.
func (in *Install) edits(home string) []edit {
	switch in.Agent {
	case "claude":
		return in.claudeEdits(home)
	case "codex":
		return in.codexEdits(home)
	}
	return in.openCodeEdits(home)
}

// home is the folder of the agent's settings.
func (in *Install) home() string {
	switch in.Agent {
	case "claude":
		return in.Host.PathVariable("CLAUDE_CONFIG_DIR", ".claude")
	case "codex":
		return in.Host.PathVariable("CODEX_HOME", ".codex")
	}
	return in.Host.XDG("CONFIG", "opencode")
}

// backup is what one install changed.
type backup struct {
	Home  string           `json:"home"`
	Files map[string]saved `json:"files"`
}

type saved struct {
	Existed bool   `json:"existed"`
	Before  []byte `json:"before"`
	After   []byte `json:"after"`
}

func (in *Install) backupFile() string { return path.Join(in.dir, "backup.json") }

func (in *Install) backup() (b backup, err error) {
	data, err := hostfs.ReadFile(in.backupFile(), 16*maxSettings)
	if err == nil {
		err = json.Unmarshal(data, &b)
	}
	return b, err
}

func readSettings(name string) (text string, exists bool, err error) {
	data, err := hostfs.ReadFile(name, maxSettings)
	if hostfs.IsAbsent(err) {
		return "", false, nil
	}
	return string(data), true, err
}

// replace keeps an existing file's mode. It writes through a link, as users link such files to their dotfiles.
func replace(name, text string, mode fs.FileMode) error {
	place := hostfs.Resolve(name)
	if place.Exists {
		mode = place.Mode.Perm()
	}
	if err := hostfs.WriteWithMode(place.Path, []byte(text), mode); err != nil {
		return fmt.Errorf("cannot change %w", err)
	}
	return nil
}

// Apply installs, or installs anew, and returns the files that it changed. If any file cannot be understood, it
// changes none.
func (in *Install) Apply() (changed []string, err error) {
	unlock, err := hostfs.Lock(path.Dir(in.dir))
	if err != nil {
		return nil, err
	}
	defer unlock()
	home := in.home()
	if old, err := in.backup(); err == nil && old.Home != home {
		return nil, fmt.Errorf("it is installed in %s; run `cordon uninstall %s` before you install it in %s",
			old.Home, in.Agent, home)
	}
	originals, err := in.originals()
	if err != nil {
		return nil, err
	}
	made := backup{home, map[string]saved{}}
	for _, e := range in.edits(home) {
		file, known := originals[e.name]
		if !known {
			text, exists, err := readSettings(e.name)
			file = (saved{Existed: exists, Before: []byte(text)})
			if err != nil {
				return nil, err
			}
		}
		after, err := e.apply(string(file.Before))
		if err != nil {
			return nil, fmt.Errorf("%s: %w; mend it, and install again", e.name, err)
		}
		file.After = []byte(after)
		made.Files[e.name] = file
		changed = append(changed, e.name)
	}
	data, _ := json.Marshal(made)
	if err := errors.Join(in.writeScripts(), hostfs.WriteState(in.backupFile(), data)); err != nil {
		return nil, err
	}
	for _, name := range changed {
		if err := replace(name, string(made.Files[name].After), 0o600); err != nil {
			return nil, fmt.Errorf("%w; `cordon uninstall %s` takes back the rest", err, in.Agent)
		}
	}
	return changed, nil
}

// program returns the path by which to start Cordon. It prefers the name on PATH, which may outlast an upgrade where
// the real path does not.
func (in *Install) program() (string, error) {
	self, err := os.Executable()
	search, _ := in.Host.Getenv("PATH")
	for dir := range strings.SplitSeq(search, ":") {
		place := hostfs.Resolve(dir + "/cordon")
		if path.IsAbs(dir) && place.Path == hostfs.Resolve(self).Path && plantedLink(in.Host, place) == "" {
			return path.Join(dir, "cordon"), err
		}
	}
	return self, err
}

func (in *Install) writeScripts() error {
	program, err := in.program()
	for _, role := range []script{callScript, askScript, hookScript} {
		// The script fixes these folders. A project can set its agent's variables, and must not move Cordon's config.
		words := printable.ShellWords(program, Verb, in.Agent, string(role),
			in.Host.Home, path.Dir(in.Host.ConfigDir()), path.Dir(in.Host.StateDir()))
		if err == nil && (role != askScript || in.Agent == "codex") {
			err = replace(in.script(role), "#!/bin/sh\nexec "+words+" \"$@\"\n", 0o700)
		}
	}
	return err
}

// originals returns each installed file as it would be without Cordon, with the user's later changes.
func (in *Install) originals() (map[string]saved, error) {
	b, err := in.backup()
	switch {
	case hostfs.IsAbsent(err) && !in.IsMade():
		return nil, nil
	case hostfs.IsAbsent(err):
		b.Home = in.home()
	case err != nil:
		return nil, fmt.Errorf("cannot read %s (%w); remove it, and install again", in.backupFile(), err)
	}
	files := map[string]saved{}
	for _, e := range in.edits(b.Home) {
		file, wasChanged := b.Files[e.name]
		text, exists, err := readSettings(e.name)
		if e.revert != nil && text != string(file.After) && err == nil {
			text, err = e.revert(text, string(file.Before))
			if !exists {
				text = ""
			}
			file = saved{Existed: exists, Before: []byte(text)}
		} else if !wasChanged && (e.revert != nil || !isOwn(text)) {
			continue
		}
		files[e.name] = file
		if err != nil {
			return nil, fmt.Errorf("%s: %w; mend it, and try again", e.name, err)
		}
	}
	return files, nil
}

// ErrNotInstalled is Remove's error if there is nothing to do.
var ErrNotInstalled = errors.New("it is not installed")

// Remove restores the agent's files, and returns their names.
func (in *Install) Remove() (restored []string, err error) {
	if !in.IsMade() {
		return nil, ErrNotInstalled
	}
	unlock, err := hostfs.Lock(path.Dir(in.dir))
	if err != nil {
		return nil, err
	}
	defer unlock()
	originals, err := in.originals()
	for name, file := range originals {
		restored = append(restored, name)
		if file.Existed {
			err = errors.Join(err, replace(name, string(file.Before), 0o600))
			continue
		}
		//nolint:forbidigo // the user's own settings for the agent, which lie outside the workspace
		if failure := os.Remove(hostfs.Resolve(name).Path); !hostfs.IsAbsent(failure) {
			err = errors.Join(err, failure)
		}
	}
	slices.Sort(restored)
	if err != nil {
		return nil, err
	}
	return restored, hostfs.RemoveAll(in.dir)
}
