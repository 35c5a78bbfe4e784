package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/image"
)

// built is a backend whose image Cordon can make.
type built interface {
	backend.Backend
	Recipe() (*image.Recipe, error)
}

// UntrustedLock is the block for image.ErrUntrusted.
func UntrustedLock() Block {
	return Block{Category: "trust", What: image.ErrUntrusted.Error(), Hint: "approve it with `cordon trust`, or remove it"}
}

// startBuilding makes the image if there is none. No failure of that leads to the fallback, as a workspace's lock could cause one.
func startBuilding(request Request, chosen built) (*Run, error) {
	recipe, err := chosen.Recipe()
	if errors.Is(err, image.ErrUntrusted) {
		return nil, (&blockLog{notify: request.OnBlock, extraHint: request.Config.Policy.Hint()}).refuse(UntrustedLock())
	} else if err != nil {
		return nil, &Failure{BadConfig, err}
	}
	run, err := startIn(request, chosen)
	if !errors.Is(err, image.ErrAbsent) {
		return run, err
	} else if p := request.Config.Policy; p.WorkspaceRaisedBackend() {
		return nil, &Failure{Unavailable, fmt.Errorf("%s asks for podman, whose image has not been built; run `cordon build`, or remove that line", p.Origin(policy.Backend))}
	} else if err := recipe.Build(context.Background(), os.Stderr, true); err != nil {
		return nil, &Failure{BuildFailed, fmt.Errorf("the build of the image failed: %w", err)}
	}
	return startIn(request, chosen)
}
