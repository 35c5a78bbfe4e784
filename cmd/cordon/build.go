package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/backend/microvm/vmimage"
	"github.com/cordon/cordon/internal/backend/podman"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/image"
)

// imageFlags are those of build and lock.
type imageFlags struct {
	policyFlags
	packages, mirrors []string
}

func (f *imageFlags) register(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.Func("cooldown", "take nothing that is younger than `DAYS` (default 14)", func(days string) error { return f.add("cooldown", policy.Cooldown.String(), days) })
	flags.StringArrayVar(&f.packages, "package", nil, "also install the Debian package `NAME`")
	flags.StringArrayVar(&f.mirrors, "mirror", nil, "get Debian's packages from `URL`")
	flags.Func("base", "start from the Debian `IMAGE`, whose tag may hold {date}", func(name string) error { return f.add("base", policy.ImageBase.String(), name) })
	flags.BoolFunc("floating-base", "take a base that is too young, or of unknown age", func(on string) error { return f.add("floating-base", policy.ImageFloatingBase.String(), on) })
	flags.Func("ca-file", "also trust the roots in `FILE`", func(name string) error { return f.add("ca-file", policy.CAFiles.String(), name) })
	once(flags, &f.options.Workspace, "workspace", "make `DIR` the workspace (default: the top of the git work tree)")
	once(flags, &f.options.ConfigFile, "config", "also trust `FILE`")
}

func (f *imageFlags) forPodman() config.Sources {
	sources := f.sources()
	sources.Flags = append(sources.Flags, config.Setting{Key: policy.ImagePackages.String(), Values: f.packages, Origin: "--package"},
		config.Setting{Key: policy.ImageDebian.String(), Values: f.mirrors, Origin: "--mirror"})
	return sources
}

func buildCommand() *cobra.Command {
	var backend, lock string
	var given imageFlags
	var guest vmimage.Recipe
	verb := &cobra.Command{
		Use:   "build",
		Short: "Make the image that a backend runs",
		Args:  noArguments,
		RunE: func(verb *cobra.Command, _ []string) error {
			c, err := loadAnywhere(given.sources())
			if err != nil {
				return err
			} else if backend == "" && c.Policy.Text(policy.Backend) == policy.MicroVM {
				backend = policy.MicroVM
			}
			switch cmp.Or(backend, policy.Podman) {
			case policy.Podman:
				if err := refuseFlags(verb, "is for the microvm backend", "suite", "root", "kernel"); err != nil {
					return err
				}
				return buildImage(verb, &given, lock)
			case policy.MicroVM:
				guest.Packages, guest.Mirrors = given.packages, given.mirrors
				return buildGuest(verb, c, guest)
			}
			return errors.New("only podman and microvm have an image; use one of those with --backend")
		},
	}
	flags := verb.Flags()
	once(flags, &backend, "backend", "build for the backend `NAME`: podman (the default) or microvm")
	given.register(flags)
	once(flags, &lock, "lock", "build from `FILE`, and not from the workspace's "+paths.LockFile)
	flags.StringVar(&guest.Suite, "suite", vmimage.DefaultSuite, "microvm: use the Debian release `NAME`")
	once(flags, &guest.Root, "root", "microvm: take the system from the tar archive `FILE`, and not from Debian")
	once(flags, &guest.Kernel, "kernel", "microvm: take the kernel and its modules from `FILE`, a .deb or a tar archive")
	return verb
}

func refuseFlags(verb *cobra.Command, why string, names ...string) error {
	if i := slices.IndexFunc(names, verb.Flags().Changed); i >= 0 {
		return fmt.Errorf("--%s %s; leave it out", names[i], why)
	}
	return nil
}

func buildImage(verb *cobra.Command, given *imageFlags, lock string) error {
	plain, plainErr := loadAnywhere(config.Sources{Workspace: given.options.Workspace, File: given.options.ConfigFile})
	c, err := loadAnywhere(given.forPodman())
	if err = cmp.Or(plainErr, err); err != nil {
		return err
	}
	sought, _ := podman.New(plain).Recipe() // the next has the same error
	recipe, err := image.For(c, podman.New(c).Init())
	if recipe.StandFor(sought); lock != "" {
		err = recipe.UseLock(lock)
	}
	if err != nil {
		return lockFailure(err)
	} else if err := refuseFlags(verb, "changes nothing in a build from a lock, and belongs to `cordon lock`", "cooldown", "package", "floating-base"); err != nil && recipe.IsLocked() {
		return err
	} else if verb.Flags().Changed("cooldown") {
		recipe.TakeCooldown(c.Policy)
	}
	switch {
	case sought == nil:
		say(fmt.Sprintf("cordon: warning: runs will not use this image, as %s names another", c.Policy.Origin(policy.PodmanImage)))
	case sought.Name() != recipe.Name():
		say(fmt.Sprintf("cordon: warning: runs here will not use this image until %s is their approved %s", lock, paths.LockFile))
	case len(given.packages) > 0:
		say("cordon: warning: --package holds until the next build; to keep a package, put it in " + policy.ImagePackages.String())
	}
	return building(verb, func(ctx context.Context) (string, error) {
		return fmt.Sprintf("built %s, with the inputs %s", recipe.Name(), recipe.Inputs()), recipe.Build(ctx, os.Stderr, false)
	})
}

func buildGuest(verb *cobra.Command, c *config.Config, recipe vmimage.Recipe) error {
	if err := refuseFlags(verb, "is for the podman backend", "cooldown", "base", "floating-base", "ca-file", "lock"); err != nil {
		return err
	} else if recipe.Root != "" && len(recipe.Packages) > 0 {
		return errors.New("--package adds nothing to a --root; put the package in that archive")
	}
	return building(verb, func(ctx context.Context) (string, error) {
		built, err := vmimage.Build(ctx, c, recipe, os.Stderr)
		return fmt.Sprintf("built %s, with Linux %s", built.Dir, built.Release), err
	})
}

// building prints what build returns, and turns its failure into a status.
func building(verb *cobra.Command, build func(context.Context) (string, error)) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	done, err := build(ctx)
	switch {
	case err == nil:
		_, err = fmt.Fprintln(verb.OutOrStdout(), printable.Line(done))
		return err
	case ctx.Err() != nil:
		return exitStatus(128 + syscall.SIGINT)
	}
	say("cordon: the " + verb.Name() + " failed: " + err.Error())
	return exitStatus(supervisor.BuildFailed)
}

func lockFailure(err error) error {
	if !errors.Is(err, image.ErrUntrusted) {
		return err
	}
	block := supervisor.UntrustedLock()
	say(cordon.Block{Category: block.Category, What: block.What, Hint: block.Hint}.String())
	return exitStatus(supervisor.Refused)
}

// loadAnywhere also works in a folder that can be no workspace, such as the home.
func loadAnywhere(sources config.Sources) (*config.Config, error) {
	host, err := config.CurrentHost("")
	if err != nil {
		return nil, err
	} else if _, err := config.FindWorkspace(host, ""); err != nil && sources.Workspace == "" {
		sources.Workspace = "/proc"
	}
	return sources.Load(host)
}
