package backend

import (
	"github.com/cordon/cordon/internal/backend/bwrap"
	"github.com/cordon/cordon/internal/backend/gvisor"
	"github.com/cordon/cordon/internal/backend/kubernetes"
	"github.com/cordon/cordon/internal/backend/landlock"
	"github.com/cordon/cordon/internal/backend/microvm"
	"github.com/cordon/cordon/internal/backend/podman"
	"github.com/cordon/cordon/internal/core/host/backend/native"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
)

const system = "Linux"

// Names lists this system's backends, the usual one first.
var Names = []string{policy.Native, policy.Bwrap, policy.Landlock, policy.Podman, policy.GVisor, policy.MicroVM, policy.Kubernetes}

func named(c *config.Config, name string) Backend {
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

// automatic leaves out podman, whose image has other programs than the host, and landlock, which is weaker.
func automatic(c *config.Config) []Backend {
	usual := []Backend{native.Backend{}, bwrap.New(c)}
	if !c.Policy.WantsStrongest() {
		return usual
	}
	stronger := []Backend{gvisor.New(c)}
	if vm := microvm.New(c); vm.SuitsAuto() {
		stronger = append([]Backend{vm}, stronger...)
	}
	return append(stronger, usual...)
}
