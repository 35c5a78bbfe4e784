package installed

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// packageTrees match the folder that holds a Node.js package and all that it depends on. The first match counts.
var packageTrees = []string{
	`^.*?/store/v\d+/links/`,                  // pnpm's shared store
	`^.*?/\.pnpm/`,                            // pnpm
	`^.*?/lib/node_modules/(@[^/]+/)?[^/@]+/`, // npm keeps a global package's dependencies in it
	`^.*?/node_modules/`,                      // Bun, Yarn and a local npm keep them beside it
}

// packagesOf returns the folder of Node.js packages that a script needs, or "" if it is in no package.
func packagesOf(script string) string {
	place := hostfs.Resolve(script)
	for _, tree := range packageTrees {
		if dir := regexp.MustCompile(tree).FindString(place.Path); dir != "" {
			return path.Clean(dir)
		}
	}
	// `npm link` puts a link to a checkout in node_modules.
	for _, link := range slices.Backward(place.Links) {
		dir := hostfs.Resolve(link.Path)
		if strings.Contains(link.Path, "/node_modules/") && dir.Mode.IsDir() && paths.Within(place.Path, dir.Path) {
			return dir.Path
		}
	}
	return ""
}

// bundleOf returns a program's path, or the folder around it if it runs helpers from there, as Codex does.
func bundleOf(file string) string {
	if top := path.Dir(path.Dir(file)); hostfs.Resolve(path.Join(top, "codex-package.json")).Exists {
		return top
	}
	return file
}

// runtimeOf returns what an interpreter needs: itself, its libraries, and its Python environment if it is in one.
func runtimeOf(interpreter string) []string {
	needs := []string{interpreter}
	if env := path.Dir(path.Dir(interpreter)); hostfs.Resolve(env + "/pyvenv.cfg").Exists {
		// The installer's receipt lies beside these, and may hold the password of an index.
		needs = append(needs, env+"/pyvenv.cfg", env+"/bin", env+"/lib", env+"/lib64")
	}
	file := hostfs.Resolve(interpreter).Path
	prefix := path.Dir(path.Dir(file))
	isPython := strings.HasPrefix(path.Base(file), "python")
	if path.Base(path.Dir(file)) == "bin" && (isPython || hostfs.Resolve(prefix+"/conda-meta").Exists) {
		needs = append(needs, prefix+"/lib")
	}
	return needs
}

func isInSystem(name string) bool {
	return paths.Within(name, "/usr") || paths.Within(name, "/bin") || paths.Within(name, "/lib")
}
