package assemble

import (
	"github.com/cordon/cordon/internal/backend/bwrap"
	"github.com/cordon/cordon/internal/backend/gvisor"
	"github.com/cordon/cordon/internal/backend/kubernetes"
	"github.com/cordon/cordon/internal/backend/landlock"
	"github.com/cordon/cordon/internal/backend/microvm"
	"github.com/cordon/cordon/internal/backend/podman"
	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/backend/native"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
)

func (catalog) Names() []string {
	return []string{
		policy.Native, policy.Bwrap, policy.Landlock, policy.Podman, policy.GVisor, policy.MicroVM, policy.Kubernetes,
	}
}

func (catalog) Named(c *config.Config, name string) backend.Backend {
	switch name {
	case policy.Bwrap:
		return bwrap.New(c)
	case policy.Landlock:
		return landlock.New(c)
	case policy.Podman:
		return podman.New(c)
	case policy.GVisor:
		return gvisor.New(c)
	case policy.MicroVM:
		return microvm.New(c)
	case policy.Kubernetes:
		return kubernetes.New(c)
	}
	return native.Backend{}
}

// Automatic leaves out podman, whose image has other programs than the host, and landlock, which is weaker. The
// backends with a kernel of their own come first only if someone has asked for auto by name.
func (catalog) Automatic(c *config.Config) (backends []backend.Backend) {
	if c.Policy.WantsStrongest() {
		if vm := microvm.New(c); vm.SuitsAuto() {
			backends = append(backends, vm)
		}
		backends = append(backends, gvisor.New(c))
	}
	return append(backends, native.Backend{}, bwrap.New(c))
}
