package advice

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// recipeFiles are what a task runner reads if it is given no file.
var recipeFiles = map[string]string{
	"make": "GNUmakefile makefile Makefile", "gmake": "GNUmakefile makefile Makefile",
	"just": "justfile Justfile", "task": "Taskfile.yml Taskfile.yaml",
}

// readScripts looks in the workspace's files that the command runs. It does not follow what they run in turn.
func (s *search) readScripts(c *command) {
	const scripts = "*.sh *.bash *.mk *.py *.js *.[cm]js *.ts *.rb *.pl *.php *.lua *.R *.c *.cc *.cpp"
	for _, named := range c.paths {
		if matchesAny(scripts, path.Base(named.name)) || s.resolver.Resolve(named.name).IsProgram() {
			s.readScript(named.name, c.dir)
		}
	}
	for _, program := range c.programs {
		for file := range strings.FieldsSeq(recipeFiles[program]) {
			s.readScript(path.Join(c.dir, file), c.dir)
		}
	}
}

// readScript takes each path with .. in it from the script's folder and from the working directory.
func (s *search) readScript(name, workDir string) {
	if !paths.Within(name, s.workspace) || !s.mayStep() {
		return
	}
	data, _ := hostfs.ReadBeneath(s.workspace, s.spell(name), largestManifest)
	for _, word := range wordsIn(string(data)) {
		// What comes before, as in -I../x and $(dirname $0)/../x, is an option or stands for one of those folders.
		at := strings.Index(word, "../")
		if at < 0 {
			continue
		}
		for _, dir := range slices.Compact([]string{path.Dir(name), workDir}) {
			grant, _ := s.missing(s.withEnding(path.Join(dir, beforeGlob(word[at:]))))
			if grant != "" && !s.isInDotFolder(grant) && s.isInProject(grant) {
				s.add(unseen{grant, "named in " + s.spell(name), "read"})
			}
		}
	}
}

// withEnding returns the file that an import means if it leaves the ending out.
func (s *search) withEnding(name string) string {
	for ending := range strings.FieldsSeq(".js .ts .rb") {
		if !s.resolver.Exists(name) && s.resolver.Exists(name+ending) {
			return name + ending
		}
	}
	return name
}

// readRemotes finds the repository on the host that git has tried to fetch from or push to.
func (s *search) readRemotes(c *command) {
	hasWord := func(words string) bool {
		return slices.ContainsFunc(c.paths, func(p namedPath) bool { return isOneOf(p.spelled, words) })
	}
	if !slices.Contains(c.programs, "git") || !hasWord("fetch pull push ls-remote") {
		return
	}
	data, _ := hostfs.ReadBeneath(s.workspace, ".git/config", largestManifest)
	remotes := slices.DeleteFunc(gitconfig.Parse(data), func(r gitconfig.Setting) bool { return !r.IsRemoteAddress() })
	isNamed := func(remote gitconfig.Setting) bool {
		_, name := remote.Split()
		return hasWord(name)
	}
	isAnyNamed := slices.ContainsFunc(remotes, isNamed)
	access := "read"
	if hasWord("push") {
		access = "write"
	}
	for _, remote := range remotes {
		if !isNamed(remote) && (isAnyNamed || remote.Section() != "remote.origin") {
			continue
		}
		grant, _ := s.missing(absolute(s.workspace, strings.TrimPrefix(remote.Value, "file://")))
		isRepository := s.resolver.Exists(grant+"/.git") || s.resolver.Exists(grant+"/objects")
		if grant != "" && isRepository && !s.isInDotFolder(grant) {
			s.add(unseen{grant, "a remote of the repository", access})
		}
	}
}
