package program

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
)

// NewFinder returns a finder of programs that are safe to run on the host, under a config.
func NewFinder(c *config.Config) *Finder {
	search, _ := c.Host.Getenv("PATH")
	return &Finder{Path: search, Dir: c.Host.Dir, IsHostile: c.HostileTest()}
}

// BackendHost is the user whose programs and images a backend uses.
func BackendHost(c *config.Config) config.Host { return *cmp.Or(c.Host.Owner, &c.Host) }

// ForBackend finds a backend's program, such as podman, and returns the environment to run it with.
func ForBackend(c *config.Config, name string) (found string, env []string, err error) {
	finder := NewFinder(c)
	host := SafeHost(c)
	finder.Path, _ = host.Getenv("PATH")
	found, err = finder.Find(name)
	return found, host.Environ, err
}

// SafeHost returns BackendHost with the hostile folders dropped from its PATH. It can be another Host's Owner.
func SafeHost(c *config.Config) *config.Host {
	host := BackendHost(c)
	finder := NewFinder(c)
	search, _ := host.Getenv("PATH")
	finder.Path = cmp.Or(search, "/usr/local/bin:/usr/bin:/bin")
	isPath := func(pair string) bool { return strings.HasPrefix(pair, "PATH=") }
	host.Environ = slices.DeleteFunc(slices.Clone(host.Environ), isPath)
	host.Environ = append(host.Environ, "PATH="+strings.Join(finder.Dirs(), ":"))
	return &host
}
