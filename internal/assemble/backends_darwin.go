package assemble

import (
	"github.com/cordon/cordon/internal/backend/kubernetes"
	"github.com/cordon/cordon/internal/backend/podman"
	"github.com/cordon/cordon/internal/backend/seatbelt"
	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
)

func (catalog) Names() []string { return []string{policy.Seatbelt, policy.Podman, policy.Kubernetes} }

func (catalog) Named(c *config.Config, name string) backend.Backend {
	switch name {
	case policy.Podman:
		return podman.New(c)
	case policy.Kubernetes:
		return kubernetes.New(c)
	}
	return seatbelt.New(c, initproc.StartConfining)
}

// Automatic leaves out podman, whose image has other programs than the host.
func (k catalog) Automatic(c *config.Config) []backend.Backend {
	return []backend.Backend{k.Named(c, policy.Seatbelt)}
}
