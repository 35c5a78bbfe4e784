package agent

import (
	"errors"
	"fmt"
	"path"
	"runtime"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/agent/published"
	"github.com/cordon/cordon/internal/feature/program"
)

// Find returns the binary of the user's installed agent, and the path that a sandbox must see for it to run.
func (a *Agent) Find(c *config.Config) (binary, needed string, err error) {
	finder := program.NewFinder(c)
	finder.InPackages = true
	found, err := finder.Find(a.Name)
	// The agents' installers use these folders, which only an interactive shell may have on its PATH.
	for _, dir := range []string{".local/bin", "." + a.Name + "/bin", "." + a.Name + "/local"} {
		if errors.Is(err, program.ErrAbsent) && c.Host.Home != "" {
			found, err = finder.Find(path.Join(c.Host.Home, dir, a.Name))
		}
	}
	if errors.Is(err, program.ErrAbsent) {
		return "", "", fmt.Errorf("%w; install %s with `npm install -g %s`", err, a.Title, published.Of(a.Name).Name)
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
	isShim := path.Base(binary) != a.Name && path.Base(path.Dir(found)) == "shims"
	if isShim || path.Base(binary) == "volta-shim" {
		return found, binary, nil // a version manager's shim acts on the name that it was started with
	}
	return binary, binary, nil
}

// findNative returns the native binary that belongs to an agent's npm script, or "".
func (a *Agent) findNative(script string) string {
	for dir := path.Dir(script); strings.Contains(dir+"/", "/node_modules/"); dir = path.Dir(dir) {
		for _, modules := range []string{dir, dir + "/node_modules"} {
			for _, binary := range published.Of(a.Name).Binaries(runtime.GOOS) {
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
