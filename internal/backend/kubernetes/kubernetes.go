// Package kubernetes runs the command in a pod, on copies of the host's files, by way of the user's kubectl.
//
// Each pod has a holder: a process on the host that creates the pod, keeps its link alive while the supervisor is
// stopped, and deletes the pod at the end. Inside the pod, package keeper takes the files and starts init.
//
// Start with Backend.Start. order.go and manifest.go describe the pod to make, holder.go and pod.go are the holder,
// claimed.go is the supervisor's side of it, and pool.go starts pods in advance.
package kubernetes

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/backend/remote/copies"
	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/program"
)

// Backend runs kubectl.
type Backend struct {
	backend.Defaults
	config *config.Config
}

// New tries nothing yet.
func New(c *config.Config) Backend { return Backend{config: c} }

// Name returns "kubernetes".
func (Backend) Name() string { return policy.Kubernetes }

// Shape takes the system's folders from the pod's image.
func (Backend) Shape() layout.Shape { return layout.Shape{Image: true, Renumbered: true} }

// Transport is Copying.
func (Backend) Transport() backend.Transport { return backend.Copying }

// StaysWarmOverBridge is true: the files are copied both ways around each command.
func (Backend) StaysWarmOverBridge() bool { return true }

// MayLackGuard is true, as a pod may turn out to run on gVisor.
func (Backend) MayLackGuard() bool { return true }

// Cgroups leaves the pod's cgroup to the cluster.
func (Backend) Cgroups() backend.Cgroups { return backend.ContainerQuota }

// Refuses lists what takes a mount, or a socket of the host's.
func (Backend) Refuses() map[policy.Key]string {
	const noMounts = "it takes a mount, which a restricted pod cannot make; remove it, or use the native backend"
	return map[policy.Key]string{
		policy.GPU:     "a pod has none of the host's devices; use the native or the bwrap backend",
		policy.Map:     noMounts,
		policy.TmpExec: noMounts,
		policy.Guard:   "its walls are the guard's work; leave that on",
		policy.Sockets: "no socket of the host's reaches into a pod; use network.host_ports, or the native backend",
	}
}

// Mechanisms says what the pod adds.
func (Backend) Mechanisms() map[string]string {
	return map[string]string{
		backend.TopicProtectedPaths: "the write guard in the pod, where it can run, " +
			"and the same rules on the host as the changes come back",
		backend.TopicNetwork: "the gateway on this host; " +
			"init leaves the command no other way out, with or without the NetworkPolicy",
		backend.TopicHostSockets: "the pod has none",
		policy.Memory.String():   "watchdog in init, and the pod's limit",
		policy.CPUs.String():     "CPU affinity, and the pod's limit, which for part of a core is checked",
		policy.Pids.String():     "watchdog in init",
		policy.TmpSize.String():  "the size of the pod's volumes, which is checked",
	}
}

// CheckConfig refuses a config that would take a secret into the cluster.
func (b Backend) CheckConfig() error {
	if b.config.Launch != nil {
		return errors.New("a whole agent cannot run on the kubernetes backend, as its login would enter the cluster; " +
			"keep the agent here, and have its commands run there with `cordon install`")
	}
	for _, entry := range b.config.Policy.Entries(policy.EnvSet) {
		if strings.HasPrefix(entry.Text, policy.SecretPrefix) {
			return fmt.Errorf("%s: %s would take a stored secret into the cluster; "+
				"use --credential, which sends only a placeholder", entry.Origin, entry.Name)
		}
	}
	return nil
}

// Start returns once a pod has the files.
func (b Backend) Start(plan *layout.Plan) (*initproc.Process, error) {
	init, err := b.start(plan)
	if err != nil && !errors.Is(err, program.ErrAbsent) {
		return nil, backend.NoFallbackError{Err: err}
	}
	return init, err
}

func (b Backend) start(plan *layout.Plan) (*initproc.Process, error) {
	addVarTmp(plan)
	o, err := b.order(plan.Walls.Mounts, plan.Env["HOME"])
	if err != nil {
		return nil, err
	}
	original, err := copies.Measure(plan)
	if err != nil {
		return nil, err
	}
	spares := poolFor(b.config, o, plan.IsTrial)
	claimed, err := spares.claim()
	if claimed == nil && err == nil {
		claimed, err = o.createPod()
	}
	if err != nil {
		return nil, err
	}
	return claimed.begin(original, b.config.RecordsDir(), spares)
}

// Describe lists the mechanisms.
func (b Backend) Describe() []string {
	pod := "a restricted pod with no token and a deny-all NetworkPolicy"
	if class := b.config.Policy.Text(policy.KubernetesRuntimeClass); class != "" {
		pod += ", of the RuntimeClass " + class
	}
	return []string{
		pod + "; in it, a seccomp allowlist with Landlock and the guard, or with namespaces on gVisor",
		"whoever runs the cluster can read the files that travel there",
	}
}

// Diagnose says how to get what is missing. A failure within a pod never leads to the fallback.
func (Backend) Diagnose(cause error) error {
	if errors.Is(cause, program.ErrAbsent) {
		return fmt.Errorf("%w; install kubectl, and see that `kubectl get pods` works", cause)
	}
	const format = "the network cannot be enforced within the pod: %w; " +
		"use nodes with Linux 5.19 or later and Landlock, or set %s to one for gVisor"
	return backend.NoFallbackError{Err: fmt.Errorf(format, cause, policy.KubernetesRuntimeClass)}
}
