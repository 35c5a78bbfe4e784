package podman

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/feature/image"
)

var _ backend.ImageBuilder = Backend{}

// Recipe returns nil if the image is not one that Cordon builds.
func (b Backend) Recipe() (*image.Recipe, error) { return b.recipe, b.recipeErr }

// UntrustedLock is the block for image.ErrUntrusted.
func UntrustedLock() supervisor.Block {
	const hint = "approve it with `cordon trust`, or remove it"
	return supervisor.Block{Category: "trust", What: image.ErrUntrusted.Error(), Hint: hint}
}

// CheckRecipe fails if the workspace's lock file is not valid, or not trusted.
func (b Backend) CheckRecipe() error {
	switch {
	case b.recipeErr == nil:
		return nil
	case errors.Is(b.recipeErr, image.ErrUntrusted):
		return &supervisor.Refusal{Block: UntrustedLock()}
	}
	return &supervisor.Failure{Status: supervisor.BadConfig, Err: b.recipeErr}
}

// LacksImage recognises what Diagnose says of an image that Cordon has not built yet.
func (Backend) LacksImage(failure error) bool { return errors.Is(failure, image.ErrAbsent) }

// BuildImage builds the image, unless only an untrusted workspace has asked for podman.
func (b Backend) BuildImage() error {
	if p := b.config.Policy; p.WorkspaceRaisedBackend() {
		const format = "%s asks for podman, whose image has not been built; run `cordon build`, or remove that line"
		return &supervisor.Failure{Status: supervisor.Unavailable, Err: fmt.Errorf(format, p.Origin(policy.Backend))}
	}
	if err := b.recipe.Build(context.Background(), os.Stderr, true); err != nil {
		err = fmt.Errorf("the build of the image failed: %w", err)
		return &supervisor.Failure{Status: supervisor.BuildFailed, Err: err}
	}
	return nil
}
