package guard

import "github.com/cordon/cordon/internal/core/shared/link"

// Features is the optional code that the guard calls. Package entry/early connects it.
type Features struct {
	// CommandRules compiles a policy's command rules.
	CommandRules func(link.Commands) CommandRules
}

// CommandRules judges a program that is about to start. It returns nil if the program may.
type CommandRules func(Exec) *Denial

// Denial is a command rule's refusal.
type Denial struct {
	// What names the command, and Hint says how to allow it.
	What, Hint string
}

// Exec is a program that is about to start.
type Exec struct {
	// Path is absolute, as it was asked for. Real is where its links lead.
	Path, Real string
	Argv       []string
	Dir        string
	// By returns the process that asks, then its parent, and so on. Past the last it returns the zero value.
	By func(generation int) Process
}

// Process is a running program.
type Process struct {
	Program string
	// Name is the kernel's short name for the process: a script's, and not its interpreter's.
	Name string
	Argv []string
}
