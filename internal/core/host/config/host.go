// Package config finds the workspace and the config files, and stacks their layers into a policy.
//
// Start at Sources.Load, in load.go, which shows the order of the layers and decides which are trusted. config.go
// has the result. writable.go says what a command could have written, which the host must then neither run nor
// believe. features.go lists the optional parts; this package imports none of them.
package config

import (
	"fmt"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Host is what Cordon takes from the process that calls it.
type Host struct {
	// Owner is the real user, if this Host is a made-up one, as in `cordon verify`. A backend uses the real user's
	// programs and images.
	Owner    *Host
	Environ  []string
	Dir      string // the real path of the directory to start in
	Home     string // "" if HOME is not set
	AdminDir string // holds the administrator's ceiling
}

// CurrentHost describes this process, as if it were in dir.
func CurrentHost(dir string) (Host, error) {
	host := Host{Environ: os.Environ(), AdminDir: "/etc/cordon"}
	if !path.IsAbs(dir) {
		current, err := syscall.Getwd()
		if err != nil {
			return host, fmt.Errorf("the current directory is gone (%w); change to one that exists", err)
		}
		dir = current + "/" + dir
	}
	place := hostfs.Resolve(dir)
	if !place.Mode.IsDir() {
		return host, fmt.Errorf("%s is not a directory that can be entered", place.Path)
	}
	host.Dir = place.Path
	host.Home = host.PathVariable("HOME", "")
	return host, nil
}

// Getenv returns a variable's value, and whether it is set.
func (h Host) Getenv(name string) (string, bool) {
	for _, variable := range h.Environ {
		if rest, ok := strings.CutPrefix(variable, name); ok && strings.HasPrefix(rest, "=") {
			return rest[1:], true
		}
	}
	return "", false
}

// PathVariable returns a variable if it holds an absolute path. Otherwise it returns inHome joined to the home
// directory, or "" if either of those is empty.
func (h Host) PathVariable(name, inHome string) string {
	if value, _ := h.Getenv(name); path.IsAbs(value) {
		return path.Clean(value)
	}
	if h.Home == "" || inHome == "" {
		return ""
	}
	return path.Join(h.Home, inHome)
}

// XDG returns a path in an XDG base directory, or "" if there is none. kind is "CONFIG", "STATE" or "DATA".
func (h Host) XDG(kind, name string) string {
	inHome := ".config"
	if kind != "CONFIG" {
		inHome = map[string]string{"STATE": ".local/state", "DATA": ".local/share"}[kind]
	}
	if dir := h.PathVariable("XDG_"+kind+"_HOME", inHome); dir != "" {
		return path.Join(dir, name)
	}
	return ""
}

// ConfigDir holds the user's config.
func (h Host) ConfigDir() string { return h.XDG("CONFIG", "cordon") }

// StateDir holds the private homes and the records of runs.
func (h Host) StateDir() string { return h.XDG("STATE", "cordon") }

// ToolsDir holds programs that every sandbox finds first.
func (h Host) ToolsDir() string { return h.XDG("DATA", "cordon/tools/bin") }

// Abs returns name measured from the starting directory.
func (h Host) Abs(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return h.Dir + "/" + name
}
