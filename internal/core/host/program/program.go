// Package program finds programs to run on the host, and never one that a repository or a command chose.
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

// Why no program was found.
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
	// InPackages takes node_modules/.bin too, for a program that is to run in a sandbox.
	InPackages bool

	paths hostfs.Resolver
}

// IsSafe reports whether no step of the way to a path is hostile.
func (f *Finder) IsSafe(name string) bool {
	place := f.paths.Resolve(name)
	return path.IsAbs(name) && !f.IsHostile(place.Path) && !slices.ContainsFunc(place.Links, func(link hostfs.Link) bool {
		return f.IsHostile(link.Path) || f.climbsOut(path.Dir(link.Path), link.Target)
	}) && !f.climbsOut("/", name)
}

// climbsOut finds a hostile folder that ".." leaves again. That could be swapped for a link.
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

// Dirs returns the folders of PATH that are safe, and in which each of some names is, if it is there.
// They make the PATH for a program on the host.
func (f *Finder) Dirs(names ...string) (dirs []string) {
	for dir := range strings.SplitSeq(f.Path, ":") {
		// A package manager puts its project's folder on PATH, and that may be another sandbox's workspace.
		if f.IsSafe(dir) && (f.InPackages || !strings.Contains(dir+"/", "/node_modules/")) && !slices.ContainsFunc(names, func(name string) bool { return !f.IsSafe(dir + "/" + name) }) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// Find returns an absolute path. Its last name is the one that was asked for, which some programs go by.
func (f *Finder) Find(name string) (string, error) {
	dirs, safe := strings.Split(f.Path, ":"), f.Dirs()
	if strings.Contains(name, "/") {
		dirs, name = []string{path.Dir(f.abs(name))}, path.Base(name)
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
		} else if errors.Is(failure, ErrAbsent) {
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

// hasSafeInterpreter follows a #! line, which an editable install points into a project's environment.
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
	} else if depth == deepest || !f.IsSafe(words[0]) || !f.hasSafeInterpreter(words[0], depth+1) {
		return false
	}
	if slices.ContainsFunc(words[1:], func(word string) bool { return path.IsAbs(word) && !f.IsSafe(word) }) {
		return false
	}
	at := slices.IndexFunc(words[1:], func(word string) bool { return word[0] != '-' && !strings.Contains(word, "=") })
	if path.Base(words[0]) != "env" || at < 0 {
		return true
	} else if name = words[1+at]; strings.Contains(name, "/") {
		return f.IsSafe(name) && f.hasSafeInterpreter(name, depth+1)
	}
	for _, dir := range f.Dirs() {
		if next := dir + "/" + name; f.paths.Resolve(next).IsProgram() {
			return f.IsSafe(next) && f.hasSafeInterpreter(next, depth+1)
		}
	}
	return true
}
