// Package sandboxes serves the subcommands for named warm sandboxes: up, down, ps and exec.
//
// sandboxes.go starts, lists and ends them, and exec.go runs a command in one.
package sandboxes

import (
	"time"

	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/assemble"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/warm"
)

func openStore(dir string) (config.Host, warm.Store, error) {
	host, err := config.CurrentHost(dir)
	if err != nil {
		return host, warm.Store{}, err
	}
	store, err := warm.Open(host)
	return host, store, exit.Unavailable(err)
}

// Options describe a sandbox to start.
type Options struct {
	Policy settings.Request
	// Idle is how long the sandbox lasts with no command running.
	Idle time.Duration
}

// DefaultOptions returns the options of `cordon up` with no flags.
func DefaultOptions() Options { return Options{Idle: warm.DefaultIdle} }

// Up starts a sandbox in a process of its own, and returns once it is ready.
func Up(name string, options Options) (warnings []string, err error) {
	if err := warm.CheckName(name); err != nil {
		return nil, err
	}
	host, _, err := openStore("")
	if err != nil {
		return nil, err
	}
	sources := options.Policy.Sources()
	sources.Workspace, err = config.FindWorkspace(host, sources.Workspace)
	if err != nil {
		return nil, err
	}
	warnings, err = warm.Start(name, warm.Spec{Host: host, Sources: sources, Idle: options.Idle})
	return warnings, exit.Unavailable(err)
}

// ProcessVerb is the hidden subcommand that Up starts as the sandbox's process. Its body is Serve.
const ProcessVerb = warm.Verb

// Serve keeps a sandbox up, and returns when the sandbox has ended.
func Serve(args []string) error { return warm.Serve(assemble.Supervisor(), args) }

// Down ends a sandbox. lost is set if the sandbox worked on copies, and its last changes did not come back.
func Down(name string) (lost, err error) {
	if err := warm.CheckName(name); err != nil {
		return nil, err
	}
	_, store, err := openStore("/")
	if err != nil {
		return nil, err
	}
	if client, err := store.Find(name); err == nil {
		lost = client.Close(console.Warn)
	}
	return exit.Unavailable(lost), exit.Failed(store.Stop(name))
}

// List returns the sandboxes that are up, by name, as `cordon ps --json` prints them.
func List() ([]warm.Record, error) {
	_, store, err := openStore("/")
	if err != nil {
		return nil, err
	}
	records, err := store.List()
	list := []warm.Record{}
	for _, record := range records {
		record.Build = ""
		record.Workspace = printable.Line(record.Workspace)
		list = append(list, record)
	}
	return list, exit.Failed(err)
}
