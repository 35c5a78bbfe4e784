// Package gvisor runs the command on gVisor's kernel. runsc itself runs in the native backend's namespaces and mounts.
// Those decide which files it can serve, and end it when the supervisor ends.
//
// So there are two inits: an outer one whose command is runsc, and the sandbox's own on gVisor. Start with
// Backend.Start.
package gvisor

import (
	"errors"
	"fmt"
	"os/exec"
	"path"
	"regexp"
	"slices"

	"github.com/cordon/cordon/internal/backend/gvisor/runsc"
	"github.com/cordon/cordon/internal/backend/launcher"
	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/backend/native"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn/forkinit"
	"github.com/cordon/cordon/internal/feature/program"
)

// Backend runs runsc.
type Backend struct {
	runsc.Traits
	config *config.Config
}

// New tries nothing yet.
func New(c *config.Config) Backend { return Backend{config: c} }

// Name returns "gvisor".
func (Backend) Name() string { return policy.GVisor }

// Shape has the binary mounted, for runsc to start as init. A rootless runsc has only the user root.
func (Backend) Shape() layout.Shape {
	return layout.Shape{Init: initproc.Self(), AsRoot: true, Renumbered: true}
}

// runsc's own files lie under /dev, which gVisor covers with its own, so that the command cannot see them.
const (
	bundle    = "/dev/bundle"
	state     = "/dev/state"
	runscPath = bundle + "/runsc"
)

// Start returns the init that runs on gVisor.
func (b Backend) Start(plan *layout.Plan) (*initproc.Process, error) {
	found, _, err := program.ForBackend(b.config, "runsc")
	if err != nil {
		return nil, err
	}
	mounts, err := b.outerMounts(plan, found)
	if err != nil {
		return nil, err
	}
	outer, err := initproc.StartScript(link.Staged, forkinit.Namespaces, forkinit.MapUser(0, 0))
	if err != nil {
		return nil, namespaceError{err}
	}
	pipes, err := launcher.NewPipes(b.Transport())
	if err != nil {
		outer.End()
		return nil, err
	}
	// If a Send fails, awaitStart finds the reason.
	_ = outer.Link.Send(&link.Message{Kind: link.Build, Walls: link.Walls{Mounts: mounts}})
	streams := []int{int(pipes.In.Fd()), int(pipes.Out.Fd()), int(pipes.Errors.Fd())}
	_ = outer.Link.Send(&link.Message{Kind: link.Exec, Command: b.runscCommand(found)}, streams...)
	if err := awaitStart(outer); err != nil {
		outer.End()
		return nil, errors.Join(err, pipes.Abandon())
	}
	init, err := pipes.Await("runsc", outer.End, outer.Kill)
	if err == nil {
		init.Pid = outer.Pid
	}
	return init, err
}

// outerMounts returns the plan's mounts, and those that runsc itself needs.
func (b Backend) outerMounts(plan *layout.Plan, found string) ([]link.Mount, error) {
	programs, err := b.programMounts(found)
	if err != nil {
		return nil, err
	}
	// runsc mounts a /proc of its own, which the kernel allows only if an existing one has nothing masked.
	isProc := func(m link.Mount) bool { return m.Op == link.Proc }
	planned := slices.DeleteFunc(slices.Clone(plan.Walls.Mounts), isProc)
	spec := specFor(plan.Walls.Mounts, b.config.Workspace, b.config.Policy.Limits().Memory)
	return slices.Concat(planned, programs, []link.Mount{
		{Op: link.Proc, Flags: link.Create | link.Writable, Path: "/proc"},
		{Op: link.File, Path: bundle + "/config.json", Source: spec},
		{Op: link.Tmpfs, Flags: link.Create | link.Writable, Path: state},
	}), nil
}

// programMounts has runsc, and the programs of the folder beside it, in which a recent runsc keeps its kernel.
func (b Backend) programMounts(found string) ([]link.Mount, error) {
	const helpers = "gvisor-bin"
	bind := func(source, target string) link.Mount {
		return link.Mount{Op: link.Bind, Flags: link.Create | link.IsFile, Path: target, Source: source}
	}
	found = hostfs.Resolve(found).Path
	mounts := []link.Mount{bind(found, runscPath)}
	dir := path.Join(path.Dir(found), helpers)
	entries, _, _ := hostfs.List(hostfs.Resolve(dir).Path, 0)
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		place := hostfs.Resolve(name)
		if !place.IsProgram() {
			continue
		}
		if !program.NewFinder(b.config).IsSafe(name) {
			return nil, fmt.Errorf("%s is not run, as %w", name, program.ErrPlanted)
		}
		mounts = append(mounts, bind(place.Path, path.Join(bundle, helpers, entry.Name())))
	}
	return mounts, nil
}

func (b Backend) runscCommand(found string) link.Command {
	argv := []string{
		runscPath, "--rootless", "--network=none", "--ignore-cgroups", "--overlay2=none", "--root=" + state,
	}
	if !runsc.LacksDirectFS(b.config.Host.StateDir(), found) {
		argv = append(argv, "--directfs=false")
	}
	argv = append(argv, "run", "--bundle="+bundle, "cordon")
	return link.Command{Argv: argv, Dir: "/", Limits: link.Limits{Cores: backend.Cores(b.config.Policy.Limits())}}
}

func awaitStart(outer *initproc.Process) error {
	message, _, err := outer.Link.Receive()
	switch {
	case err != nil:
		return outer.ExplainEarlyEnd(err)
	case message.Kind == link.Started:
		return nil
	case message.FailReason() == link.FailHost:
		return namespaceError{errors.New(message.Text)}
	}
	return errors.New(message.Text)
}

// namespaceError is a failure that the native backend would have too.
type namespaceError struct{ error }

func (e namespaceError) Unwrap() error { return e.error }

// Describe lists the mechanisms.
func (b Backend) Describe() []string {
	lines := []string{"gVisor's kernel and a seccomp allowlist, within namespaces"}
	found, _, err := program.ForBackend(b.config, "runsc")
	if err != nil {
		return lines
	}
	version, _ := exec.Command(found, "--version").Output() //nolint:forbidigo // ForBackend has vetted it
	if regexp.MustCompile(`version \D*(0\.0~)?202[0-2]`).Match(version) {
		lines = append(lines,
			"this runsc is from before 2023, and ls and stat from coreutils 9.1 fail on it; install a current one")
	}
	return lines
}

// Diagnose says where to get runsc.
func (Backend) Diagnose(cause error) error {
	if _, isNative := errors.AsType[namespaceError](cause); isNative {
		return native.Backend{}.Diagnose(cause)
	}
	if errors.Is(cause, program.ErrAbsent) {
		return fmt.Errorf("%w; install gVisor, which is the runsc package on Debian and Ubuntu", cause)
	}
	return fmt.Errorf("runsc does not work here (%w); "+
		"see whether `runsc --rootless --network=none do true` does", cause)
}
