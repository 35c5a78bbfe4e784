// Package program finds programs to run on the host. It never returns one that a repository or a sandboxed
// command could have planted. Start at Finder.Find.
package program

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// The reasons why Find fails.
var (
	ErrAbsent  = errors.New("command not found")
	ErrPlanted = errors.New("a repository or a sandboxed command may have put it there")
)

// Finder looks at one host, for one policy.
type Finder struct {
	// Path is the value of PATH, and Dir the current directory.
	Path, Dir string
	// IsHostile reports whether a repository or a command chose what is at a real path.
	IsHostile func(string) bool
	// InPackages also accepts node_modules/.bin, for a program that will run in a sandbox.
	InPackages bool

	paths hostfs.Resolver
}

// IsSafe reports whether a path is absolute, and passes through no hostile place or link.
func (f *Finder) IsSafe(name string) bool {
	place := f.paths.Resolve(name)
	isHostileLink := func(link hostfs.Link) bool {
		return f.IsHostile(link.Path) || f.climbsOut(path.Dir(link.Path), link.Target)
	}
	return path.IsAbs(name) && !f.IsHostile(place.Path) &&
		!slices.ContainsFunc(place.Links, isHostileLink) && !f.climbsOut("/", name)
}

// climbsOut reports whether a path enters a hostile folder and leaves it again by "..". A command could swap that
// folder for a link, and so send the path elsewhere.
func (f *Finder) climbsOut(dir, name string) bool {
	if !path.IsAbs(name) {
		name = dir + "/" + name
	}
	for i := range len(name) {
		if strings.HasPrefix(name[i:]+"/", "/../") && f.IsHostile(f.paths.Resolve(name[:i]).Path) {
			return true
		}
	}
	return false
}

// Dirs returns the safe folders of PATH, to be the PATH of a program on the host. It also leaves out a folder in
// which any of the given names leads somewhere hostile.
func (f *Finder) Dirs(names ...string) (dirs []string) {
	for dir := range strings.SplitSeq(f.Path, ":") {
		// A package manager puts its project's folder on PATH, and that may be another sandbox's workspace.
		isForPackages := strings.Contains(dir+"/", "/node_modules/")
		isHostileName := func(name string) bool { return !f.IsSafe(dir + "/" + name) }
		if f.IsSafe(dir) && (f.InPackages || !isForPackages) && !slices.ContainsFunc(names, isHostileName) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// Find returns the absolute path of a program. It does not resolve a link in the last name, as some programs act on
// the name that they were started by.
func (f *Finder) Find(name string) (string, error) {
	dirs := strings.Split(f.Path, ":")
	safe := f.Dirs()
	if strings.Contains(name, "/") {
		dirs = []string{path.Dir(f.abs(name))}
		name = path.Base(name)
		safe = dirs
	}
	failure := fmt.Errorf("%s: %w", name, ErrAbsent)
	for _, dir := range dirs {
		candidate := strings.TrimSuffix(f.abs(dir), "/") + "/" + name
		if !f.paths.Resolve(candidate).IsProgram() || unix.Access(candidate, unix.X_OK) != nil {
			continue
		}
		if slices.Contains(safe, dir) && f.IsSafe(candidate) && f.hasSafeInterpreter(candidate, 0) {
			return candidate, nil
		}
		if errors.Is(failure, ErrAbsent) {
			failure = fmt.Errorf("%s is not run on the host, as %w", path.Clean(candidate), ErrPlanted)
		}
	}
	return "", failure
}

func (f *Finder) abs(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return path.Join(f.Dir, name)
}

// hasSafeInterpreter checks the programs on a script's #! line. An editable install, for one, points that line into a
// project's virtual environment.
func (f *Finder) hasSafeInterpreter(name string, depth int) bool {
	const longestLine, deepest = 256, 5
	file, err := hostfs.OpenRegular(name)
	if err != nil {
		return true // no interpreter could read it either
	}
	defer file.Close()
	line, _ := bufio.NewReader(io.LimitReader(file, longestLine)).ReadString('\n')
	rest, isScript := strings.CutPrefix(line, "#!")
	words := strings.Fields(rest)
	if !isScript || len(words) == 0 {
		return true
	}
	if depth == deepest || !f.IsSafe(words[0]) || !f.hasSafeInterpreter(words[0], depth+1) {
		return false
	}
	if slices.ContainsFunc(words[1:], func(word string) bool { return path.IsAbs(word) && !f.IsSafe(word) }) {
		return false
	}
	at := slices.IndexFunc(words[1:], func(word string) bool { return word[0] != '-' && !strings.Contains(word, "=") })
	if path.Base(words[0]) != "env" || at < 0 {
		return true
	}
	name = words[1+at] // the program that env runs
	if strings.Contains(name, "/") {
		return f.IsSafe(name) && f.hasSafeInterpreter(name, depth+1)
	}
	for _, dir := range f.Dirs() {
		if next := dir + "/" + name; f.paths.Resolve(next).IsProgram() {
			return f.IsSafe(next) && f.hasSafeInterpreter(next, depth+1)
		}
	}
	return true
}
