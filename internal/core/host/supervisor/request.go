package supervisor

import (
	"cmp"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/job"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

// Request is a command to run.
type Request struct {
	Config  *config.Config
	Purpose Purpose
	Argv    []string
	// IsScript says that Argv is the shell that Cordon chose, and that its last word is the user's string.
	IsScript bool
	// Judged, if it is set, is the user's string, which Cordon has wrapped to make that last word.
	Judged string
	// Recorded, if it is set, stands for Argv in the run's record: an agent's name, and the user's own arguments.
	Recorded []string
	Env      map[string]string // added to the policy's variables
	Dir      string            // "" for the config's directory
	// Ambient is set if the caller is another process than the one that the config was loaded for.
	Ambient *Ambient
	// Prepare, if it is set, runs once the home exists, and before the walls are built.
	Prepare func() error
	// Attend, if it is set, is called for each sandbox that is tried, before its first step.
	Attend func(*Sandbox) Attendant
	// Undoable saves everything that changes, whatever the policy says.
	Undoable bool
	// Explain also reports the reads that fail because of the sandbox.
	Explain bool

	// These four are described in job.Options.
	Streams    [3]int
	Reply      *os.File
	Foreground bool
	Screen     func(io.Writer) io.WriteCloser

	OnBlock   func(Block)
	OnWarning func(string)

	outside *Outside // set once commands.outside has taken the command out of the sandbox
}

// Purpose says what a sandbox is started for.
type Purpose int

const (
	// UserCommand is an ordinary run.
	UserCommand Purpose = iota
	// Housekeeping is a command of Cordon's own. No command rule applies to it, and it leaves no record.
	Housekeeping
	// Warm is a sandbox for many commands. Argv only names it in the record. It needs the guard, and has no fallback.
	Warm
)

// WorkDir returns where the command starts.
func (r Request) WorkDir() string { return cmp.Or(r.Dir, r.Config.StartDir()) }

// onlyCommand is layout.Shape's Command.
func (r Request) onlyCommand() string {
	isShell := len(r.Argv) == 1 && slices.Contains([]string{"sh", "bash", "zsh", "fish"}, path.Base(r.Argv[0]))
	if r.Purpose == Warm || r.Config.Agent != "" || r.Config.Launch != nil || isShell {
		return ""
	}
	return strings.Join(r.Argv, " ")
}

// Script returns the user's string, if IsScript is set.
func (r Request) Script() string { return cmp.Or(r.Judged, r.Argv[len(r.Argv)-1]) }

// JobOptions returns how the command is connected to its caller.
func (r Request) JobOptions() job.Options {
	return job.Options{Streams: r.Streams, Reply: r.Reply, Foreground: r.Foreground, Screen: r.Screen}
}

// NeedsGuard names the part of the request that cannot do without the write guard, or returns "".
func (r Request) NeedsGuard() string {
	switch {
	case r.Explain:
		return "--explain"
	case r.Config.Launch != nil && r.Purpose != Housekeeping:
		return "an autonomous agent"
	case r.Purpose == Warm:
		return "a warm sandbox"
	}
	return ""
}

func (r Request) hasCommandRules() bool {
	return r.Purpose != Housekeeping && r.Config.Policy.HasCommandRules()
}

// mayRunOutside reports whether commands.outside has to be consulted.
func (r Request) mayRunOutside() bool {
	p := r.Config.Policy
	return r.Purpose == UserCommand && p.Walled() && len(p.Entries(policy.CommandsOutside)) > 0
}

func (r Request) mayFallBack() bool { return r.Purpose != Warm && r.Config.Policy.On(policy.Fallback) }

// saves returns how much is to be saved for undo.
func (r Request) saves() journal.Saves {
	switch {
	case r.Undoable:
		return journal.SavesAll
	case r.Purpose == Housekeeping || r.outside != nil || !r.Config.Policy.On(policy.Undo):
		return journal.SavesNone
	}
	return journal.SavesMost
}

// ShellArgv returns the arguments that run a string with bash, which agents write for, or else with sh.
func ShellArgv(script string) []string {
	const mayExecute = 1
	if syscall.Access("/bin/bash", mayExecute) != nil {
		return []string{"/bin/sh", "-c", "--", script}
	}
	return []string{"/bin/bash", "-c", "--", script}
}
