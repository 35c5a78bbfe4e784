// Package installed finds a program that the user has installed, and the paths that a sandbox must see to run it.
// Start at Find.
package installed

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/program"
)

// Program is how to start a program in a sandbox.
type Program struct {
	Argv []string
	// Needs are the paths that it must be able to read.
	Needs []string
}

// ErrNoInterpreter means that a script is there, but the program that runs it is not.
var ErrNoInterpreter = errors.New("its interpreter is missing")

// Wanted says which program to find.
type Wanted struct {
	// Name is a name or a path. It may start with ~/, as Folders may.
	Name string
	// Folders are where the program's own installer puts it.
	Folders []string
	// Natives are paths from node_modules. If one is installed with the program's npm script, it runs instead.
	Natives []string
}

// Find looks for a program on PATH, and then where installers put it. The errors are ErrNoInterpreter and those of
// program.Finder.
func Find(c *config.Config, wanted Wanted) (Program, error) {
	finder := program.NewFinder(c)
	finder.InPackages = true
	name := expand(c.Host, wanted.Name)
	found, err := finder.Find(name)
	if errors.Is(err, program.ErrAbsent) && !strings.Contains(name, "/") {
		for _, dir := range installFolders(c.Host, wanted.Folders) {
			if other, otherErr := finder.Find(path.Join(dir, name)); !errors.Is(otherErr, program.ErrAbsent) {
				found, err = other, otherErr
				break
			}
		}
	}
	if dir := path.Dir(found); err == nil && !slices.Contains(finder.Dirs(), dir) {
		finder.Path = dir + ":" + finder.Path // nvm keeps the right Node.js in the same folder
	}
	if err != nil {
		return Program{}, err
	}
	p, err := describe(finder, found, wanted.Natives)
	if err != nil {
		return Program{}, err
	}
	for _, needed := range p.Needs {
		if !finder.IsSafe(needed) {
			return Program{}, fmt.Errorf("%s needs %s, and %w", name, needed, program.ErrPlanted)
		}
	}
	// Every sandbox has the system's folders, and an image's own must not be covered.
	p.Needs = slices.DeleteFunc(p.Needs, func(needed string) bool {
		isSystems := isInSystem(needed) && !strings.Contains(needed, "/node_modules") && needed != p.Argv[0]
		return isSystems || !hostfs.Resolve(needed).Exists
	})
	slices.Sort(p.Needs)
	p.Needs = slices.Compact(p.Needs)
	return p, nil
}

func expand(host config.Host, name string) string {
	if rest, isInHome := strings.CutPrefix(name, "~/"); isInHome && host.Home != "" {
		return path.Join(host.Home, rest)
	}
	return name
}

// installFolders returns where installers put programs. Only an interactive shell may have these on its PATH.
func installFolders(host config.Host, own []string) (dirs []string) {
	if host.Home == "" {
		return nil
	}
	for _, dir := range slices.Concat([]string{"~/.local/bin"}, own, []string{"~/.npm-global/bin", "~/Library/pnpm"}) {
		dirs = append(dirs, expand(host, dir))
	}
	pnpm := cmp.Or(host.PathVariable("PNPM_HOME", ""), host.XDG("DATA", "pnpm"))
	dirs = append(dirs, pnpm, path.Join(pnpm, "bin"), path.Join(host.PathVariable("BUN_INSTALL", ".bun"), "bin"))
	return append(dirs, nvmFolders(host.PathVariable("NVM_DIR", ".nvm"))...)
}

// nvmFolders returns the bin folder of each Node.js that nvm has installed, the newest first.
func nvmFolders(root string) (dirs []string) {
	const mostVersions = 256
	entries, _, _ := hostfs.List(path.Join(root, "versions/node"), mostVersions)
	version := func(dir string) []int {
		v := make([]int, 3)
		_, _ = fmt.Sscanf(path.Base(path.Dir(dir)), "v%d.%d.%d", &v[0], &v[1], &v[2]) // any other name sorts last
		return v
	}
	for _, entry := range entries {
		dirs = append(dirs, path.Join(root, "versions/node", entry.Name(), "bin"))
	}
	slices.SortFunc(dirs, func(a, b string) int { return slices.Compare(version(b), version(a)) })
	return dirs
}

// describe works out how to run the program at found.
func describe(finder *program.Finder, found string, natives []string) (Program, error) {
	file := hostfs.Resolve(found).Path
	if isShim(found, file) {
		return Program{Argv: []string{found}, Needs: []string{found}}, nil
	}
	s := readScript(file)
	entry := found
	if s.target != "" {
		entry = path.Join(path.Dir(file), s.target)
	}
	// npm's script only starts the native binary, and cannot do even that if its install script was skipped.
	if native := findNative(hostfs.Resolve(entry).Path, natives); native != "" && finder.IsSafe(native) {
		native = hostfs.Resolve(native).Path
		return Program{Argv: []string{native}, Needs: []string{bundleOf(native)}}, nil
	}
	p := Program{Argv: []string{file}, Needs: []string{bundleOf(file)}}
	if len(s.interpreter) == 0 {
		return p, nil
	}
	if packages := packagesOf(entry); packages != "" {
		p.Needs = append(p.Needs, packages)
	}
	if s.target != "" {
		p.Needs = append(p.Needs, entry) // with the links on the way to it
	}
	interpreter, err := finder.Find(s.interpreter[0])
	if errors.Is(err, program.ErrAbsent) {
		return p, fmt.Errorf("%s: %w: %w; install that, or put it on PATH", found, ErrNoInterpreter, err)
	}
	if err != nil {
		return p, err
	}
	if !path.IsAbs(s.interpreter[0]) {
		// The sandbox's PATH may lack this interpreter, or have the workspace's first.
		p.Argv = slices.Concat([]string{interpreter}, s.interpreter[1:], p.Argv)
	}
	p.Needs = append(p.Needs, runtimeOf(interpreter)...)
	return p, nil
}

// isShim reports whether found belongs to a version manager, and acts on the name that it was started with.
func isShim(found, file string) bool {
	isInShims := path.Base(path.Dir(found)) == "shims"
	return path.Base(file) == "volta-shim" || isInShims && path.Base(file) != path.Base(found)
}

// findNative returns the first of the natives that is installed with an npm script, or "".
func findNative(script string, natives []string) string {
	// Only its size tells a stub from a binary, as it need not start with #!.
	if hostfs.Lstat(script).Size >= 1<<20 {
		return ""
	}
	for dir := path.Dir(script); strings.Contains(dir+"/", "/node_modules/"); dir = path.Dir(dir) {
		for _, modules := range []string{dir, dir + "/node_modules"} {
			for _, native := range natives {
				if name := path.Join(modules, native); hostfs.Resolve(name).IsProgram() {
					return name
				}
			}
		}
	}
	return ""
}
