package layout

import (
	"cmp"
	"math"
	"os"
	"path"
	"slices"
	"sync"

	"github.com/cordon/cordon/internal/core/host/search"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// scope says where credential files are searched for. It stays as it is while the rest of the plan is made.
type scope struct {
	// own has the workspace and what belongs to it, where nothing may be missed. The searches outside have bounds.
	own, outside []search.Query
	// shown says of each grant whether it is writable. skipped has the hidden folders.
	shown, skipped map[string]bool
	cache          *search.Cache

	memory     *journal.Memory
	memoryOnce sync.Once
}

func (s *scope) shows(name string) bool {
	_, _, isShown := nearest(s.shown, name)
	return isShown
}

// memory is shared by all that inspect files, so that each reads only the facts that are new.
func (p *planner) memory() *journal.Memory {
	p.scope.memoryOnce.Do(func() { p.scope.memory = journal.NewMemory(p.recordsDir()) })
	return p.scope.memory
}

const (
	mostOwnFolders    = 250_000
	mostGrantFolders  = 5_000
	mostSystemFolders = 500
	// installedDepth reaches versions/node/v20/etc in ~/.nvm, and candidates/maven/3/conf in ~/.sdkman.
	installedDepth = 4
	// wideDepth reaches ~/.aws in the home.
	wideDepth = 2
)

// agentLogins are those in the home where agents keep logins, too deep for the search of a wide grant.
var agentLogins = []string{".local/share/opencode", ".pi/agent", ".copilot/mcp-oauth-config", ".config/gcloud"}

// systemPlaces are where people put settings and programs of their own, among the system's paths.
var systemPlaces = []string{"/etc", "/opt", "/usr/local", "/usr/etc"}

// packagedPlaces hold thousands of files, and all come from the distribution.
var packagedPlaces = []string{
	"/usr", "/usr/bin", "/usr/sbin", "/usr/games", "/bin", "/sbin", "/nix/store", "/gnu/store",
	"/etc/alternatives", "/etc/ssl/certs", "/etc/pki/ca-trust", "/etc/ca-certificates", "/etc/apparmor.d",
	"/etc/fonts", "/etc/selinux", "/opt/homebrew/Library", "/usr/local/Homebrew",
}

// fixtureFolders hold the keys that a toolchain ships for its tests and examples.
var fixtureFolders = []string{"test", "tests", "testdata", "fixtures", "examples", "demo", "doc", "docs", "man"}

// shippedFolders hold what an installation came with, if they lie beside its bin.
var shippedFolders = []string{
	"lib", "lib64", "libexec", "include", "share", "src", "pkg", "pkgs", "api", "misc", "legal", "jmods",
}

func (p *planner) chooseScope() {
	s := &p.scope
	s.shown, s.skipped = map[string]bool{}, map[string]bool{}
	for name, g := range p.grants {
		s.shown[name] = g.writable
	}
	for name, r := range p.hidden {
		s.skipped[name] = r.reopened == nil
	}
	for _, root := range []string{p.Workspace, p.repository, p.Origin} {
		if root != "" && p.isVisible(root) && !s.has(root) {
			s.own = append(s.own, p.treeQuery(root, math.MaxInt, mostOwnFolders))
		}
	}
	p.addGrantQueries()
	for _, root := range parentsFirst(p.tools.depths) {
		query := p.treeQuery(root, p.tools.depths[root], mostSystemFolders)
		query.Skips = p.skipsInstalled
		s.outside = append(s.outside, query)
	}
	for _, root := range p.installedPlaces() {
		_, isHidden := covering(p.hidden, root)
		if p.isVisible(root) && !isHidden && !p.isHostile(root) && !isPackaged(root) {
			s.outside = append(s.outside, search.Query{
				Root: root, Depth: installedDepth, MostFolders: mostSystemFolders,
				Modes: os.Geteuid() != 0 || root != "/etc", // hideSystemSecrets has been there

				Wants: p.mayHoldCredentials, Skips: p.skipsInstalled,
			})
		}
	}
	// A worktree that was made for the run would only push the origin's answers out.
	file := ""
	if p.Origin == p.Workspace {
		file = journal.SearchFile(p.recordsDir())
	}
	s.cache = search.Load(file, p.Workspace+"\x00"+p.repository)
}

// has reports whether a folder is the root of one of the own searches.
func (s *scope) has(dir string) bool {
	return slices.ContainsFunc(s.own, func(q search.Query) bool { return q.Root == dir })
}

func (p *planner) mayHoldCredentials(name string) bool { return p.formatOf(name) != paths.NoFormat }

func (p *planner) treeQuery(root string, depth, mostFolders int) search.Query {
	return search.Query{
		Root: root, Depth: depth, MostFolders: mostFolders, IsHostile: p.isHostile(root),
		Wants: p.mayHoldCredentials, Skips: p.skips,
	}
}

func (p *planner) skips(parent search.Folder, dir string) bool {
	return paths.HoldsDependencies(path.Base(dir)) || p.scope.skipped[dir] || p.scope.has(dir) ||
		p.isGitStore(parent, dir)
}

// SkipsFolder reports whether the search would leave out a folder that appears in one of SearchedFolders.
func (plan *Plan) SkipsFolder(dir string) bool {
	p := plan.planner
	return p.skips(search.Folder{}, dir) ||
		(p.isGitStore(search.GitFolder, dir) && hostfs.Lstat(path.Dir(dir)+"/HEAD").Mode != 0)
}

func (p *planner) skipsInstalled(parent search.Folder, dir string) bool {
	base := path.Base(dir)
	isWritable := p.scope.shown[dir] // it has a search of its own, and the modes there are a command's choice
	return p.skips(parent, dir) || isWritable || isPackaged(dir) || slices.Contains(fixtureFolders, base) ||
		(slices.Contains(shippedFolders, base) && parent.HasFolder("bin"))
}

func isPackaged(dir string) bool {
	return slices.Contains(packagedPlaces, dir) || paths.Within(dir, "/nix/store") || paths.Within(dir, "/gnu/store")
}

// addGrantQueries is for the folders that the policy names. One as wide as the home is searched only near its top.
func (p *planner) addGrantQueries() {
	home := p.fs.Resolve(cmp.Or(p.Host.Home, "/")).Path
	for _, root := range parentsFirst(p.grants) {
		g := p.grants[root]
		_, isHidden := covering(p.hidden, root)
		switch {
		case !g.isListed || !g.mode.IsDir() || isHidden || p.scope.has(root) || isPackaged(root):
		case paths.Within(root, p.Workspace):
		case !p.isTooWide(root):
			p.scope.outside = append(p.scope.outside, p.treeQuery(root, math.MaxInt, mostGrantFolders))
		default:
			p.scope.outside = append(p.scope.outside, p.treeQuery(root, wideDepth, mostSystemFolders))
			if root != home && paths.Within(home, root) {
				p.scope.outside = append(p.scope.outside, p.treeQuery(home, wideDepth, mostSystemFolders))
			}
			for _, name := range agentLogins {
				dir := p.fs.Resolve(path.Join(home, name))
				if _, isHidden := covering(p.hidden, dir.Path); dir.Mode.IsDir() && !isHidden &&
					paths.Within(dir.Path, root) {
					p.scope.outside = append(p.scope.outside, p.treeQuery(dir.Path, 1, mostSystemFolders))
				}
			}
		}
	}
}

// installedPlaces returns the real paths of the system's places, the toolchains and the folders on PATH.
func (p *planner) installedPlaces() (roots []string) {
	if tools := p.Host.ToolsDir(); tools != "" {
		roots = append(roots, p.fs.Resolve(tools).Path)
	}
	if p.shape.Image {
		return roots
	}
	for _, name := range systemPlaces {
		roots = append(roots, p.fs.Resolve(name).Path)
	}
	for name, g := range p.grants {
		// A part such as lib is granted apart from its bin.
		if g.origin == toolchainOrigin && g.mode.IsDir() && !slices.Contains(shippedFolders, path.Base(name)) {
			roots = append(roots, name)
		}
	}
	for _, dir := range p.searchPath() {
		dir = p.fs.Resolve(dir).Path
		if prefix := path.Dir(dir); path.Base(dir) == "bin" && p.isVisible(prefix) && !p.isTooWide(prefix) {
			dir = prefix
		}
		roots = append(roots, dir)
	}
	slices.Sort(roots)
	return slices.DeleteFunc(slices.Compact(roots), func(dir string) bool { return !p.fs.Resolve(dir).Mode.IsDir() })
}
