package supervisor

import (
	"fmt"
	"math"
	"os"
	"runtime"

	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/limits/cgroup"
)

// limitPlan says what enforces each limit.
type limitPlan struct {
	site   *cgroup.Site // nil unless a limit could use one
	byInit link.Limits
}

func findSite(c *config.Config) *cgroup.Site {
	return cgroup.Find(c.Host.PathVariable("XDG_RUNTIME_DIR", ""))
}

func siteFor(c *config.Config, traits initproc.Traits) *cgroup.Site {
	if traits.NoCgroup {
		return new(cgroup.Site)
	}
	return findSite(c)
}

// HasCgroup reports whether the kernel could enforce a limit here by one controller.
func HasCgroup(c *config.Config, controller string) bool { return findSite(c).Has(controller) }

func planLimits(c *config.Config, walled bool, traits initproc.Traits) (limitPlan, error) {
	limits := c.Policy.Limits()
	plan := limitPlan{byInit: link.Limits{NoFile: limits.NoFile, TmpSize: limits.TmpSize, TimeoutNano: int64(limits.Timeout)}}
	if traits.Refuses[policy.TmpSize] != "" {
		plan.byInit.TmpSize = 0
	}
	if limits.Memory > 0 || limits.CPUs > 0 || limits.Pids > 0 {
		plan.site = siteFor(c, traits)
		if !plan.site.Has(cgroup.Memory) {
			plan.byInit.Memory = limits.Memory
		}
		if !plan.site.Has(cgroup.Pids) {
			plan.byInit.Processes = limits.Pids
		}
		if !plan.site.Has(cgroup.CPU) {
			plan.byInit.Cores = initproc.Cores(limits)
		}
	}
	unenforceable := func(key policy.Key, fix string) (limitPlan, error) {
		return plan, fmt.Errorf("%s: %s = %s cannot be enforced %s", c.Policy.Origin(key), key, c.Policy.Text(key), fix)
	}
	const noWalls = "with no sandbox; switch the sandbox on, or drop the limit"
	switch in := plan.byInit; {
	case limits.Memory > 0 && limits.Memory < 1<<20:
		return unenforceable(policy.Memory, "as no program starts in under 1m; a number with no unit is bytes")
	case !walled && in.Memory > 0:
		return unenforceable(policy.Memory, noWalls)
	case !walled && in.Processes > 0:
		return unenforceable(policy.Pids, noWalls)
	case !walled && in.Cores > 0:
		return unenforceable(policy.CPUs, noWalls)
	case !walled && in.TmpSize > 0:
		return unenforceable(policy.TmpSize, noWalls)
	case traits.Quota && float64(in.Cores) != limits.CPUs:
		plan.byInit.Quota = int64(math.Round(1000 * limits.CPUs))
	case in.Cores > 0 && float64(in.Cores) != limits.CPUs && limits.CPUs < float64(runtime.NumCPU()):
		return unenforceable(policy.CPUs, "without a cgroup that has the cpu controller; use a whole number, or run in a systemd user session")
	}
	return plan, nil
}

// Mechanism says how one limit is enforced here, or would be.
type Mechanism struct{ Key, How string }

func limitMechanisms(c *config.Config, walled bool, traits initproc.Traits) []Mechanism {
	site := siteFor(c, traits)
	choose := func(controller, otherwise string) string {
		if site.Has(controller) {
			return site.Kind
		} else if !walled {
			return "not available"
		}
		return otherwise
	}
	pids := "rlimit (RLIMIT_NPROC)"
	if os.Geteuid() == 0 {
		pids = "watchdog in init"
	}
	return []Mechanism{
		{policy.Memory.String(), choose(cgroup.Memory, "watchdog in init")},
		{policy.CPUs.String(), choose(cgroup.CPU, "CPU affinity, in whole cores")},
		{policy.Pids.String(), choose(cgroup.Pids, pids)},
		{policy.NoFile.String(), "rlimit (RLIMIT_NOFILE)"},
		{policy.TmpSize.String(), choose("", "the size of the tmpfs")},
		{policy.Timeout.String(), "watchdog in init"},
	}
}

// limitBlock describes a limit that was hit. name comes from inside.
func limitBlock(p *policy.Policy, name string) (Block, bool) {
	key, known := map[string]policy.Key{
		link.LimitMemory: policy.Memory, link.LimitPids: policy.Pids,
		link.LimitTmpSize: policy.TmpSize, link.LimitTimeout: policy.Timeout,
	}[name]
	return Block{Category: "limit", What: name + " reached " + p.Text(key), Hint: "raise it with --" + name}, known
}
