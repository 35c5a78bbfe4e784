package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// Group is the cgroup, or on cgroup v1 the cgroups, of one command.
type Group struct {
	// Procs holds an open cgroup.procs for each cgroup. Init writes the command's PID there.
	Procs  []int
	dirs   map[string]string // by controller
	made   []string
	legacy bool
	hits   sync.Map // the count that each controller last had
}

// setting is one file to write. An optional one is absent without swap accounting.
type setting struct {
	file, value string
	optional    bool
}

func (s *Site) settings(limits policy.Limits) map[string][]setting {
	const period = 100_000 // microseconds
	memory := strconv.FormatInt(limits.Memory, 10)
	quota := strconv.Itoa(int(limits.CPUs * period))
	all := map[string][]setting{
		Memory: {{"memory.max", memory, false}, {"memory.swap.max", "0", true}},
		CPU:    {{"cpu.max", quota + " " + strconv.Itoa(period), false}},
		Pids:   {{"pids.max", strconv.FormatInt(min(limits.Pids, 1<<22), 10), false}},
	}
	if s.legacy {
		all[Memory] = []setting{
			{"memory.limit_in_bytes", memory, false},
			{"memory.memsw.limit_in_bytes", memory, true},
			{"memory.swappiness", "0", true},
		}
		all[CPU] = []setting{{"cpu.cfs_period_us", strconv.Itoa(period), false}, {"cpu.cfs_quota_us", quota, false}}
	}
	isWanted := map[string]bool{Memory: limits.Memory > 0, CPU: limits.CPUs > 0, Pids: limits.Pids > 0}
	for controller, wanted := range isWanted {
		if !wanted || !s.Has(controller) {
			delete(all, controller)
		}
	}
	return all
}

// Create makes a group with each of the limits that the site has a controller for.
func (s *Site) Create(initPid int, limits policy.Limits) (*Group, error) {
	g := &Group{dirs: map[string]string{}, legacy: s.legacy}
	settings := s.settings(limits)
	name := fmt.Sprintf("cordon-%d-%x", os.Getpid(), rand.Uint32())
	scope := ""
	if s.bus != "" && len(settings) > 0 {
		var controllers []string
		for controller := range settings {
			controllers = append(controllers, controller)
		}
		var err error
		if scope, err = s.delegatedScope(name, initPid, controllers); err != nil {
			return nil, err
		}
	}
	for controller, files := range settings {
		g.dirs[controller] = path.Join(scope, s.parents[controller], name)
		if err := g.configure(g.dirs[controller], files); err != nil {
			g.Remove()
			return nil, err
		}
	}
	return g, nil
}

func (g *Group) configure(dir string, settings []setting) error {
	if !slices.Contains(g.made, dir) {
		removeAbandoned(path.Dir(dir))
		// On cgroup v1, two controllers may share a hierarchy under two names.
		err := os.Mkdir(dir, 0o755) //nolint:forbidigo // no sandbox can shape /sys/fs/cgroup
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		g.made = append(g.made, dir)
		procs, err := syscall.Open(dir+"/cgroup.procs", syscall.O_WRONLY|syscall.O_CLOEXEC, 0)
		if err != nil {
			return &fs.PathError{Op: "open", Path: dir, Err: err}
		}
		g.Procs = append(g.Procs, procs)
	}
	for _, s := range settings {
		if err := write(dir, s.file, s.value); err != nil && (!s.optional || !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
	}
	return nil
}

// removeAbandoned removes the empty cgroups of supervisors that were killed.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent) //nolint:forbidigo // no sandbox can shape /sys/fs/cgroup
	for _, entry := range entries {
		var pid, random int
		if _, err := fmt.Sscanf(entry.Name(), "cordon-%d-%x", &pid, &random); err == nil && pid > 0 &&
			!strings.HasSuffix(entry.Name(), ".scope") && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			_ = syscall.Rmdir(path.Join(parent, entry.Name()))
		}
	}
}

// Hit reports whether a controller has killed a process or refused a fork since it was last asked.
func (g *Group) Hit(controller string) bool {
	file, counter := "pids.events", "max "
	if controller == Memory {
		file, counter = "memory.events", "oom_kill "
		if g.legacy {
			file = "memory.oom_control"
		}
	}
	dir, used := g.dirs[controller]
	if !used {
		return false
	}
	data, _ := os.ReadFile(path.Join(dir, file)) //nolint:forbidigo // no sandbox can shape /sys/fs/cgroup
	_, count, found := strings.Cut("\n"+string(data), "\n"+counter)
	count, _, _ = strings.Cut(count, "\n")
	if !found || count == "0" {
		return false
	}
	before, _ := g.hits.Swap(controller, count)
	return before != count
}

// Remove drops the group, once its processes have ended.
func (g *Group) Remove() {
	for _, fd := range g.Procs {
		_ = syscall.Close(fd)
	}
	for _, dir := range g.made {
		_ = syscall.Rmdir(dir)
	}
}

func write(dir, file, value string) error {
	name := path.Join(dir, file)
	f, err := os.OpenFile(name, os.O_WRONLY, 0) //nolint:forbidigo // no sandbox can shape /sys/fs/cgroup
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}
