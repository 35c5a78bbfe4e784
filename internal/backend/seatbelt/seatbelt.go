// Package seatbelt confines a command on macOS by a profile for sandbox-exec. Init stays outside the profile.
//
// All of it builds on Linux too, where its tests judge the profile with an evaluator of their own.
package seatbelt

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/gateway/reserved"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// tools are the system's programs, by paths that only Apple can write to.
type tools struct {
	sandboxExec, log string
	patience         time.Duration
}

// Backend has init start the command through sandbox-exec.
type Backend struct {
	backend.Defaults
	tools
	config    *config.Config
	startInit func() (*initproc.Process, error)
}

// New tries nothing yet. startInit starts an init that expects link.Confine.
func New(c *config.Config, startInit func() (*initproc.Process, error)) Backend {
	system := tools{"/usr/bin/sandbox-exec", "/usr/bin/log", logPatience}
	return Backend{tools: system, config: c, startInit: startInit}
}

// Name returns "seatbelt".
func (Backend) Name() string { return policy.Seatbelt }

// Shape shows every path at its own place.
func (Backend) Shape() layout.Shape { return layout.Shape{Unmounted: true} }

// NeedsScratch is true, as there is no tmpfs for the sandbox's own files.
func (Backend) NeedsScratch() bool { return true }

// NoGuard names what the guard lacks.
func (Backend) NoGuard() error { return errors.New("macOS cannot hand a command's calls to init") }

// Cgroups is NoCgroups.
func (Backend) Cgroups() backend.Cgroups { return backend.NoCgroups }

// absentLimits would take a cgroup or a tmpfs.
var absentLimits = []policy.Key{policy.Memory, policy.CPUs, policy.Pids, policy.TmpSize}

// Refuses lists what takes a mount or a cgroup.
func (Backend) Refuses() map[policy.Key]string {
	const instead = "; drop it, or use the podman backend"
	refuses := map[policy.Key]string{policy.Map: "it cannot show one folder as another" + instead}
	refuses[policy.GPU] = "it is for CUDA and ROCm, which macOS does not have; drop it"
	for _, key := range absentLimits {
		refuses[key] = "macOS has no such limit for a tree of processes" + instead
	}
	return refuses
}

// Mechanisms says what the profile stands in for.
func (Backend) Mechanisms() map[string]string {
	mechanisms := map[string]string{
		backend.TopicProtectedPaths: "the profile for what a running program would load, and a final sweep",
		backend.TopicHostSockets:    "the profile",
	}
	for _, key := range absentLimits {
		mechanisms[key.String()] = "not available"
	}
	return mechanisms
}

// Start opens the gateway's ports, and hands init those and the profile.
func (b Backend) Start(plan *layout.Plan) (_ *initproc.Process, err error) {
	if _, err := os.Stat(b.sandboxExec); err != nil { //nolint:forbidigo // only Apple can write to that path
		return nil, err
	}
	isReserved := func(port uint16) bool { return reserved.Has(b.config.Host.StateDir(), port) }
	r := run{
		tag: "cordon-" + rand.Text(), self: initproc.Self(),
		reached: slices.DeleteFunc(slices.Clone(plan.Walls.HostPorts), isReserved),
	}
	// A probe has no workspace. It publishes nothing, as its failure over a busy port would lead to the fallback.
	if len(pathsOf(plan, link.Workspace)) > 0 {
		r.served = b.config.Policy.Ports(policy.Publish)
		if err := checkFree(r.served); err != nil {
			return nil, err
		}
	}
	denials := b.watch(r.tag)
	ports, err := listen(append([]uint16{link.GatewayPort}, plan.Walls.CredentialPorts...))
	release := func() {
		denials.stop()
		ports.close()
	}
	var init *initproc.Process
	if err == nil {
		init, err = b.confine(plan, r, ports)
	}
	if err != nil {
		release()
		return nil, err
	}
	ports.redirect(plan.Env)
	// zsh keeps its here-documents in /tmp, whatever TMPDIR says.
	plan.Env["TMPPREFIX"] = cmp.Or(plan.Env["TMPPREFIX"], plan.Env["TMPDIR"]+"/zsh")
	denials.awaitStart()
	whole := initproc.New(init.Link, func() {
		init.End()
		release()
	}, init.Kill)
	whole.Stderr = init.Stderr
	whole.Finish = func(report func(*link.Message)) {
		blocks := explainer{plan, protect.New(plan.Rules, "")}
		for _, d := range denials.finish() {
			if message := blocks.explain(d); message != nil {
				report(message)
			}
		}
	}
	return whole, nil
}

func (b Backend) confine(plan *layout.Plan, r run, ports listeners) (*initproc.Process, error) {
	for _, l := range ports {
		r.reached = append(r.reached, l.port)
	}
	arguments, err := compile(plan, r)
	if err != nil {
		return nil, err
	}
	init, err := b.startInit()
	if err != nil {
		return nil, err
	}
	for _, l := range ports {
		// Fd would make the socket block.
		raw, _ := l.file.SyscallConn() // fails only for a nil file
		_ = raw.Control(func(fd uintptr) {
			err = errors.Join(err, init.Link.Send(&link.Message{Kind: link.Listening, Number: int64(l.usual)}, int(fd)))
		})
	}
	command := link.Command{Argv: append([]string{b.sandboxExec}, arguments...)}
	confine := &link.Message{Kind: link.Confine, Text: r.self, Command: command}
	if err = errors.Join(err, init.Link.Send(confine)); err != nil {
		init.End()
		return nil, err
	}
	return init, nil
}

// Describe says what has not been tried, and where these walls are lower than the others.
func (Backend) Describe() []string {
	return []string{
		"a Seatbelt profile that denies by default, through sandbox-exec",
		"this backend has never run on a real Mac: its profile has been tested only against a model, on Linux; " +
			"run `cordon verify` before you rely on it",
		"a write to a hook, an .env file or the like stays on the host until the run's final sweep, " +
			"as does any protected file in a folder that is moved in",
		"the loopback is the host's: other local users can use a run's gateway, though not its credentials, " +
			"and a server needs --publish",
		"blocks of files and sockets come from the system log, which drops some, " +
			"and which only an administrator may read",
	}
}

// Diagnose names the usual cause.
func (Backend) Diagnose(cause error) error {
	return fmt.Errorf("sandbox-exec cannot confine a command here (%w); "+
		"it cannot within another sandbox, so run Cordon outside that, or use --backend podman", cause)
}
