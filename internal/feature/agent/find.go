package agent

import (
	"errors"
	"fmt"
	"path"
	"runtime"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/agent/published"
	"github.com/cordon/cordon/internal/feature/image"
	"github.com/cordon/cordon/internal/feature/program"
)

// findProgram starts l.Argv, and shows the sandbox what the program needs.
func (l *Launch) findProgram() error {
	binary, needed, err := l.agent.Find(l.own)
	p := l.own.Policy
	isInImage := published.Of(l.agent.Command[0]).Name != ""
	if isInImage && p.Walled() && p.Text(policy.Backend) == policy.Podman && p.IsDefault(policy.PodmanImage) {
		binary, needed, err = image.Programs+l.agent.Command[0], "", nil
	}
	l.Argv = []string{binary}
	l.Absent = err
	if needed != "" {
		l.set(policy.Read, paths.Spell(needed, l.own.Workspace))
	}
	return nil
}

// Find returns the binary of the user's installed agent, and the path that a sandbox must see for it to run.
func (a *Agent) Find(c *config.Config) (binary, needed string, err error) {
	finder := program.NewFinder(c)
	finder.InPackages = true
	found, err := finder.Find(a.Command[0])
	// The agents' installers use these folders, which only an interactive shell may have on its PATH.
	for _, dir := range append([]string{"~/.local/bin"}, a.Folders...) {
		if errors.Is(err, program.ErrAbsent) && c.Host.Home != "" {
			found, err = finder.Find(path.Join(c.Host.Home, strings.TrimPrefix(dir, "~"), a.program()))
		}
	}
	if errors.Is(err, program.ErrAbsent) && a.Package == "" {
		return "", "", fmt.Errorf("%w; install it, or give its path in agents.%s.command", err, a.Name)
	}
	if errors.Is(err, program.ErrAbsent) {
		return "", "", fmt.Errorf("%w; install %s with `npm install -g %s`", err, a.Title, a.Package)
	}
	if err != nil {
		return "", "", fmt.Errorf("%s: %w; install %s outside the workspace", a.Name, program.ErrPlanted, a.Title)
	}
	binary = hostfs.Resolve(found).Path
	if isScript(binary) {
		// npm's script only starts the native binary, and cannot do even that if its install script was skipped.
		if native := a.findNative(binary); native != "" && finder.IsSafe(native) {
			binary = hostfs.Resolve(native).Path
		} else if modules, _, isPackage := strings.Cut(binary, "/node_modules/"); isPackage {
			return binary, modules + "/node_modules", nil
		}
	}
	if top := path.Dir(path.Dir(binary)); hostfs.Resolve(path.Join(top, "codex-package.json")).Exists {
		return binary, top, nil
	}
	isShim := path.Base(binary) != a.program() && path.Base(path.Dir(found)) == "shims"
	if isShim || path.Base(binary) == "volta-shim" {
		return found, binary, nil // a version manager's shim acts on the name that it was started with
	}
	return binary, binary, nil
}

// findNative returns the native binary that belongs to an agent's npm script, or "".
func (a *Agent) findNative(script string) string {
	for dir := path.Dir(script); strings.Contains(dir+"/", "/node_modules/"); dir = path.Dir(dir) {
		for _, modules := range []string{dir, dir + "/node_modules"} {
			for _, binary := range published.Of(a.program()).Binaries(runtime.GOOS) {
				if name := path.Join(modules, binary.Package, binary.File); hostfs.Resolve(name).IsProgram() {
					return name
				}
			}
		}
	}
	return ""
}

// isScript tells npm's script from a native binary by its size, as a stub need not start with #!.
func isScript(name string) bool { return hostfs.Lstat(name).Size < 1<<20 }
