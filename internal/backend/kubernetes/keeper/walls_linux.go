package keeper

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/backend/adoptinit"
	"github.com/cordon/cordon/internal/backend/landlock"
	"github.com/cordon/cordon/internal/backend/remote/copies"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/shared/kernel"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// walls enforce the policy within the pod, whatever the cluster does. Where the kernel has Landlock they
// are the landlock backend's, whose guard performs each connect. On gVisor they are namespaces.
type walls struct {
	umask      int
	home       string
	view       *view
	isIsolated bool
}

func (w *walls) Start(build *link.Message) (init *initproc.Process, err error) {
	if w.view, err = newView(build.Walls.Mounts, w.home); err != nil {
		return nil, err
	}
	unix.Umask(w.umask)
	build.Walls.ImagePath = false // Fit appends the image's PATH
	switch {
	case w.isIsolated:
		build.Walls.Mounts = nil
		return startInNamespaces(w.view)
	case kernel.LandlockABI() == 0:
		lack := errors.New("the node's kernel has no Landlock")
		return nil, copies.StartError{Reason: link.FailHost, Err: lack}
	}
	build.Walls.Mounts = w.view.mounts
	return landlock.StartInit(w.view.mounts, recordsDir)
}

// Fit adapts the host's command to the pod.
func (w *walls) Fit(command *link.Command) error {
	if !adoptinit.HasQuota(command.Limits.Quota) {
		return fmt.Errorf("%s cannot be enforced, as no cgroup holds the pod to it; use a whole number", policy.CPUs)
	}
	command.Limits.Quota = 0
	command.Env = sandboxinit.WithOwnPath(command.Env)
	if request := &command.Guard; request.Writes && !w.isIsolated {
		request.Rules = append(request.Rules, w.view.rules...)
	} else if !request.Explain && !request.Warm {
		request.Writes = false // the host judges the changes as they come back
	}
	return nil
}
