// Package cgroup puts a command under the kernel's memory, CPU and process
// limits, if part of the cgroup tree is delegated to this user. Start with Find, and then Site.Create.
package cgroup

import (
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// The controllers that Cordon uses.
const (
	Memory = "memory"
	CPU    = "cpu"
	Pids   = "pids"
)

const root = "/sys/fs/cgroup"

// Site is where cgroups can be made.
type Site struct {
	// Kind names the mechanism, for people.
	Kind string
	// parents holds the folder to make a cgroup in, for each usable controller.
	parents map[string]string
	legacy  bool
	bus     string // if set, systemd makes the parent on request
}

// Has reports whether a controller can be used.
func (s *Site) Has(controller string) bool {
	_, ok := s.parents[controller]
	return ok
}

// Find looks for a site. runtimeDir is XDG_RUNTIME_DIR. It changes nothing.
func Find(runtimeDir string) *Site {
	own := memberships("self")
	_, err := os.Stat(root + "/cgroup.controllers") //nolint:forbidigo // no sandbox can shape /sys/fs/cgroup
	if err != nil {
		return findLegacy(own)
	}
	if site := findSystemd(runtimeDir); site != nil {
		return site
	}
	// A cgroup that holds processes cannot give controllers to its children,
	// so the place that was delegated is usually our parent.
	site := &Site{Kind: "cgroup v2"}
	mine := path.Join(root, own[""])
	for _, dir := range []string{mine, path.Dir(mine)} {
		if strings.HasPrefix(dir, root) && isWritable(dir) && isWritable(dir+"/cgroup.procs") {
			site.useParent(dir, dir+"/cgroup.subtree_control")
			if len(site.parents) > 0 {
				break
			}
		}
	}
	return site
}

func findLegacy(own map[string]string) *Site {
	site := &Site{Kind: "cgroup v1", legacy: true, parents: map[string]string{}}
	for _, controller := range []string{Memory, CPU, Pids} {
		dir := path.Join(root, controller, own[controller])
		if own[controller] != "" && isWritable(dir) && isWritable(dir+"/cgroup.procs") {
			site.parents[controller] = dir
		}
	}
	return site
}

// useParent records dir as the parent for each controller that a file lists.
func (s *Site) useParent(dir, list string) {
	data, _ := os.ReadFile(list) //nolint:forbidigo // no sandbox can shape /sys/fs/cgroup
	s.parents = map[string]string{}
	for controller := range strings.FieldsSeq(string(data)) {
		if slices.Contains([]string{Memory, CPU, Pids}, controller) {
			s.parents[controller] = dir
		}
	}
}

// memberships returns a process's cgroup for each controller; "" is cgroup v2.
func memberships(process string) map[string]string {
	data, _ := os.ReadFile("/proc/" + process + "/cgroup") //nolint:forbidigo // no sandbox can shape the host's /proc
	groups := map[string]string{}
	for line := range strings.Lines(string(data)) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				groups[controller] = fields[2]
			}
		}
	}
	return groups
}

func isWritable(name string) bool { return unix.Access(name, unix.W_OK) == nil }
