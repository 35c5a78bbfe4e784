// Package assemble connects the backends and the optional features to the core, which imports none of them.
//
// Start with Supervisor. backends.go lists the backends, and each feature that needs an adapter has a file.
package assemble

import (
	"github.com/cordon/cordon/internal/backend/probe"
	"github.com/cordon/cordon/internal/backend/remote/copies"
	"github.com/cordon/cordon/internal/backend/scratch"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	_ "github.com/cordon/cordon/internal/entry" // what the processes that a supervisor starts will run
	"github.com/cordon/cordon/internal/feature/advice"
	"github.com/cordon/cordon/internal/feature/commandrules/precheck"
	"github.com/cordon/cordon/internal/feature/hostruns"
	"github.com/cordon/cordon/internal/feature/inspect"
	"github.com/cordon/cordon/internal/feature/limits"
	"github.com/cordon/cordon/internal/feature/parentproxy"
	"github.com/cordon/cordon/internal/feature/presets"
	"github.com/cordon/cordon/internal/feature/signing"
	"github.com/cordon/cordon/internal/feature/sweep"
	"github.com/cordon/cordon/internal/feature/undo/hostside"
)

// Supervisor returns a supervisor that has every backend and feature of this system. It only fills in a struct: a
// feature does no work until a policy uses it.
func Supervisor() *supervisor.Supervisor {
	return &supervisor.Supervisor{
		Backends:       catalog{},
		Scratch:        scratch.Folders{},
		Probe:          probe.Try,
		ConfigFeatures: ConfigFeatures(),
		ExpandPresets:  presets.Expand,
		OpenSecrets:    openSecrets,
		CommandRules:   precheck.Rules{},
		Limits:         limits.Planner{},
		Advise:         advice.Explain,
		ExplainEnd:     advice.ExplainEnd,
		NewParentProxy: parentproxy.New,
		NewSaver:       hostside.New,
		WatchHostRuns:  hostruns.Watch,
		ResumeCopy:     copies.Resume,
		Sweeper:        sweep.Sweeper{},
		NewSigner:      signing.New,
	}
}

// Inspect says what a run under c would get on this host. It runs no command.
func Inspect(c *config.Config) *inspect.Inspection { return inspect.New(Supervisor().DryRun(c)) }
