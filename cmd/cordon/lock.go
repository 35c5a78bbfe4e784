package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/image"
)

func lockCommand() *cobra.Command {
	var given imageFlags
	verb := &cobra.Command{
		Use:   "lock",
		Short: "Choose what goes into the podman image, and write that to " + paths.LockFile,
		Args:  noArguments,
		RunE: func(verb *cobra.Command, _ []string) error {
			host, err := config.CurrentHost("")
			if err != nil {
				return err
			}
			c, err := given.forPodman().Load(host)
			if err != nil {
				return err
			}
			recipe := image.Unlocked(c, "")
			if err := recipe.CheckWorkspaceLock(); err != nil {
				return lockFailure(err)
			}
			// To the policy, any cooldown of a repository's is stricter than none.
			if verb.Flags().Changed("cooldown") || c.Policy.Window() > recipe.Window {
				recipe.TakeCooldown(c.Policy)
			}
			return building(verb, func(ctx context.Context) (string, error) {
				name, err := recipe.Lock(ctx, os.Stderr)
				return "wrote " + name, err
			})
		},
	}
	given.register(verb.Flags())
	return verb
}
