// Package gvisor runs the command on gVisor's kernel. runsc itself runs in the native backend's
// namespaces and mounts, which so decide what it can serve, and end it when the supervisor ends.
package gvisor

import (
	"errors"
	"fmt"
	"os/exec"
	"path"
	"regexp"
	"slices"

	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/backend/native"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/program"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn/forkinit"
)

// Backend runs runsc.
type Backend struct{ config *config.Config }

// New tries nothing yet.
func New(c *config.Config) Backend { return Backend{c} }

// Name returns "gvisor".
func (Backend) Name() string { return policy.GVisor }

// Traits are also those of podman with this runtime.
func (Backend) Traits() initproc.Traits {
	traits := initproc.OnGVisor()
	traits.Shape = layout.Shape{Init: initproc.Self(), AsRoot: true, Renumbered: true}
	return traits
}

// These lie under /dev, which gVisor covers with its own.
const (
	bundle = "/dev/bundle"
	state  = "/dev/state"
	runsc  = bundle + "/runsc"
)

// programMounts has runsc, and the folder beside it in which a recent one keeps its kernel.
func (b Backend) programMounts(found string) ([]link.Mount, error) {
	const parts = "gvisor-bin"
	found = hostfs.Resolve(found).Path
	mounts := []link.Mount{{Op: link.Bind, Flags: link.Create | link.IsFile, Path: runsc, Source: found}}
	dir := path.Join(path.Dir(found), parts)
	entries, _, _ := hostfs.List(hostfs.Resolve(dir).Path, 0)
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if place := hostfs.Resolve(name); place.IsProgram() {
			if !b.config.Programs().IsSafe(name) {
				return nil, fmt.Errorf("%s is not run, as %w", name, program.ErrPlanted)
			}
			mounts = append(mounts, link.Mount{Op: link.Bind, Flags: link.Create | link.IsFile, Path: path.Join(bundle, parts, entry.Name()), Source: place.Path})
		}
	}
	return mounts, nil
}

// Start returns the init that runs on gVisor.
func (b Backend) Start(plan *layout.Plan) (*initproc.Process, error) {
	found, _, err := b.config.BackendProgram("runsc")
	if err != nil {
		return nil, err
	}
	programs, err := b.programMounts(found)
	if err != nil {
		return nil, err
	}
	limits := b.config.Policy.Limits()
	// runsc mounts a /proc of its own, which the kernel allows only beside one that is whole.
	mounts := slices.DeleteFunc(slices.Clone(plan.Walls.Mounts), func(m link.Mount) bool { return m.Op == link.Proc })
	mounts = append(append(mounts, programs...),
		link.Mount{Op: link.Proc, Flags: link.Create | link.Writable, Path: "/proc"},
		link.Mount{Op: link.File, Path: bundle + "/config.json", Source: specFor(plan.Walls.Mounts, b.config.Workspace, limits.Memory)},
		link.Mount{Op: link.Tmpfs, Flags: link.Create | link.Writable, Path: state})
	stage, err := initproc.StartScript(link.Staged, forkinit.Namespaces, forkinit.MapUser(0, 0))
	if err != nil {
		return nil, namespaceError{err}
	}
	wires, err := initproc.NewWires(true)
	if err != nil {
		stage.End()
		return nil, err
	}
	_ = stage.Link.Send(&link.Message{Kind: link.Build, Walls: link.Walls{Mounts: mounts}}) // its reason for a failure is on the link
	argv := []string{runsc, "--rootless", "--network=none", "--ignore-cgroups", "--overlay2=none", "--root=" + state}
	if !initproc.LacksDirectFS(b.config.Host.StateDir(), found) {
		argv = append(argv, "--directfs=false")
	}
	command := link.Command{Argv: append(argv, "run", "--bundle="+bundle, "cordon"), Dir: "/", Limits: link.Limits{Cores: initproc.Cores(limits)}}
	_ = stage.Link.Send(&link.Message{Kind: link.Exec, Command: command}, int(wires.In.Fd()), int(wires.Out.Fd()), int(wires.Errors.Fd()))
	if err := awaitStart(stage.Link); err != nil {
		stage.End()
		return nil, errors.Join(err, wires.Abandon())
	}
	init, err := wires.Await("runsc", stage.End, stage.Kill)
	if err == nil {
		init.Pid = stage.Pid
	}
	return init, err
}

func awaitStart(stage *link.Conn) error {
	switch message, _, err := stage.Receive(); {
	case err != nil:
		return err
	case message.Kind == link.Started:
		return nil
	case message.Number == link.FailHost:
		return namespaceError{errors.New(message.Text)}
	default:
		return errors.New(message.Text)
	}
}

// namespaceError is a failure that the native backend would have too.
type namespaceError struct{ error }

func (e namespaceError) Unwrap() error { return e.error }

// Describe lists the mechanisms.
func (b Backend) Describe() []string {
	lines := []string{"gVisor's kernel and a seccomp allowlist, within namespaces"}
	if found, _, err := b.config.BackendProgram("runsc"); err == nil {
		if version, _ := exec.Command(found, "--version").Output(); regexp.MustCompile(`version \D*(0\.0~)?202[0-2]`).Match(version) {
			lines = append(lines, "this runsc is from before 2023, and ls and stat from coreutils 9.1 fail on it; install a current one")
		}
	}
	return lines
}

// Diagnose says where to get runsc.
func (Backend) Diagnose(cause error) error {
	if _, isNative := errors.AsType[namespaceError](cause); isNative {
		return native.Backend{}.Diagnose(cause)
	} else if errors.Is(cause, program.ErrAbsent) {
		return fmt.Errorf("%w; install gVisor, which is the runsc package on Debian and Ubuntu", cause)
	}
	return fmt.Errorf("runsc does not work here (%w); see whether `runsc --rootless --network=none do true` does", cause)
}
