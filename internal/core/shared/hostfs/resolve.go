package hostfs

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

// Link is a symbolic link at a real path.
type Link struct{ Path, Target string }

// Place is where a path leads.
type Place struct {
	// Path holds no symbolic link. If the place does not exist, it is where
	// creating it would put it.
	Path   string
	Exists bool
	Mode   fs.FileMode
	Links  []Link // those followed on the way, in order
	// Barrier is the folder that could not be searched, if one was met. Its
	// owner can unlock it, so what lies behind it cannot be taken as absent.
	Barrier string
}

// IsProgram is true for a regular file that someone may execute.
func (p Place) IsProgram() bool { return p.Exists && p.Mode.IsRegular() && p.Mode&0o111 != 0 }

// Resolver follows paths, and remembers each step for the next path.
type Resolver struct{ steps map[string]step }

type step struct {
	mode   fs.FileMode
	target string
	err    error
}

const maxLinks = 40

// Resolve follows an absolute path one name at a time.
func Resolve(name string) Place { return resolve(name, stepAt) }

// Resolve is like the function of that name.
func (r *Resolver) Resolve(name string) Place { return resolve(name, r.step) }

func resolve(name string, stepAt func(string) step) Place {
	place := Place{Path: "/", Exists: true, Mode: fs.ModeDir}
	for rest := name; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		if part == "" || part == "." {
			continue
		}
		next := path.Join(place.Path, part)
		found := stepAt(next)
		switch {
		case found.err != nil || len(place.Links) > maxLinks:
			if errors.Is(found.err, syscall.EACCES) {
				place.Barrier = place.Path
			}
			place.Path, place.Exists, place.Mode = path.Join(next, rest), false, 0
			return place
		case found.mode&fs.ModeSymlink != 0:
			place.Links = append(place.Links, Link{next, found.target})
			rest = found.target + "/" + rest
			if path.IsAbs(found.target) {
				place.Path = "/"
			}
		default:
			place.Path, place.Mode = next, found.mode
		}
	}
	return place
}

// Exists reports whether name leads to something.
func (r *Resolver) Exists(name string) bool { return r.Resolve(name).Exists }

func (r *Resolver) step(name string) step {
	found, known := r.steps[name]
	if known {
		return found
	}
	if r.steps == nil {
		r.steps = make(map[string]step, 96)
	}
	found = stepAt(name)
	r.steps[name] = found
	return found
}

func stepAt(name string) step {
	info, err := os.Lstat(name)
	if err != nil {
		return step{err: err}
	}
	found := step{mode: info.Mode()}
	if found.mode&fs.ModeSymlink != 0 {
		found.target, found.err = os.Readlink(name)
	}
	return found
}

// Owner returns the user that owns name itself.
func Owner(name string) (uid uint32, exists bool) {
	var stat syscall.Stat_t
	err := syscall.Lstat(name, &stat)
	return stat.Uid, err == nil
}
