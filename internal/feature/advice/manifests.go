package advice

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// walk looks at the workspace's links and manifests, those nearest to the given folders first.
func (s *search) walk(queue []string) {
	const mostFolders = 400
	seen := map[string]bool{}
	for i := 0; i < len(queue) && len(seen) < mostFolders; i++ {
		dir := s.resolver.Resolve(queue[i]).Path
		if seen[dir] || !paths.Within(dir, s.workspace) {
			continue
		}
		seen[dir] = true
		var installs []string
		for _, entry := range s.list(dir) {
			name := path.Join(dir, entry.Name())
			switch {
			case entry.Type() == fs.ModeSymlink:
				s.followLink(name)
			case !entry.IsDir():
				s.readManifest(name)
			case s.holdsInstalls(name):
				installs = append(installs, name)
			case isSource(s.spell(name)):
				queue = append(queue, name)
			}
		}
		queue = slices.Insert(queue, i+1, installs...)
	}
}

// holdsInstalls is true for the folders on the way to a used ecosystem's installed packages, but not for the packages.
func (s *search) holdsInstalls(name string) bool {
	isInstalls := func(name string) bool {
		isNamed := func(e ecosystem) bool { return matchesAny(e.installs, path.Base(name)) }
		return slices.ContainsFunc(s.ecosystems, isNamed)
	}
	dir, base := path.Dir(name), path.Base(name)
	return isInstalls(name) || (isInstalls(dir) && matchesAny("@* lib bin", base)) ||
		(isInstalls(path.Dir(dir)) && matchesAny("python*", base))
}

// isSource is false for a folder of the workspace whose links and manifests are no part of its build.
func isSource(name string) bool {
	const others = ".* node_modules venv vendor target dist testdata fixtures __pycache__"
	return !slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return matchesAny(others, part) })
}

func (s *search) followLink(name string) {
	// A package manager's links mostly stay beside it, and are too many to resolve.
	var target string
	err := hostfs.At(name, func(entry hostfs.Entry) (err error) {
		target, err = entry.Readlink()
		return err
	})
	if err != nil || s.isInstalled(absolute(path.Dir(name), target)) {
		return
	}
	if grant, _ := s.missing(name); grant != "" {
		s.addLinked(grant, s.spell(name))
	}
}

func (s *search) isInstalled(name string) bool {
	return paths.Within(name, s.workspace) && strings.Contains(name, "/node_modules/")
}

// readEnclosing reads the files by which a folder above makes the workspace part of a larger one.
func (s *search) readEnclosing() {
	for dir := path.Dir(s.workspace); dir != "/" && !paths.Within(path.Dir(s.home), dir); dir = path.Dir(dir) {
		for _, e := range s.ecosystems {
			name := path.Join(dir, e.enclosing)
			if e.enclosing == "" || !s.resolver.Exists(name) {
				continue
			}
			if grant, _ := s.missing(name); grant == name {
				s.add(unseen{name, "above the workspace", "read"})
			}
			s.readManifest(name)
		}
	}
}

const largestManifest = 256 << 10

// readManifest does nothing unless name is a manifest of a used ecosystem.
func (s *search) readManifest(name string) {
	at := slices.IndexFunc(s.ecosystems, func(e ecosystem) bool { return matchesAny(e.manifests, path.Base(name)) })
	if at < 0 || !s.mayStep() {
		return
	}
	e := s.ecosystems[at]
	dir := path.Dir(name)
	data, _ := hostfs.ReadBeneath(dir, path.Base(name), largestManifest)
	// In a folder above the workspace, even a plain name leads out of it.
	isAbove := dir != s.workspace && paths.Within(s.workspace, dir)
	for _, word := range wordsIn(string(data)) {
		if !isAbove && !isLeaving(word) {
			continue
		}
		for _, dependency := range s.expand(absolute(dir, word)) {
			grant, _ := s.missing(dependency)
			if grant != "" && !s.isInDotFolder(grant) && s.isDependency(e, grant) {
				s.add(unseen{projectOf(e, grant, s.isForbidden), "named in " + s.spell(name), "read"})
			}
		}
	}
}

// isDependency also accepts a project's source folder, which is what an editable install names.
func (s *search) isDependency(e ecosystem, name string) bool {
	if path.Dir(name) == s.home && !s.resolver.Resolve(name).Mode.IsDir() {
		return false
	}
	return s.hasAny(name, e.marks) || (path.Base(name) == "src" && s.hasAny(path.Dir(name), e.marks))
}

// projectOf returns the folder of a manifest that stands for its project, if that may be advised.
func projectOf(e ecosystem, name string, isForbidden func(string) bool) string {
	if matchesAny(e.manifests, path.Base(name)) && !isForbidden(path.Dir(name)) {
		return path.Dir(name)
	}
	return name
}

// expand returns the entries of the folder that a pattern such as ../packages/* starts in.
func (s *search) expand(pattern string) (names []string) {
	dir := beforeGlob(pattern)
	if dir == pattern {
		return []string{pattern}
	}
	first, _, _ := strings.Cut(strings.TrimPrefix(pattern, dir+"/"), "/")
	for _, entry := range s.list(dir) {
		if matches, _ := path.Match(first, entry.Name()); matches && entry.IsDir() {
			names = append(names, path.Join(dir, entry.Name()))
		}
	}
	return names
}
