package backend

import (
	"github.com/cordon/cordon/internal/backend/kubernetes"
	"github.com/cordon/cordon/internal/backend/podman"
	"github.com/cordon/cordon/internal/backend/seatbelt"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
)

const system = "macOS"

// Names lists this system's backends, the usual one first.
var Names = []string{policy.Seatbelt, policy.Podman, policy.Kubernetes}

func named(c *config.Config, name string) Backend {
	switch name {
	case policy.Podman:
		return podman.New(c)
	case policy.Kubernetes:
		return kubernetes.New(c)
	}
	return seatbelt.New(c, initproc.StartConfining)
}

// automatic leaves out podman, whose image has other programs than the host.
func automatic(c *config.Config) []Backend { return []Backend{named(c, policy.Seatbelt)} }
