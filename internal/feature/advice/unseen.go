package advice

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// explainUnseen names the host's paths that a failed command probably needed, and could not see. The guard does not
// see reads, so this goes by the command line, and by the workspace's links and manifests.
func (e ending) explainUnseen() {
	host := e.Config().Host
	blocks := e.Blocks.List()
	s := &search{
		workspace: e.Config().Workspace, home: hostfs.Resolve(host.Home).Path, isShown: e.isShown,
	}
	s.run(e.command(), e.Request.WorkDir())
	var names, flags []string
	isDoubtful := false
	for _, found := range s.found {
		isTold := func(block supervisor.Block) bool { return paths.Within(block.What, found.name) }
		if slices.ContainsFunc(blocks, isTold) || len(flags) == mostListed {
			continue
		}
		names = append(names, found.name+" ("+found.source+")")
		flags = append(flags, e.flag(found.access, found.name))
		isDoubtful = isDoubtful || e.mayHoldCredentials(found.name)
	}
	if len(names) == 0 {
		if s.strayLink != "" {
			e.warn("the link " + s.strayLink + " leads out of the sandbox, which may be the cause; " + tryExplain)
		}
		return
	}
	advice := "allow it with " + strings.Join(flags, " ")
	if isDoubtful {
		advice += ", but it may hold credentials"
	}
	e.warn("the command may have failed as it cannot see " + listed(names) + "; " + advice + "; " + tryExplain)
}

const tryExplain = "`cordon run --explain` names each read that fails"

// isShown reports whether the sandbox has something at a real path, or withholds it on purpose.
func (e ending) isShown(name string) bool {
	isMounted := func(mount link.Mount) bool { return paths.Within(mount.Path, name) }
	return e.Plan().Sees(name) || e.Plan().Hiding(name) != "" ||
		isWithinAny(name, []string{"/proc", "/sys", "/dev", "/run"}) ||
		slices.ContainsFunc(e.Plan().Walls.Mounts, isMounted)
}

// search looks for the paths that a command needs, and that its sandbox lacks.
//
// The workspace is hostile, and must not get Cordon to advise a grant of the user's own files. So what a link or a
// manifest names is found only if it is a project, or part of one, and never if it lies in a dot folder.
type search struct {
	workspace, home string
	isShown         func(name string) bool

	resolver   hostfs.Resolver
	ecosystems []ecosystem
	// steps counts the folders listed, files read and paths resolved.
	steps int
	found []unseen
	// strayLink is a link that leads to something harmless but unknown, which is not named.
	strayLink string
}

type unseen struct{ name, source, access string }

func (s *search) run(c *command, dir string) {
	for _, named := range c.paths {
		s.addArgument(named)
	}
	s.readRemotes(c)
	if s.ecosystems = ecosystemsOf(c.programs); len(s.ecosystems) == 0 {
		return
	}
	s.readScripts(c)
	s.readEnclosing()
	s.walk(slices.Compact([]string{c.dir, dir, s.workspace}))
	// A dependency may have path dependencies of its own.
	for i := 0; i < len(s.found); i++ {
		for _, entry := range s.list(s.found[i].name) {
			s.readManifest(path.Join(s.found[i].name, entry.Name()))
		}
	}
}

// mayStep keeps a large or hostile workspace from holding up the end of a run.
func (s *search) mayStep() bool {
	const mostSteps = 1500
	s.steps++
	return s.steps <= mostSteps
}

func (s *search) list(dir string) []fs.DirEntry {
	const mostEntries = 2000
	if !s.mayStep() {
		return nil
	}
	entries, _, _ := hostfs.List(dir, mostEntries)
	return entries
}

// missing returns the path to grant so that name leads where it does on the host, or "" if none is needed or would do.
// isLinked means that a link which the sandbox shows leads there.
func (s *search) missing(name string) (grant string, isLinked bool) {
	if !s.mayStep() {
		return "", false
	}
	place := s.resolver.Resolve(name)
	if !place.Exists || (!place.Mode.IsDir() && !place.Mode.IsRegular()) {
		return "", false
	}
	grant = place.Path
	for _, step := range place.Links {
		if !s.isShown(step.Path) {
			grant = step.Path
			break
		}
		isLinked = isLinked || paths.Within(step.Path, s.workspace)
	}
	if s.isShown(grant) || s.isForbidden(grant) || s.isForbidden(s.resolver.Resolve(grant).Path) {
		return "", false
	}
	return grant, isLinked
}

// isForbidden is true for what is never advised, whoever names it.
func (s *search) isForbidden(name string) bool {
	return isCredentialPlace(name, s.home) || paths.Within(s.workspace, name) || paths.Within(s.home, name)
}

func (s *search) add(found unseen) {
	isCovered := func(other unseen) bool { return paths.Within(found.name, other.name) }
	if !slices.ContainsFunc(s.found, isCovered) {
		s.found = append(s.found, found)
	}
}

func (s *search) addArgument(named namedPath) {
	grant, isLinked := s.missing(named.name)
	switch {
	case grant == "":
	case isLinked:
		s.addLinked(grant, named.spelled)
	case !named.isWritten:
		s.add(unseen{grant, "in the command", "read"})
	case strings.HasPrefix(named.spelled, ".."): // a write to ~ or /tmp works on the sandbox's own
		s.add(unseen{grant, "in the command", "write"})
	}
}

func (s *search) addLinked(grant, from string) {
	if s.isInDotFolder(grant) {
		return
	}
	if s.isInProject(grant) {
		s.add(unseen{grant, "linked from " + from, "read"})
	} else if s.strayLink == "" {
		s.strayLink = from
	}
}

// isInDotFolder overlooks the folders that the workspace is in too.
func (s *search) isInDotFolder(name string) bool {
	for _, name := range []string{name, s.resolver.Resolve(name).Path} {
		for ; !paths.Within(s.workspace, name); name = path.Dir(name) {
			if strings.HasPrefix(path.Base(name), ".") {
				return true
			}
		}
	}
	return false
}

// isInProject reports whether a path is, or lies in, a repository or a package other than those around the workspace.
func (s *search) isInProject(name string) bool {
	place := s.resolver.Resolve(name)
	name = place.Path
	if !place.Mode.IsDir() {
		name = path.Dir(name)
	}
	for ; !paths.Within(s.workspace, name) && !paths.Within(s.home, name); name = path.Dir(name) {
		hasMark := func(e ecosystem) bool { return s.hasAny(name, e.marks) }
		if slices.ContainsFunc(s.ecosystems, hasMark) || s.hasAny(name, ".git") {
			return true
		}
	}
	return false
}

// hasAny reports whether a path is a file that a pattern matches, or a folder that has one.
func (s *search) hasAny(name, patterns string) bool {
	place := s.resolver.Resolve(name)
	if !place.Mode.IsDir() {
		return matchesAny(patterns, path.Base(place.Path))
	}
	return slices.ContainsFunc(s.list(place.Path), func(entry fs.DirEntry) bool {
		return matchesAny(patterns, entry.Name())
	})
}

func (s *search) spell(name string) string { return strings.TrimPrefix(name, s.workspace+"/") }
