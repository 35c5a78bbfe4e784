// Package kubernetes runs the command in a pod, on copies of the host's files, by way of the user's kubectl.
// Each pod has a holder on the host, a process that makes it, keeps its link alive, and sees to its end.
package kubernetes

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/backend/remote/copies"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/program"
)

// Backend runs kubectl.
type Backend struct{ config *config.Config }

// New tries nothing yet.
func New(c *config.Config) Backend { return Backend{c} }

// Name returns "kubernetes".
func (Backend) Name() string { return policy.Kubernetes }

// Traits refuses what takes a mount, or would take a secret along.
func (b Backend) Traits() initproc.Traits {
	const noMounts = "it takes a mount, which a restricted pod cannot make; remove it, or use the native backend"
	return initproc.Traits{
		Shape: layout.Shape{Image: true, Renumbered: true}, Bridged: true, StaysWarm: true, Copies: true, MayLackGuard: true, NoCgroup: true, Quota: true,
		Unfit: b.checkSecrets(),
		Refuses: map[policy.Key]string{
			policy.Map: noMounts, policy.TmpExec: noMounts, policy.Guard: "its walls are the guard's work; leave that on",
			policy.Sockets: "no socket of the host's reaches into a pod; use network.host_ports, or the native backend",
		},
		Mechanisms: map[string]string{
			"protected paths":       "the write guard in the pod, where it can run, and the same rules on the host as the changes come back",
			"network":               "the gateway on this host; init leaves the command no other way out, with or without the NetworkPolicy",
			"the host's sockets":    "the pod has none",
			policy.Memory.String():  "watchdog in init, and the pod's limit",
			policy.CPUs.String():    "CPU affinity, and the pod's limit, which for part of a core is checked",
			policy.Pids.String():    "watchdog in init",
			policy.TmpSize.String(): "the size of the pod's volumes, which is checked",
		},
	}
}

func (b Backend) checkSecrets() error {
	if b.config.Launch != nil {
		return errors.New("a whole agent cannot run on the kubernetes backend, as its login would enter the cluster; keep the agent here, and have its commands run there with `cordon install`")
	}
	for _, entry := range b.config.Policy.Entries(policy.EnvSet) {
		if strings.HasPrefix(entry.Text, policy.SecretPrefix) {
			return fmt.Errorf("%s: %s would take a stored secret into the cluster; use --credential, which sends only a placeholder", entry.Origin, entry.Name)
		}
	}
	return nil
}

// Start returns once a pod has the files.
func (b Backend) Start(plan *layout.Plan) (*initproc.Process, error) {
	init, err := b.start(plan)
	if err != nil && !errors.Is(err, program.ErrAbsent) {
		return nil, initproc.NoFallbackError{Err: err}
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
	held, err := spares.take()
	if held == nil && err == nil {
		held, err = o.placeNow()
	}
	if err != nil {
		return nil, err
	}
	return held.begin(original, b.config.RecordsDir(), spares)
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

// Diagnose says how to get what is missing. What a pod says is no lack of this host's.
func (Backend) Diagnose(cause error) error {
	if errors.Is(cause, program.ErrAbsent) {
		return fmt.Errorf("%w; install kubectl, and see that `kubectl get pods` works", cause)
	}
	return initproc.NoFallbackError{Err: fmt.Errorf("the network cannot be enforced within the pod: %w; use nodes with Linux 5.19 or later and Landlock, or set %s to one for gVisor", cause, policy.KubernetesRuntimeClass)}
}
