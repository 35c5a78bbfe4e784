package program

// These judge a command of the user's that is to run on the host, by the paths that it and its scripts spell out.

import (
	"bytes"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

const (
	largestScript = 64 << 10
	scriptEndings = ".sh .bash .zsh .fish .py .js .mjs .cjs .ts .rb .pl"
	// readers take a script as their first argument.
	readers = ". source sh bash dash zsh"
)

// word is a quoted text, or a run of the characters that a path may have outside quotes.
var word = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`"[^"]*"|'[^']*'|(?:\\ |[^\s"'` + "`" + `;|&()<>=:,\[\]])+`)
})

// HostileIn returns a hostile path that a command leads to, or "". It follows the command's variables, the names that
// it looks up on PATH, and the scripts that it runs. It does not see a path that a script works out as it runs.
func (f *Finder) HostileIn(argv, environ []string) string {
	s := commandSearch{Finder: f, dirs: f.Dirs(), variables: map[string]string{}, seen: map[string]bool{}}
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		s.variables[name] = value
	}
	// The command starts in /, and with the safe folders for its PATH.
	delete(s.variables, "PWD")
	delete(s.variables, "OLDPWD")
	for _, arg := range argv {
		s.visit(arg, false)
		s.search(arg)
	}
	return s.found
}

type commandSearch struct {
	*Finder
	dirs      []string
	variables map[string]string
	seen      map[string]bool
	found     string
}

func (s *commandSearch) search(text string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "#!") {
			continue
		}
		previous := ""
		for _, found := range word().FindAllString(strings.TrimPrefix(line, "#!"), -1) {
			name := strings.ReplaceAll(strings.Trim(found, `"'`), `\ `, " ")
			s.visit(name, wordlist.Has(readers, path.Base(previous)) && previous != "")
			previous = name
			if strings.ContainsAny(found[:1], `"'`) {
				s.search(name) // it may be a command, or a list of paths
			}
		}
		// Parts in quotes and outside them may make one path.
		if bare := strings.NewReplacer(`"`, "", "'", "").Replace(line); bare != line {
			s.search(bare)
		}
	}
}

// visit takes a word that may be a path or a program's name. isScript says that it is run, whatever its name.
func (s *commandSearch) visit(name string, isScript bool) {
	if strings.HasPrefix(name, "~/") {
		name = "$HOME" + name[1:]
	}
	name = os.Expand(name, func(variable string) string { return s.variables[variable] })
	if s.found != "" || name == "" || (s.seen[name] && !isScript) || s.seen["run "+name] {
		return
	}
	s.seen[name], s.seen["run "+name] = true, isScript
	if !strings.Contains(name, "/") {
		at := slices.IndexFunc(s.dirs, func(dir string) bool { return s.paths.Resolve(dir + "/" + name).IsProgram() })
		if at < 0 {
			return
		}
		name = s.dirs[at] + "/" + name
	}
	if !path.IsAbs(name) {
		return
	}
	if !s.IsSafe(name) {
		s.found = name
		return
	}
	place := s.paths.Resolve(name)
	if place.Mode.IsRegular() && (isScript || place.IsProgram() || wordlist.Has(scriptEndings, path.Ext(name))) {
		if text, err := hostfs.ReadFile(name, largestScript); err == nil && !bytes.Contains(text, []byte{0}) {
			s.search(string(text))
		}
	}
}

// SafeEnviron drops the variables that name a hostile place, as PYTHONPATH or NODE_OPTIONS would have code run there.
func (f *Finder) SafeEnviron(environ []string) []string {
	isHostile := func(name string) bool { return path.IsAbs(name) && !f.IsSafe(name) }
	return slices.DeleteFunc(slices.Clone(environ), func(pair string) bool {
		name, value, _ := strings.Cut(pair, "=")
		parts := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(`:= "'`, r) })
		return name != "HOME" && name != "PATH" &&
			(slices.ContainsFunc(parts, isHostile) || slices.ContainsFunc(strings.Split(value, ":"), isHostile))
	})
}
